//! Fuzz targets. Each gives its bytes to a parser the way a user would: as a file, through the public interface.

use std::io::Write;
use std::os::unix::net::UnixStream;
use std::path::Path;

use lagline::arrow::array::RecordBatch;
use lagline::diagnosis::simulate::Simulate;
use lagline::diagnosis::{Activity, Diagnose, Watch};
use lagline::sources::{Files, Probe};
use lagline::{Error, Pipeline, Registry, Result, Settings, Sink, async_trait};
use tempfile::TempDir;
use tokio::runtime::Runtime;

/// One parser.
pub struct Target {
    /// Also the name of its folder in `seeds`.
    pub name: &'static str,
    /// Builds what reads the file.
    pipeline: fn(&Path) -> Result<Pipeline>,
}

/// A file's content decides its reader, so it is their seeds that set most of these apart.
pub const TARGETS: &[Target] = &[
    Target { name: "trace", pipeline: events },
    Target { name: "xplane", pipeline: events },
    Target { name: "csv", pipeline: events },
    Target { name: "json_lines", pipeline: events },
    Target { name: "event_file", pipeline: events },
    Target { name: "metrics", pipeline: events },
    Target { name: "log", pipeline: events },
    Target { name: "ending", pipeline: diagnosis },
    Target { name: "stacks", pipeline: diagnosis },
    Target { name: "timing_dump", pipeline: events },
    Target { name: "inspector", pipeline: events },
    Target { name: "pickle", pipeline: events },
    Target { name: "flight_json", pipeline: events },
    Target { name: "nsight", pipeline: events },
    Target { name: "export", pipeline: events },
    Target { name: "pattern", pipeline: pattern },
    Target { name: "diagnosis", pipeline: diagnosis },
    Target { name: "pipeline", pipeline: pipeline_file },
    Target { name: "hosts", pipeline: hosts },
    Target { name: "probe", pipeline: probe },
];

/// Where targets run.
pub struct Bench {
    folder: TempDir,
    runtime: Runtime,
}

impl Bench {
    /// Makes its folder and its runtime.
    pub fn new() -> std::io::Result<Self> {
        Ok(Self {
            folder: TempDir::new()?,
            runtime: tokio::runtime::Builder::new_current_thread().enable_all().build()?,
        })
    }

    /// Has `target` read `bytes`.
    pub fn run(&self, target: &Target, bytes: &[u8]) -> Result<()> {
        // A Flight Recorder dump has its rank in its name.
        let path = self.folder.path().join("rank_1");
        std::fs::write(&path, bytes).map_err(|cause| Error::io(&path, cause))?;
        self.runtime.block_on(async { (target.pipeline)(&path)?.run().await.map(drop) })
    }
}

fn settings() -> Settings {
    let mut settings = Settings::default();
    settings.threads = 1;
    settings
}

/// Asks for every column, and keeps none.
struct Discard;

#[async_trait]
impl Sink for Discard {
    async fn write(&mut self, _: RecordBatch) -> Result<()> {
        Ok(())
    }
}

fn read(files: Files) -> Result<Pipeline> {
    let mut pipeline = Pipeline::with_settings(settings());
    let events = pipeline.source("events", files)?;
    pipeline.sink_instance("nowhere", &[events], Discard)?;
    Ok(pipeline)
}

fn events(path: &Path) -> Result<Pipeline> {
    read(Files::new([path]))
}

/// Whatever a reader lets through, the diagnosis has to survive.
fn diagnosis(path: &Path) -> Result<Pipeline> {
    let mut pipeline = Pipeline::with_settings(settings());
    let events = pipeline.source("events", Files::new([path]))?;
    Diagnose::default().attach(&mut pipeline, events)?;
    Ok(pipeline)
}

fn pattern(path: &Path) -> Result<Pipeline> {
    let pattern = r"(?<time>\S+) (?<host>\S+) r(?<rank>\S+) s(?<step>\S+) (?<name>\S+) (?<duration>\S+) (?<unit>\S+)";
    read(Files::new([path]).pattern(pattern))
}

/// The file is only checked, and with parts that touch no files: it could name any path.
fn pipeline_file(path: &Path) -> Result<Pipeline> {
    let mut registry = Registry::new();
    lagline::operators::register(&mut registry)?;
    registry.add_source::<Simulate>()?;
    Pipeline::from_file(path, &registry, settings())?;
    Ok(Pipeline::new())
}

fn hosts(path: &Path) -> Result<Pipeline> {
    let mut pipeline = Pipeline::with_settings(settings());
    let events = pipeline.source("events", Simulate::new(0).steps(1).data(2).layers(1))?;
    Diagnose::default().hosts(path).attach(&mut pipeline, events)?;
    Ok(pipeline)
}

/// The bytes come over a probe's socket, whose buffer holds them all, and go on to the live diagnosis.
fn probe(path: &Path) -> Result<Pipeline> {
    let (mut pipeline, socket) = (Pipeline::with_settings(settings()), path.with_extension("socket"));
    let probe = Probe::new(&socket);
    probe.closer().close();
    let events = pipeline.source("events", probe)?;
    let sent = UnixStream::connect(&socket).and_then(|mut stream| stream.write_all(&std::fs::read(path)?));
    sent.map_err(|cause| Error::io(socket, cause))?;
    let activity = pipeline.operator("activity", &[events], Activity::default())?;
    let alerts = pipeline.operator("alerts", &[activity], Watch::default())?;
    pipeline.sink_instance("nowhere", &[alerts], Discard)?;
    Ok(pipeline)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_target_accepts_its_seeds() -> std::io::Result<()> {
        let bench = Bench::new()?;
        for target in TARGETS {
            let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("seeds").join(target.name);
            let seeds = std::fs::read_dir(folder)?.collect::<std::io::Result<Vec<_>>>()?;
            assert!(!seeds.is_empty(), "{} has no seeds", target.name);
            for seed in seeds {
                let outcome = bench.run(target, &std::fs::read(seed.path())?);
                assert!(outcome.is_ok(), "{}: {outcome:?}", seed.path().display());
            }
        }
        Ok(())
    }
}
