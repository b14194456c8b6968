//! The whole `lagline` command, with one more file format. Try `cargo run -- diagnose job`.

use lagline::Result;
use lagline::events::{Event, Kind};
use lagline::sources::RegisterFormats;
use lagline::sources::format::{Emitter, FileFormat, Head, Input, Task};

/// A file for each rank: the line `#laps RANK`, and then lines such as `7 step=131.2 forward=40.1`, in milliseconds.
struct Laps;

impl FileFormat for Laps {
    fn name(&self) -> &str {
        "a laps file"
    }

    fn matches(&self, head: &Head<'_>) -> bool {
        head.text.starts_with("#laps ")
    }

    fn read(&self, input: &Input, _: &Task, events: &mut Emitter<'_>) -> Result<()> {
        let mut rank = None;
        input.for_each_line(|line| {
            let expected = |what: &str| input.error_at(&line, format!("expected {what}"));
            let (first, rest) = line.text.trim().split_once(' ').ok_or_else(|| expected("`STEP NAME=MS`"))?;
            if first == "#laps" {
                rank = Some(rest.parse().map_err(|_| expected("a rank"))?);
                return Ok(());
            }
            let step = first.parse().map_err(|_| expected("a step"))?;
            rest.split_whitespace().try_for_each(|lap| {
                let (name, ms) = lap.split_once('=').ok_or_else(|| expected("`NAME=MS`"))?;
                let ms =
                    ms.parse::<f64>().ok().filter(|ms| (0.0..1e9).contains(ms)).ok_or_else(|| expected("a time"))?;
                let mut event = Event::new(if name == "step" { Kind::Step } else { Kind::Phase }, name);
                (event.rank, event.step, event.duration_ns) = (rank, Some(step), Some((ms * 1e6).round() as i64));
                events.push(&event)
            })
        })
    }

    /// With this, `--follow` reads each new line at once.
    fn header_lines(&self) -> Option<usize> {
        Some(1)
    }
}

fn main() -> Result<std::process::ExitCode> {
    let mut registry = lagline::registry();
    registry.add_format(Laps)?;
    Ok(lagline::cli::run(registry))
}
