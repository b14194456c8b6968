//! How soon the watch raises an alert, how often a false one, and how fast it runs.
//!
//! An argument sets the number of jobs in each row; by default 100.
#![allow(clippy::print_stdout, clippy::unwrap_used, reason = "it reports figures, and fails by panicking")]

#[path = "../diagnosis/analysis/tests/diagnosis/watch/replay.rs"]
mod replay;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../diagnosis/analysis/tests/diagnosis/watch/timers.rs"]
mod timers;

use std::time::Instant;

use lagline_diagnosis::{Alert, Change};
use lagline_simulator::simulate::{Simulate, Truth};
use serde_json::{Value, json};

use self::replay::{activity, batches, simulate, watch};
use self::timers::Timers;

const ONSET: i64 = 24;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    // Cargo passes `--bench`.
    let count = std::env::args().skip(1).find(|argument| argument != "--bench");
    let jobs = count.map_or(100, |count| count.parse().expect("the argument is a number of jobs"));
    healthy_jobs(jobs).await;
    clear_onsets(jobs).await;
    random_faults(jobs).await;
    timers_on_a_busy_machine(jobs);
    speed().await;
}

fn opened(alerts: &[Alert]) -> impl Iterator<Item = &Alert> {
    alerts.iter().filter(|alert| alert.change == Change::Opened)
}

/// Random jobs that mark their steps, from this seed on. Each has at most 16 ranks, so that the run takes minutes.
fn random_jobs(first_seed: u64) -> impl Iterator<Item = Value> {
    let job = |seed| serde_json::to_value(Simulate::random(seed)).unwrap();
    let ranks =
        |job: &Value| ["tensor", "data", "pipeline"].map(|key| job[key].as_u64().unwrap()).iter().product::<u64>();
    (first_seed..)
        .map(job)
        .filter(move |job| ranks(job) <= 16 && !job["omit"].as_array().unwrap().contains(&json!("steps")))
}

fn with(mut job: Value, steps: i64, faults: Value) -> Simulate {
    (job["steps"], job["faults"]) = (steps.into(), faults);
    serde_json::from_value(job).unwrap()
}

#[derive(Default)]
struct Score {
    jobs: usize,
    steps: i64,
    faults: usize,
    /// For each fault that was found with its ranks, in which of its steps.
    delays: Vec<i64>,
    other_alerts: usize,
    updates: usize,
}

impl Score {
    /// Each fault has its ranks, its first step, and whether it has to be found.
    fn add(&mut self, job: &str, steps: i64, faults: &[(Vec<i64>, i64, bool)], alerts: &[Alert]) {
        let mut ids: Vec<&str> = opened(alerts).map(|alert| &*alert.id).collect();
        for (ranks, first_step, is_due) in faults {
            let names_it = |alert: &&Alert| {
                alert.finding.ranks == *ranks && alert.at_step >= Some(*first_step) && ids.contains(&&*alert.id)
            };
            let found = alerts.iter().find(names_it);
            ids.retain(|id| found.is_none_or(|found| found.id != *id));
            self.faults += usize::from(*is_due);
            self.delays.extend(found.filter(|_| *is_due).map(|alert| alert.at_step.unwrap() - first_step + 1));
            if found.is_none() && *is_due {
                println!("  {job}: missed ranks {ranks:?} from step {first_step}");
            }
        }
        for alert in opened(alerts).filter(|alert| ids.contains(&&*alert.id)) {
            println!("  {job}: at step {}, {}", alert.at_step.unwrap(), alert.finding.summary);
        }
        (self.jobs, self.steps, self.other_alerts) = (self.jobs + 1, self.steps + steps, self.other_alerts + ids.len());
        self.updates += alerts.iter().filter(|alert| alert.change == Change::Updated).count();
    }

    async fn add_simulated(&mut self, job: Simulate, truth: &Truth) {
        let options = serde_json::to_value(&job).unwrap();
        let faults = truth.faults.iter().map(|fault| {
            let is_due = fault.cost >= 0.04 && fault.steps.is_empty();
            (fault.ranks.iter().map(|rank| *rank as i64).collect(), fault.first_step as i64, is_due)
        });
        let name =
            format!("seed {} {} {} {}", options["seed"], options["backend"], options["depth"], options["faults"]);
        self.add(&name, options["steps"].as_i64().unwrap(), &Vec::from_iter(faults), &watch(&simulate(job).await));
    }

    fn print(mut self, title: &str) {
        let Self { jobs, steps, faults, other_alerts, updates, .. } = self;
        self.delays.sort_unstable();
        let by = |step: i64| self.delays.iter().filter(|delay| **delay <= step).count();
        let median = self.delays.get(self.delays.len() / 2).map_or("-".into(), i64::to_string);
        println!(
            "{title}: {jobs} jobs, {steps} steps, {faults} faults, {other_alerts} other alerts, {updates} updates"
        );
        println!(
            "    found {}: {} by step 2, {} by step 3, {} by step 5, median {median}",
            self.delays.len(),
            by(2),
            by(3),
            by(5)
        );
    }
}

async fn healthy_jobs(jobs: usize) {
    let mut score = Score::default();
    for job in random_jobs(100_000).take(jobs).map(|job| with(job, 150, json!([]))) {
        score.add_simulated(job.clone(), &job.truth().unwrap()).await;
    }
    score.print("healthy");
}

async fn clear_onsets(jobs: usize) {
    let mut score = Score::default();
    let has_peers = |job: &Value| job["depth"] != "steps" && job["data"] != 1 && job["missing"] == json!([]);
    for (job, factor) in random_jobs(200_000).filter(has_peers).zip([1.5, 1.75, 2.0].into_iter().cycle()) {
        let job = with(job, ONSET + 12, json!([format!("compute:ranks=1,factor={factor},from={ONSET}")]));
        let truth = job.truth().unwrap();
        if truth.faults[0].step_ratio >= 1.3 {
            score.add_simulated(job, &truth).await;
        }
        if score.jobs >= jobs {
            return score.print("one rank slows the steps 1.3x or more");
        }
    }
}

async fn random_faults(jobs: usize) {
    let mut score = Score::default();
    for job in random_jobs(300_000).filter(|job| job["faults"] != json!([])).take(jobs) {
        let job = with(job.clone(), 72, job["faults"].clone());
        score.add_simulated(job.clone(), &job.truth().unwrap()).await;
    }
    score.print("random faults");
}

fn timers_on_a_busy_machine(jobs: usize) {
    let [mut healthy, mut slow] = [Score::default(), Score::default()];
    for seed in 400_000..400_000 + jobs as u64 {
        let name = format!("seed {seed}");
        healthy.add(&name, 500, &[], &watch(&Timers::new(seed).healthy(500).take()));
        let messages = Timers::new(seed).healthy(ONSET).slow(60, [1.35, 1.6][seed as usize % 2]).healthy(20).take();
        slow.add(&name, ONSET + 80, &[(vec![2], ONSET, true)], &watch(&messages));
    }
    healthy.print("timers, healthy");
    slow.print("timers, one rank slows the steps 1.3x or 1.55x");
}

async fn speed() {
    let messages = simulate(with(json!({"seed": 1, "data": 16, "layers": 24}), 100, json!([]))).await;
    let events: usize = batches(&messages).iter().map(|batch| batch.num_rows()).sum();
    let per_second = |work: &dyn Fn()| {
        let began = Instant::now();
        work();
        events as f64 / began.elapsed().as_secs_f64() / 1e6
    };
    println!("activity: {:.2} million events a second", per_second(&|| drop(activity(&messages))));
    println!("with watch: {:.2} million events a second", per_second(&|| drop(watch(&messages))));
}
