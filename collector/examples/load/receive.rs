//! The collector's side. It is a process of its own, so that its time and memory are measured apart.

use std::fmt::Display;
use std::path::Path;

use futures::{TryStreamExt, future};
use lagline_collector::Recorder;
use lagline_collector::serve::Server;
use lagline_core::{Pipeline, Settings, columns};
use lagline_sources::{Probe, Store};

use crate::Outcome;

/// Says where it listens, and completes when standard input ends.
pub(crate) fn ready_until_told(address: impl Display) -> impl Future<Output = ()> {
    println!("{address}");
    async { drop(tokio::task::spawn_blocking(|| std::io::stdin().read_line(&mut String::new())).await) }
}

fn settings() -> Settings {
    let mut settings = Settings::default().on_warning(|notice| eprintln!("warning: {notice}"));
    settings.snapshot_bytes = 0;
    settings
}

pub(crate) async fn from_socket(folder: &Path) -> Outcome<()> {
    let probe = Probe::new(folder.join("socket"));
    let closer = probe.closer();
    let running = Recorder::new(probe).store(folder.join("store")).start(settings())?;
    ready_until_told(folder.join("socket").display()).await;
    closer.close();
    Ok(running.wait().await.map(drop)?)
}

pub(crate) async fn from_flight(folder: &Path) -> Outcome<()> {
    let server = Server::new(folder.join("store")).listen("127.0.0.1:0").settings(settings()).bind().await?;
    let stop = ready_until_told(server.address());
    Ok(server.run(stop).await?)
}

/// How many events the summaries in the store stand for.
pub(crate) async fn summarized(folder: &Path) -> Outcome<u64> {
    let mut pipeline = Pipeline::new();
    let summaries = pipeline.source("summaries", Store::new(folder.join("store")).table("summaries"))?;
    let counts = pipeline.stream(summaries)?.and_then(|batch| future::ready(columns::integers(&batch, "count")));
    Ok(counts.try_fold(0, |sum, counts| future::ok(sum + counts.iter().flatten().sum::<i64>() as u64)).await?)
}
