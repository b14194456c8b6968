//! How often `trend` and `compare` take noise for a change, and how often `compare` misses one.
#![allow(clippy::print_stdout, reason = "it reports figures")]

use lagline::diagnosis::compare::{Change, Compare, Comparison, Outcome, Profile};
use lagline::operators::Slope;
use lagline::{Options, Pipeline, Result, Scan};
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand_distr::{Distribution, StandardNormal};
use serde_json::{Value, json};

const SERIES: u64 = 5000;
const PAIRS: usize = 50;

#[tokio::main]
async fn main() -> Result<()> {
    println!("trend: of {SERIES} series of noise, those flagged at an autocorrelation of 0, 0.5, 0.9 and 1");
    for count in [30, 300, 3000] {
        let flagged = |carry| (0..SERIES).filter(|&seed| has_trend(seed, count, carry)).count();
        println!("{count} points: {:?}", [0.0, 0.5, 0.9, 1.0].map(flagged));
    }
    println!("compare: of {PAIRS} pairs, healthy ones with a false alarm, and slower matrix products that are found");
    for layout in [
        json!({}),
        json!({"steps": 3}),
        json!({"steps": 5}),
        json!({"warmup": 2, "eval_every": 5}),
        json!({"tensor": 2, "data": 1, "pipeline": 2}),
        json!({"omit": ["steps"]}),
        json!({"backend": "gloo"}),
    ] {
        let (mut alarms, mut found) = (0, 0);
        for seed in (1000..).step_by(2).take(PAIRS) {
            let before = simulated(&layout, seed, &[]).await?;
            let same = simulated(&layout, seed + 1, &[]).await?;
            let slower = simulated(&layout, seed + 1, &["compute:ranks=0-3,factor=1.05,part=gemm"]).await?;
            alarms += usize::from(has_alarm(&Compare::default().profiles(&before, &same)?));
            found += usize::from(Compare::default().profiles(&before, &slower)?.changes.iter().any(is_slower_product));
        }
        println!("{layout}: {alarms} false alarms, {found} found");
    }
    Ok(())
}

/// Each point keeps the share `carry` of the one before, and adds unit noise. The first 50 are a warm-up.
fn has_trend(seed: u64, count: usize, carry: f64) -> bool {
    let noise = StandardNormal.sample_iter(ChaCha8Rng::seed_from_u64(seed)).scan(0.0, |level, noise: f64| {
        *level = carry * *level + noise;
        Some(*level)
    });
    let points = Vec::from_iter((0..).map(f64::from).zip(noise.skip(50).take(count)));
    Slope::of(&points).is_some_and(|slope| slope.p_value < 0.001)
}

async fn simulated(layout: &Value, seed: u64, faults: &[&str]) -> Result<Profile> {
    let base = json!({"seed": seed, "steps": 16, "layers": 2, "data": 4, "faults": faults});
    let options: Options = [&base, layout].into_iter().filter_map(Value::as_object).flat_map(Clone::clone).collect();
    let mut pipeline = Pipeline::new();
    let events = pipeline.registered_source("events", &lagline::registry(), "simulate", &options, &Scan::default())?;
    Profile::read(pipeline, events).await
}

/// A seed also draws the size of the simulated model's output layer, so the loss's kernels do differ, and do not count.
fn has_alarm(comparison: &Comparison) -> bool {
    let loss = ["cunn_SoftMax", "aten::cross_entropy", "aten::nll_loss"];
    let rows = comparison.changes.iter().chain(&comparison.appeared).chain(&comparison.vanished);
    let rows = rows.filter(|row| !loss.iter().any(|name| row.name.starts_with(name))).map(|row| row.verdict);
    let totals = comparison.totals.iter().map(|total| total.verdict);
    comparison.step.iter().map(|step| step.verdict).chain(totals).chain(rows).any(|verdict| verdict.is_beyond_noise())
}

fn is_slower_product(row: &Change) -> bool {
    row.verdict == Outcome::Slower && (row.name.contains("_gemm_") || row.name == "aten::mm")
}
