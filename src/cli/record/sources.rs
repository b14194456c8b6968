//! Tells the user which sources are on, and why the others are not.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use lagline_core::lock;

use crate::cli::console::Console;
use crate::sources::ProbeStatus;

/// Each source, and why a job might never mention it.
const SILENCES: [(&str, &str); 4] = [
    (TIMERS, NO_TIMERS),
    ("CUDA events", "no timed range has run on a GPU"),
    (NCCL, "the job has made no NCCL communicator, or its NCCL is older than 2.27"),
    (CUPTI, "no process has started CUDA"),
];
const TIMERS: &str = "timers";
const NO_TIMERS: &str = "no Python process has run a step of PyTorch, or used `lagline.step()`. If the launch script \
    sets PYTHONPATH, have it keep the old value, or install the package `lagline`";
/// A large job takes some minutes to reach its first step.
const TIMERS_TIMEOUT: Duration = Duration::from_secs(600);
pub(super) const NCCL: &str = "NCCL";
pub(super) const CUPTI: &str = "CUPTI";

/// A source and its obstacle.
type State = (String, Option<String>);

/// Each status is printed once, however many ranks send it.
#[derive(Clone)]
pub(super) struct Sources {
    console: Console,
    said: Arc<Mutex<BTreeSet<State>>>,
}

impl Sources {
    pub(super) fn new(console: Console) -> Self {
        Self { console, said: Arc::default() }
    }

    pub(super) fn off(&self, source: &str, obstacle: &str) {
        self.say(source, Some(obstacle), None);
    }

    pub(super) fn heard(&self, status: &ProbeStatus<'_>) {
        self.say(status.source, status.obstacle, status.rank);
    }

    /// Explains the sources that nothing has been said of.
    pub(super) fn explain_silence(&self) {
        let said = lock(&self.said).clone();
        for (source, why) in SILENCES.iter().filter(|(source, _)| said.iter().all(|(known, _)| known != source)) {
            self.off(source, why);
        }
    }

    /// Warns while the job runs if the timers send nothing: at the end of a long job it would be too late.
    pub(super) async fn await_timers(self) {
        tokio::time::sleep(TIMERS_TIMEOUT).await;
        if lock(&self.said).iter().all(|(source, _)| source != TIMERS) {
            self.off(TIMERS, &format!("so far, {NO_TIMERS}"));
        }
    }

    fn say(&self, source: &str, obstacle: Option<&str>, rank: Option<i64>) {
        let key = (source.into(), obstacle.map(String::from));
        if lock(&self.said).insert(key) {
            let place = rank.map_or(String::new(), |rank| format!(" (first on rank {rank})"));
            let state = obstacle.map_or("on".into(), |obstacle| format!("off{place}: {obstacle}"));
            self.console.note(format_args!("lagline: {source} {state}"));
        }
    }
}
