//! Sends a steady load to one collector, and prints what it took. It needs Linux. `docs/benchmarks.md` has its figures.
//!
//! `cargo run --release -p lagline-collector --example load -- [EVENTS_A_SECOND [SECONDS [CONNECTIONS]]]`

#![allow(clippy::print_stdout, clippy::print_stderr, reason = "it is a program")]

mod discard;
mod job;
mod receive;
mod send;

use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;
use tokio::time::Instant;

use crate::job::{EVENTS_IN_STEP, Job};
use crate::send::Schedule;

/// As in the `lagline` command.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const USAGE: &str = "give up to three numbers above 0: events a second, seconds, connections";
const MEMORY_SAMPLES: u32 = 10;
/// Linux counts a process's time in hundredths of a second.
const TICKS_A_SECOND: f64 = 100.0;

type Outcome<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[derive(Clone, Copy)]
struct Load {
    rate: u32,
    seconds: u32,
    connections: u32,
}

#[tokio::main]
async fn main() -> Outcome<()> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    if let [role, way, receiver, folder] = &arguments[..]
        && role == "receive"
    {
        return receive(way, receiver, folder.as_ref()).await;
    }
    let number = |index: usize, default| {
        arguments.get(index).map_or(Some(default), |text: &String| text.parse().ok()).filter(|&it| it > 0).ok_or(USAGE)
    };
    let load = Load { rate: number(0, 1_000_000)?, seconds: number(1, 60)?, connections: number(2, 64)? };
    println!("{} events a second for {} s from {} connections\n", load.rate, load.seconds, load.connections);
    println!("| way | receiver | events a second | dropped | most lag | cores | CPU an event | MiB over time | peak |");
    println!("|---|---|---|---|---|---|---|---|---|");
    for way in ["socket", "Flight"] {
        for receiver in ["collector", "discard"] {
            measure(way, receiver, load).await?;
        }
    }
    Ok(())
}

/// Its last line has the events that it discarded, its CPU seconds and its peak memory.
async fn receive(way: &str, receiver: &str, folder: &Path) -> Outcome<()> {
    let discarded = match (way, receiver) {
        ("socket", "collector") => receive::from_socket(folder).await.map(|()| 0)?,
        (_, "collector") => receive::from_flight(folder).await.map(|()| 0)?,
        ("socket", _) => discard::from_socket(folder).await?,
        _ => discard::from_flight().await?,
    };
    let stat = std::fs::read_to_string("/proc/self/stat")?;
    let user_and_system = stat.rsplit(") ").next().unwrap_or_default().split(' ').skip(11).take(2);
    let ticks = user_and_system.map(str::parse::<f64>).sum::<Result<f64, _>>()?;
    println!("{}", serde_json::json!([discarded, ticks / TICKS_A_SECOND, mebibytes(std::process::id(), "VmHWM:")?]));
    Ok(())
}

async fn measure(way: &str, receiver: &str, Load { rate, seconds, connections }: Load) -> Outcome<()> {
    let (folder, mut command) = (tempfile::tempdir()?, Command::new(std::env::current_exe()?));
    command.args(["receive", way, receiver]).arg(folder.path()).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.kill_on_drop(true).spawn()?;
    let mut lines = BufReader::new(child.stdout.take().ok_or("the receiver has no output")?).lines();
    let (address, pid) = lines.next_line().await?.zip(child.id()).ok_or("the receiver did not start")?;

    let events_in_step = u64::from(connections) * EVENTS_IN_STEP as u64;
    let step_time = Duration::from_secs(events_in_step) / rate;
    let steps = (u64::from(rate) * u64::from(seconds)).div_ceil(events_in_step);
    let job = Job::new(connections.into(), step_time.as_nanos() as i64);
    let schedule = Arc::new(Schedule { job, began: Instant::now(), step_time, steps: steps as i64, lag_ms: 0.into() });
    let senders = Vec::from_iter((0..connections.into()).map(|rank| match way {
        "socket" => tokio::spawn(send::by_socket(schedule.clone(), address.clone(), rank)),
        _ => tokio::spawn(send::by_flight(schedule.clone(), address.clone(), rank)),
    }));
    let mut memory = Vec::new();
    for sample in 1..=MEMORY_SAMPLES {
        tokio::time::sleep_until(schedule.began + step_time * steps as u32 * sample / MEMORY_SAMPLES).await;
        memory.push(mebibytes(pid, "VmRSS:")?.to_string());
    }
    try_join_all(senders).await?.into_iter().collect::<Outcome<()>>()?;
    let (sent, took) = (steps * events_in_step, schedule.began.elapsed().as_secs_f64());

    drop(child.stdin.take());
    let last_line = lines.next_line().await?.ok_or("the receiver failed")?;
    let (discarded, cpu, peak): (u64, f64, u64) = serde_json::from_str(&last_line)?;
    child.wait().await?;
    let received = if receiver == "collector" { receive::summarized(folder.path()).await? } else { discarded };
    println!(
        "| {way} | {receiver} | {:.0} | {} of {sent} | {:?} ms | {:.2} | {:.0} ns | {} | {peak} |",
        sent as f64 / took,
        sent as i64 - received as i64,
        schedule.lag_ms,
        cpu / took,
        cpu * 1e9 / sent as f64,
        memory.join(" "),
    );
    Ok(())
}

fn mebibytes(pid: u32, field: &str) -> Outcome<u64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
    let value = status.lines().find_map(|line| line.strip_prefix(field)).ok_or("the receiver has ended")?;
    Ok(value.trim().trim_end_matches(" kB").parse::<u64>()? >> 10)
}
