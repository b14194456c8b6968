//! `lagline export`

use std::io;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use super::app::App;
use super::console::stdout_error;
use super::destination::Destination;
use super::inputs::Inputs;
use super::tuning::Tuning;
use crate::diagnosis::{self, Diagnose};
use crate::{Error, Result};

const EXAMPLES: &str = "\
Examples:
  lagline export traces/ --perfetto timeline.json
  lagline export store/ --steps 120-122 --ranks 0,2,4-7 --perfetto timeline.json
  lagline export traces/ --perfetto - | gzip > timeline.json.gz

Open the file at https://ui.perfetto.dev. The diagnosis sees all ranks and steps, whichever are chosen.";

/// Put a job's ranks on one timeline for Perfetto, with clocks aligned and findings marked
#[derive(Debug, clap::Args)]
#[command(mut_arg("paths", |paths| paths.required(true)), after_help = EXAMPLES)]
pub(super) struct Export {
    #[command(flatten)]
    inputs: Inputs,
    /// Where to write the timeline as Chrome trace JSON, or - for standard output
    #[arg(long, value_name = "FILE")]
    perfetto: PathBuf,
    /// Only these ranks, such as 0,2,4-7 [default: all]
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = parse_range)]
    ranks: Vec<RangeInclusive<i64>>,
    /// Only these steps, such as 4-6 [default: all]
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = parse_range)]
    steps: Vec<RangeInclusive<i64>>,
    /// Where each rank ran: lines of `RANK HOST [DEVICE]`, or a launcher's `HOST [slots=N]`
    #[arg(long, value_name = "FILE")]
    hosts: Option<PathBuf>,
    #[command(flatten)]
    tuning: Tuning,
}

impl Export {
    pub(super) async fn run(self, app: &App) -> Result<()> {
        let options =
            diagnosis::Export::default().diagnose(self.hosts.iter().fold(self.tuning.diagnose()?, Diagnose::hosts));
        let options = self.ranks.into_iter().fold(options, diagnosis::Export::ranks);
        let options = self.steps.into_iter().fold(options, diagnosis::Export::steps);
        let (mut pipeline, files) = (app.pipeline(), self.inputs.files());
        let follows = files.follow;
        let events = pipeline.source("inputs", files).map_err(Error::without_node)?;
        let file = Some(&self.perfetto).filter(|path| *path != Path::new("-"));
        // An export is a valid input too, and must not be overwritten with a part of itself.
        let existing = file.and_then(|path| path.canonicalize().ok());
        if existing.is_some() && self.inputs.paths.iter().any(|path| path.canonicalize().ok() == existing) {
            return Err(Error::input(&self.perfetto, "--perfetto would overwrite this input; name another file"));
        }
        let file = file.map(|path| Destination::new(path, "--perfetto", "\"lagline_export\"")).transpose()?;
        let timeline = options.attach(&mut pipeline, events).map_err(Error::without_node)?;
        if follows {
            app.console.note("following: press Ctrl-C to stop and write the timeline");
        }
        if app.drain(pipeline).await.map_err(Error::without_node)?.was_interrupted && !follows {
            app.console.warn("interrupted: the timeline covers only what had been read");
        }
        let timeline = timeline.take()?;
        match file {
            None => timeline.write(io::stdout().lock()).map_err(stdout_error)?,
            Some(file) => {
                file.save(|file| timeline.write(file))?;
                let path = self.perfetto.display();
                app.console.note(format_args!("wrote {timeline} to {path}; open it at https://ui.perfetto.dev"));
            }
        }
        Ok(())
    }
}

fn parse_range(text: &str) -> Result<RangeInclusive<i64>, &'static str> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let range = first.trim().parse().ok().zip(last.trim().parse().ok()).map(|(first, last)| first..=last);
    range.filter(|range| !range.is_empty()).ok_or("write numbers and rising ranges, such as 0,2,4-7")
}
