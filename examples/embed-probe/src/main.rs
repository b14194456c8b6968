//! Runs a command with lagline's NCCL plugin, and prints each collective as it finishes.
//!
//!     example-embed-probe target/release/liblagline_probe.so torchrun --nproc-per-node 8 train.py
#![allow(clippy::print_stdout)]

use lagline::arrow::array::RecordBatch;
use lagline::sources::Probe;
use lagline::{Pipeline, Sink, async_trait, columns};

struct PrintCollectives;

#[async_trait]
impl Sink for PrintCollectives {
    async fn write(&mut self, events: RecordBatch) -> lagline::Result<()> {
        let (kinds, names) = (columns::texts(&events, "kind")?, columns::texts(&events, "name")?);
        let numbers = |column| columns::integers(&events, column);
        let (ranks, seqs, bytes) = (numbers("rank")?, numbers("seq")?, numbers("bytes")?);
        for (row, duration) in numbers("duration_ns")?.iter().enumerate() {
            if let (Some("collective"), Some(name), Some(ns)) = (kinds.get(row), names.get(row), duration) {
                let (rank, seq, bytes) = (ranks.value(row), seqs.value(row), bytes.value(row));
                println!("rank {rank}: {name} #{seq}, {bytes} bytes in {} µs", ns / 1000);
            }
        }
        Ok(())
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments = Vec::from_iter(std::env::args_os().skip(1));
    let [plugin, program, arguments @ ..] = &arguments[..] else { return Err("give the probe, then a command".into()) };
    let folder = tempfile::tempdir()?;
    let socket = folder.path().join("socket");

    let probe = Probe::new(&socket);
    let closer = probe.closer();
    let mut pipeline = Pipeline::new();
    let events = pipeline.source("nccl", probe)?;
    pipeline.sink_instance("print", &[events], PrintCollectives)?;
    let running = pipeline.start()?;

    let mut job = tokio::process::Command::new(program);
    job.args(arguments).env("NCCL_PROFILER_PLUGIN", plugin).env("LAGLINE_SOCKET", socket);
    let status = job.status().await?;
    closer.close();
    running.wait().await?;
    if status.success() { Ok(()) } else { Err(format!("the job ended with {status}").into()) }
}
