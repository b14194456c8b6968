//! `lagline simulate`

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::Value;

use super::app::App;
use crate::diagnosis::simulate::{self, Fault};
use crate::sinks::{Csv, Json, Parquet};
use crate::{Error, Node, Pipeline, Result};

/// Make the events of a training job with known faults
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  lagline simulate --fault compute:ranks=5,factor=1.5,from=15 | lagline diagnose -")]
pub(super) struct Simulate {
    /// A .parquet, .csv or .jsonl file for the events, or - for JSON Lines on standard output
    #[arg(long, short, value_name = "FILE", default_value = "-")]
    output: PathBuf,
    /// Write the right answer to this file, as JSON
    #[arg(long, value_name = "FILE")]
    truth: Option<PathBuf>,
    #[command(flatten)]
    job: Job,
}

/// The source's options, by the same names.
#[derive(Debug, clap::Args, Serialize)]
struct Job {
    /// The same seed and options give the same events
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Draw the layout, the recording and the faults from the seed
    #[arg(long)]
    random: bool,
    /// A fault, as KIND:KEY=VALUE,...; may be repeated
    ///
    ///   compute:ranks=4-7,factor=1.5[,part=gemm][,from=15]
    ///   link:ranks=5,factor=4[,from=15]
    ///   group:of=tensor|data|expert,ranks=5,factor=4[,from=15]
    ///   loader:ms=40[,ranks=2][,from=15]
    ///   gc:ms=300,steps=12+27[,ranks=2]
    ///   compile:ms=900,steps=12[,ranks=2]
    ///   stage:stage=3,factor=1.5[,part=backward]
    ///   sequences:factor=2[,part=attention][,from=15]
    ///   experts:ranks=1+5,factor=3[,from=15]
    ///
    /// The first four creep in over N steps with ramp=N, and start over every N steps with reset=N.
    #[arg(long = "fault", value_name = "FAULT", verbatim_doc_comment)]
    faults: Vec<Fault>,
    /// Steps to run [default: 30]
    #[arg(long, value_name = "N")]
    steps: Option<usize>,
    #[command(flatten)]
    #[serde(flatten)]
    layout: Layout,
    #[command(flatten)]
    #[serde(flatten)]
    timing: Timing,
    #[command(flatten)]
    #[serde(flatten)]
    recording: Recording,
}

#[derive(Debug, clap::Args, Serialize)]
#[command(next_help_heading = "Layout")]
struct Layout {
    /// Ranks in a tensor-parallel group [default: 1]
    #[arg(long, value_name = "N")]
    tensor: Option<usize>,
    /// Ranks in a data-parallel group [default: 8]
    #[arg(long, value_name = "N")]
    data: Option<usize>,
    /// Pipeline stages [default: 1]
    #[arg(long, value_name = "N")]
    pipeline: Option<usize>,
    /// Ranks in an expert-parallel group, which divides --data [default: 1]
    #[arg(long, value_name = "N")]
    expert: Option<usize>,
    /// How data-parallel ranks hold the model [default: ddp]
    #[arg(long, value_parser = ["ddp", "fsdp"])]
    sharding: Option<String>,
    /// The order of a stage's passes [default: 1f1b]
    #[arg(long, value_parser = ["gpipe", "1f1b", "interleaved"])]
    schedule: Option<String>,
    /// Microbatches in a step [default: 1, or twice the stages]
    #[arg(long, value_name = "N")]
    microbatches: Option<usize>,
    /// Layers on each stage [default: 4]
    #[arg(long, value_name = "N")]
    layers: Option<usize>,
    /// Whether data-parallel communication runs beside computation [default: true]
    #[arg(long)]
    overlap: Option<bool>,
    /// What runs the job [default: gpu]
    #[arg(long, value_parser = ["gpu", "gloo"])]
    backend: Option<String>,
    /// Consecutive ranks that share a machine [default: 8]
    #[arg(long, value_name = "N")]
    ranks_per_host: Option<usize>,
}

#[derive(Debug, clap::Args, Serialize)]
#[command(next_help_heading = "Timing")]
struct Timing {
    /// The time of one layer's forward pass [default: 8]
    #[arg(long, value_name = "MS", value_parser = finite)]
    layer_ms: Option<f64>,
    /// Multiplies every payload [default: 1]
    #[arg(long, value_name = "FACTOR", value_parser = finite)]
    traffic: Option<f64>,
    /// The relative standard deviation of one call [default: 0.015; 0.06 on gloo]
    #[arg(long, value_name = "SHARE", value_parser = finite)]
    noise: Option<f64>,
    /// The most by which the members' ends of a collective differ [default: 3; 100 on gloo]
    #[arg(long, value_name = "US", value_parser = finite)]
    end_jitter_us: Option<f64>,
    /// Slow steps at the start [default: 0]
    #[arg(long, value_name = "N")]
    warmup: Option<usize>,
    /// Evaluate at the end of every Nth step
    #[arg(long, value_name = "N")]
    eval_every: Option<usize>,
    /// Save a checkpoint at the end of every Nth step
    #[arg(long, value_name = "N")]
    checkpoint_every: Option<usize>,
}

#[derive(Debug, clap::Args, Serialize)]
#[command(next_help_heading = "Recording")]
struct Recording {
    /// Which events are recorded, beside steps [default: kernels]
    #[arg(long, value_parser = ["kernels", "phases", "collectives", "steps"])]
    depth: Option<String>,
    /// Labels to leave out
    #[arg(long, value_name = "LABEL,...", value_delimiter = ',')]
    #[arg(value_parser = ["groups", "sequence", "stages", "steps", "hosts", "starts"])]
    omit: Vec<String>,
    /// The most by which a machine's clock is wrong [default: 0]
    #[arg(long, value_name = "MS", value_parser = finite)]
    skew_ms: Option<f64>,
    /// Ranks to leave out
    #[arg(long, value_name = "RANK,...", value_delimiter = ',')]
    missing: Vec<usize>,
}

impl Simulate {
    pub(super) async fn run(self, app: &App) -> Result<()> {
        let job = self.job.options().map_err(Error::config)?;
        let mut pipeline = app.pipeline();
        let events = pipeline.source("job", job.clone()).map_err(Error::without_node)?;
        write_to(&self.output, &mut pipeline, events).map_err(Error::without_node)?;
        if let Some(path) = &self.truth {
            let truth = serde_json::to_string_pretty(&job.truth()?).map_err(Error::other)? + "\n";
            std::fs::write(path, truth).map_err(|cause| Error::io(path, cause))?;
        }
        if self.output != Path::new("-") {
            app.console.working();
        }
        if app.drain(pipeline).await.map_err(Error::without_node)?.was_interrupted {
            return Err(Error::other("interrupted; the output holds only the start of the job"));
        }
        Ok(())
    }
}

impl Job {
    /// The flags that were given, over the source's own defaults.
    fn options(&self) -> serde_json::Result<simulate::Simulate> {
        let mut options = serde_json::to_value(self)?;
        if let Value::Object(options) = &mut options {
            options.retain(|_, value| !value.is_null());
        }
        serde_json::from_value(options)
    }
}

fn write_to(path: &Path, pipeline: &mut Pipeline, events: Node) -> Result<()> {
    let extension = path.extension().map(|extension| extension.to_string_lossy().to_lowercase());
    match extension.as_deref() {
        Some("parquet") => pipeline.sink("output", &[events], Parquet::new(path)),
        Some("csv") => pipeline.sink("output", &[events], Csv::new(path)),
        Some("jsonl" | "ndjson" | "json") => pipeline.sink("output", &[events], Json::new(path)),
        _ if path == Path::new("-") => pipeline.sink("output", &[events], Json::new(path)),
        _ => Err(Error::config(format!("--output {}: end the name in .parquet, .csv or .jsonl", path.display()))),
    }
}

/// JSON has no NaN or infinity, so they would pass for a flag that was not given.
fn finite(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|number: &f64| number.is_finite()).ok_or("not a finite number")
}
