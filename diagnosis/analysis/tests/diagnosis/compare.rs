//! Comparisons of simulated jobs, and of small inputs whose answer can be worked out.

use lagline_core::events::{self, Clock, Event, EventBuilder, Kind};
use lagline_core::{BatchSource, Pipeline, Registry, Scan, Settings};
use lagline_reports::compare::{Change, Compare, Comparison, Driver, Outcome, Profile, Unit};
use serde_json::{Value, json};

use crate::support::{faults, job};

async fn simulated(options: &[Value]) -> Profile {
    let mut registry = Registry::new();
    lagline_reports::register(&mut registry).unwrap();
    lagline_simulator::register(&mut registry).unwrap();
    let mut pipeline = Pipeline::new();
    let events = pipeline.registered_source("events", &registry, "simulate", &job(options), &Scan::default()).unwrap();
    Profile::read(pipeline, events).await.unwrap()
}

async fn profile_with(rows: &[Event<'_>], settings: Settings) -> lagline_core::Result<Profile> {
    let mut builder = EventBuilder::new();
    rows.iter().for_each(|row| builder.push(row).unwrap());
    let mut pipeline = Pipeline::with_settings(settings);
    let events = pipeline.source_instance("events", BatchSource::new(events::schema(), [builder.finish()?]))?;
    Profile::read(pipeline, events).await
}

async fn compare_rows(before: &[Event<'_>], after: &[Event<'_>]) -> Comparison {
    let profile = async |rows| profile_with(rows, Settings::default()).await.unwrap();
    compare(&profile(before).await, &profile(after).await)
}

fn compare(before: &Profile, after: &Profile) -> Comparison {
    Compare::default().profiles(before, after).unwrap()
}

fn event(kind: Kind, name: &str, step: Option<i64>, ns: i64) -> Event<'_> {
    let mut event = Event::new(kind, name);
    (event.step, event.duration_ns) = (step, Some(ns));
    event
}

/// Each step has these kernels, each as its name, its calls and the time of one.
fn steps<'a>(count: i64, kernels: &[(&'a str, usize, i64)]) -> Vec<Event<'a>> {
    let calls = |step| {
        kernels
            .iter()
            .flat_map(move |&(name, calls, ns)| vec![event(Kind::Kernel, name, Some(step), ns + step % 3); calls])
    };
    (0..count).flat_map(calls).collect()
}

/// The same events one after the other, with no step.
fn unmarked(mut rows: Vec<Event<'_>>) -> Vec<Event<'_>> {
    let mut now = 0;
    for row in &mut rows {
        (row.step, row.start_ns) = (None, Some(now));
        now += row.duration_ns.unwrap();
    }
    rows
}

fn row<'a>(comparison: &'a Comparison, name: &str) -> &'a Change {
    comparison.changes.iter().find(|row| row.name.starts_with(name)).unwrap()
}

/// A seed also draws the size of the simulated model's output layer, so its kernels do differ, and are passed over.
fn beyond_noise(comparison: &Comparison) -> Vec<&str> {
    let rows = comparison.changes.iter().chain(&comparison.appeared).chain(&comparison.vanished);
    let rows = rows.map(|row| (row.name.as_str(), row.verdict));
    let is_loss =
        |name: &str| ["cunn_SoftMax", "aten::cross_entropy", "aten::nll_loss"].iter().any(|it| name.starts_with(it));
    let totals = comparison.totals.iter().map(|total| (total.group.as_str(), total.verdict));
    let all = comparison.step.iter().map(|step| ("step", step.verdict)).chain(totals).chain(rows);
    all.filter(|(name, verdict)| verdict.is_beyond_noise() && !is_loss(name)).map(|(name, _)| name).collect()
}

#[tokio::test]
async fn healthy_runs_do_not_differ_and_five_percent_of_a_kernel_does() {
    let layouts = [json!({}), json!({"warmup": 2}), json!({"tensor": 2, "data": 2}), json!({"omit": ["steps"]})];
    for (seed, layout) in (0..).step_by(2).zip(layouts) {
        let before = simulated(&[layout.clone(), json!({"seed": seed})]).await;
        let other = json!({"seed": seed + 1, "steps": 12});
        let same = compare(&before, &simulated(&[layout.clone(), other.clone()]).await);
        assert!(beyond_noise(&same).is_empty(), "{layout}\n{same}");

        let slower = faults(&["compute:ranks=0-3,factor=1.05,part=attention"]);
        let changed = compare(&before, &simulated(&[layout.clone(), other, slower]).await);
        let largest = changed.changes.iter().find(|row| !row.name.starts_with("cunn_SoftMax")).unwrap();
        assert!(largest.name.starts_with("flash_bwd") && largest.ranks.is_empty(), "{layout}\n{changed}");
        assert_eq!((largest.verdict, largest.driver), (Outcome::Slower, Some(Driver::Duration)), "{changed}");
    }
}

#[tokio::test]
async fn one_slow_rank_of_many_is_named_and_the_wait_is_called_a_symptom() {
    let wide = json!({"data": 16});
    let fault = faults(&["compute:ranks=5,factor=1.25"]);
    let comparison = compare(&simulated(std::slice::from_ref(&wide)).await, &simulated(&[wide, fault]).await);
    assert_eq!((comparison.changes[0].verdict, &comparison.changes[0].ranks[..]), (Outcome::Slower, &[5][..]));
    assert_eq!(comparison.step.as_ref().unwrap().verdict, Outcome::Slower);
    assert!(comparison.notes.iter().any(|note| note.contains("symptom")), "{comparison}");
}

#[tokio::test]
async fn a_change_that_sets_in_midway_is_not_taken_for_noise() {
    let after = simulated(&[json!({"seed": 2}), faults(&["compute:ranks=1,factor=1.5,from=8"])]).await;
    let comparison = compare(&simulated(&[]).await, &after);
    assert_eq!(comparison.step.as_ref().unwrap().verdict, Outcome::Slower, "{comparison}");
    assert_eq!(comparison.changes[0].ranks, [1], "{comparison}");
}

#[tokio::test]
async fn warm_up_and_missing_ranks_change_nothing() {
    let after = simulated(&[json!({"warmup": 2, "missing": [3]})]).await;
    let comparison = compare(&simulated(&[]).await, &after);
    assert_eq!((&comparison.after.warm_up_steps[..], comparison.after.ranks), (&[0, 1][..], 3));
    assert!(beyond_noise(&comparison).is_empty(), "{comparison}");
    assert!((comparison.totals[0].after_ns / comparison.totals[0].before_ns - 1.0).abs() < 0.01);
}

#[tokio::test]
async fn more_calls_are_told_from_slower_calls() {
    let before = steps(9, &[("gemm", 2, 1000), ("relu", 4, 100), ("norm", 1, 500), ("old", 1, 50)]);
    let mut after = steps(6, &[("gemm", 2, 1100), ("relu", 8, 100), ("norm", 1, 500), ("new", 1, 70)]);
    after.push(event(Kind::Kernel, "gemm", Some(6), 9));
    let comparison = compare_rows(&before, &after).await;
    let rows: Vec<_> = comparison.changes.iter().map(|row| (&*row.name, row.change_ns.round(), row.driver)).collect();
    assert_eq!(
        rows,
        [("relu", 404.0, Some(Driver::Calls)), ("gemm", 200.0, Some(Driver::Duration)), ("norm", 0.0, None)]
    );
    assert!((row(&comparison, "gemm").w1_ns.unwrap() - 100.0).abs() < 1e-6);
    assert_eq!((&*comparison.appeared[0].name, &*comparison.vanished[0].name), ("new", "old"));
    assert_eq!(comparison.after.partial_steps, [6]);
}

#[tokio::test]
async fn a_longer_capture_without_steps_is_not_slower() {
    let kernels = [("gemm", 3, 1000), ("relu", 4, 100), ("norm", 1, 500)];
    let mut longer = unmarked(steps(31, &kernels));
    longer.truncate(longer.len() - 3);
    let comparison = compare_rows(&unmarked(steps(20, &kernels)), &longer).await;
    assert_eq!((comparison.unit, comparison.before.repeats.map(f64::round)), (Unit::Repeat, Some(20.0)));
    assert!(beyond_noise(&comparison).is_empty(), "{comparison}");
    assert_eq!(comparison.step.unwrap().after.median_ns, 3907.0);

    let doubled = unmarked(steps(30, &[("gemm", 3, 1000), ("relu", 8, 100), ("norm", 1, 500)]));
    let mixed = compare_rows(&steps(10, &kernels), &doubled).await;
    assert_eq!((mixed.unit, mixed.after.repeats.map(f64::round)), (Unit::Step, Some(30.0)));
    assert_eq!((&*mixed.changes[0].name, mixed.changes[0].driver), ("relu", Some(Driver::Calls)));
}

#[tokio::test]
async fn a_kernel_with_two_sizes_shows_five_percent_without_steps() {
    let capture =
        |count, ns| unmarked(steps(count, &[("attention", 1, ns), ("norm", 1, 900), ("attention", 1, ns / 40)]));
    let verdict = async |ns| row(&compare_rows(&capture(17, 8000), &capture(15, ns)).await, "attention").verdict;
    assert_eq!([verdict(8000).await, verdict(8400).await], [Outcome::WithinNoise, Outcome::Slower]);
}

#[tokio::test]
async fn clocks_are_not_mixed() {
    let on = |clock, ns| {
        let mut phase = event(Kind::Phase, "forward", Some(0), ns);
        phase.clock = Some(clock);
        [phase]
    };
    let comparison = compare_rows(&on(Clock::Host, 10), &on(Clock::Device, 500)).await;
    assert!(!comparison.comparable && comparison.to_string().starts_with("NOTHING IN COMMON"));
    assert_eq!((comparison.vanished[0].clock, comparison.appeared[0].clock), ("host", "device"));
}

#[tokio::test]
async fn one_call_each_cannot_tell() {
    let once = |ns| [event(Kind::Step, "step", Some(1), ns), event(Kind::Kernel, "gemm", Some(1), ns)];
    let comparison = compare_rows(&once(100), &once(150)).await;
    assert_eq!((comparison.step.unwrap().verdict, comparison.changes[0].verdict), (Outcome::Unknown, Outcome::Unknown));
}

#[tokio::test]
async fn three_uneven_steps_show_a_gross_change() {
    let times = |times: [i64; 3]| {
        (0..).zip(times).map(|(step, ns)| event(Kind::Step, "step", Some(step), ns)).collect::<Vec<_>>()
    };
    let verdict = async |after| compare_rows(&times([140, 370, 143]), &times(after)).await.step.unwrap().verdict;
    assert_eq!(verdict([1060, 1150, 1060]).await, Outcome::Slower);
    assert_eq!(verdict([190, 350, 200]).await, Outcome::Unknown);
}

#[tokio::test]
async fn memory_does_not_grow_with_the_calls() {
    let mut settings = Settings::default();
    settings.memory_limit = Some(300_000);
    let many = |ns| steps(100, &[("gemm", 1000, ns)]);
    let before = profile_with(&many(1000), settings.clone()).await.unwrap();
    let comparison = compare(&before, &profile_with(&many(1050), settings.clone()).await.unwrap());
    assert!((comparison.changes[0].w1_ns.unwrap() - 50.0).abs() < 1.0, "{comparison}");

    let names: Vec<String> = (0..5000).map(|number| format!("kernel {number}")).collect();
    let rows: Vec<Event> = names.iter().map(|name| event(Kind::Kernel, name, Some(0), 1)).collect();
    assert!(profile_with(&rows, settings).await.unwrap_err().to_string().contains("memory"));
}

#[tokio::test]
async fn extreme_numbers_give_finite_results() {
    let edges = [i64::MIN, -1, 0, 1, i64::MAX];
    for has_steps in [true, false] {
        let rows = |ns: i64| {
            let mut rows = Vec::new();
            for (kind, at) in [Kind::Step, Kind::Kernel, Kind::P2p].into_iter().flat_map(|it| edges.map(|at| (it, at)))
            {
                let mut row = event(kind, "x", has_steps.then_some(at), ns);
                (row.start_ns, row.rank) = (Some(at), Some(at));
                rows.push(row);
            }
            rows
        };
        for (before, after) in [(0, 0), (0, i64::MAX), (i64::MAX, 1)] {
            let comparison = compare_rows(&rows(before), &rows(after)).await;
            assert!(comparison.changes.iter().all(|row| row.change_ns.is_finite()) && comparison.comparable);
            assert!(!comparison.to_string().contains("NaN"), "{comparison}");
        }
    }
}
