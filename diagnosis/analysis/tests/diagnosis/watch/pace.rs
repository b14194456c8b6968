//! Jobs of which a log gives only the step times: as a whole, in chunks and live.

use lagline_core::Watermark;
use lagline_core::events::{self, Clock, Event, EventBuilder, Kind};
use lagline_diagnosis::{Finding, Pattern, Verdict};
use rand::{RngExt, SeedableRng};

use super::*;

/// A line's phases, from its step's number and seconds.
type Phases = fn(i64, f64) -> Vec<(&'static str, Option<f64>)>;

#[derive(Clone, Copy)]
struct Log {
    steps: i64,
    seconds: fn(i64) -> f64,
    /// A step is up to this share longer by chance. The largest shares are rare.
    noise: f64,
    /// A line gives the mean of the steps since the one before, or only its own step's time.
    interval: i64,
    is_sampled: bool,
    has_whole_seconds: bool,
    epoch_steps: Option<i64>,
    phases: Phases,
}

fn log(steps: i64, seconds: fn(i64) -> f64) -> Log {
    let phases = |_, _| Vec::new();
    Log {
        steps,
        seconds,
        noise: 0.05,
        interval: 1,
        is_sampled: false,
        has_whole_seconds: false,
        epoch_steps: None,
        phases,
    }
}

fn when(holds: bool, seconds: f64) -> f64 {
    if holds { seconds } else { 0.0 }
}

fn loading(_: i64, seconds: f64) -> Vec<(&'static str, Option<f64>)> {
    vec![("data loading", Some(seconds - 1.0))]
}

impl Log {
    fn every(self, interval: i64) -> Self {
        Self { interval, ..self }
    }

    fn messages(&self) -> Vec<Message> {
        let mut dice = rand::rngs::Xoshiro256PlusPlus::seed_from_u64(1);
        let (mut messages, mut now, mut logged) = (Vec::new(), 0.0_f64, 0.0);
        for step in 1..=self.steps {
            let own = (self.seconds)(step) * (1.0 + self.noise * dice.random::<f64>().powi(3));
            now += own;
            if step % self.interval != 0 {
                continue;
            }
            let clock = if self.has_whole_seconds { now.floor() } else { now };
            let (count, seconds) =
                if self.is_sampled { (1, own) } else { (self.interval, (clock - logged) / self.interval as f64) };
            logged = clock;
            let resolution = self.has_whole_seconds.then_some(1_000_000_000 / count);
            let epoch = self.epoch_steps.map(|steps| (step - 1) / steps);
            let attrs = [("steps", Some(count)), ("resolution_ns", resolution), ("epoch", epoch)];
            let attrs = Vec::from_iter(attrs.iter().filter_map(|(key, value)| Some((*key, (*value)?.to_string()))));
            let attrs = Vec::from_iter(attrs.iter().map(|(key, value)| (*key, value.as_str())));
            let phases = (self.phases)(step, seconds).into_iter().map(|(name, seconds)| (Kind::Phase, name, seconds));
            let mut rows = EventBuilder::new();
            for (kind, name, seconds) in phases.chain([(Kind::Step, "step", Some(seconds))]) {
                let mut event = Event::new(kind, name);
                (event.job, event.step, event.clock, event.attrs) =
                    (Some("job"), Some(step), Some(Clock::Host), &attrs);
                event.duration_ns = seconds.map(|seconds| (seconds * 1e9) as i64);
                rows.push(&event).unwrap();
            }
            let done = Watermark::before("step", step + 1).within("job", "job");
            messages.extend([Message::Batch(rows.finish().unwrap()), Message::Watermark(done)]);
        }
        messages
    }

    async fn report(&self) -> Report {
        diagnose(&batches(&self.messages())).await
    }

    async fn in_chunks(&self) -> Report {
        let mut pipeline = Pipeline::new();
        let source = BatchSource::new(events::schema(), batches(&self.messages()));
        let events = pipeline.source_instance("events", source).unwrap();
        let rows = 10 * (self.steps / self.interval) as usize / 3;
        let report = Diagnose::default().stretch_rows(rows).report(pipeline, events).await.unwrap();
        assert!(report.jobs[0].trust[0].contains("chunks"), "{report}");
        report
    }

    /// The report, which has to be healthy.
    async fn healthy(&self) -> Report {
        let report = self.report().await;
        assert_eq!(report.verdict, Verdict::Healthy, "{report}");
        report
    }

    /// The only finding, which has to be like this.
    async fn finding(&self, cause: Cause, pattern: Pattern, first_step: i64) -> Finding {
        let mut report = self.report().await;
        let found = Vec::from_iter(report.findings.iter().map(|it| (it.cause, it.pattern, it.first_step)));
        assert_eq!(found, [(cause, pattern, Some(first_step))], "{report}");
        report.findings.remove(0)
    }
}

fn note<'a>(report: &'a Report, kind: &str) -> &'a str {
    &report.notes.iter().find(|note| note.kind == kind).unwrap_or_else(|| panic!("no {kind} in {report}")).text
}

#[tokio::test]
async fn pauses_at_a_fixed_interval_are_a_note_with_their_share() {
    let pausing = log(620, |step| 1.0 + when(step % 125 == 0, 40.0));
    for log in [pausing, pausing.every(10), pausing.every(20), Log { is_sampled: true, ..pausing.every(5) }] {
        let report = log.healthy().await;
        assert!(["20%", "21%"].iter().any(|share| note(&report, "pause").contains(share)), "{report}");
        assert!((report.jobs[0].step_ms.unwrap() - 1010.0).abs() < 10.0, "{report}");
    }
    log(1250, |step| 1.0 + when(step % 500 == 0, 70.0)).every(10).healthy().await;
    log(1600, |step| 1.0 + when(step % 100 == 0, 20.0) + when(step % 500 == 0, 150.0)).healthy().await;
    // Every 100 seconds, while the steps go from 1 to 0.8 seconds.
    log(700, |step| if [100, 200, 300, 425, 550, 675].contains(&step) { 30.0 } else { 1.0 - when(step > 300, 0.2) })
        .healthy()
        .await;
}

#[tokio::test]
async fn a_rhythm_of_long_and_short_steps_is_healthy_in_every_view() {
    let rhythms: [fn(i64) -> f64; 3] = [
        |step| 12.0 + when(step % 2 == 1, 100.0),
        |step| 1.0 + when(step % 4 < 2, 2.0),
        |step| 2.0 - 1.4 * ((step % 50) as f64 / 50.0).sqrt(),
    ];
    for rhythm in rhythms {
        log(170, rhythm).healthy().await;
    }
    for log in [log(300, rhythms[0]), log(600, |step| 1.0 + when(step % 40 == 0, 20.0))] {
        assert_eq!(log.in_chunks().await.verdict, Verdict::Healthy);
        assert_eq!(watch(&log.messages()).len(), 0);
    }
}

#[tokio::test]
async fn a_rhythm_hides_no_stall_and_no_slowdown() {
    let off = log(260, |step| 1.0 + when(step % 50 == 0 || step == 77, 20.0));
    let on_top = log(460, |step| 1.0 + when(step % 50 == 0, 20.0) + when(step == 150, 200.0));
    for (log, step) in [(off, 77), (on_top, 150)] {
        assert_eq!(log.finding(Cause::Slowdown, Pattern::Intermittent, step).await.steps, [step]);
    }
    let from_halfway = log(600, |step| 1.0 + when(step > 300 && step % 10 == 0, 5.0));
    from_halfway.finding(Cause::Slowdown, Pattern::Intermittent, 310).await;
    let slower = log(400, |step| 1.0 + when(step >= 220, 0.5) + when(step % 50 == 0, 20.0));
    slower.finding(Cause::Slowdown, Pattern::Onset, 220).await;
}

#[tokio::test]
async fn one_pause_at_a_round_step_may_be_a_checkpoint() {
    let report = log(700, |step| 1.0 + when(step == 501, 30.0)).every(10).healthy().await;
    assert!(note(&report, "unclear").contains("501-510") && report.jobs[0].trust[0].contains("700 steps"), "{report}");
    log(1200, |step| 1.0 + when(step == 501, 30.0))
        .every(10)
        .finding(Cause::Slowdown, Pattern::Intermittent, 501)
        .await;
}

#[tokio::test]
async fn frequent_stalls_at_random_keep_no_rhythm() {
    fn stalls(step: i64) -> bool {
        step > 20 && step < 990 && rand::rngs::Xoshiro256PlusPlus::seed_from_u64(step as u64).random_bool(0.18)
    }
    let report = log(1000, |step| 1.0 + when(stalls(step), 3.0)).report().await;
    let (found, all) = (&report.findings[0].steps, (1..=1000).filter(|step| stalls(*step)).count());
    assert!(found.iter().all(|step| stalls(*step)) && 20 * found.len() >= 19 * all, "{all} stalls: {report}");
}

#[tokio::test]
async fn pauses_that_grow_are_a_finding() {
    let growing = log(600, |step| 1.0 + when(step % 50 == 0, step as f64 / 10.0));
    let announced =
        Log { phases: |step, _| Vec::from_iter((step % 50 == 0).then_some(("checkpoint", None))), ..growing };
    for (log, words) in [(growing, "pauses have grown"), (announced, "checkpoints have grown")] {
        assert!(log.finding(Cause::Slowdown, Pattern::Intermittent, 250).await.summary.contains(words));
    }
    let generation = log(120, |step| 12.0 + when(step % 2 == 1, if step < 60 { 100.0 } else { 200.0 }));
    generation.finding(Cause::Slowdown, Pattern::Intermittent, 61).await;
    assert!(watch(&generation.messages())[0].finding.summary.contains("have grown"));
}

#[tokio::test]
async fn a_loader_that_stalls_on_a_rhythm_is_still_a_fault() {
    let stalling = Log { phases: loading, ..log(200, |step| 1.0 + when(step % 4 == 0, 3.0)) };
    assert_eq!(stalling.finding(Cause::Host, Pattern::Intermittent, 4).await.names, ["data loading"]);
}

#[tokio::test]
async fn a_wait_at_the_start_of_each_epoch_is_a_finding_if_it_is_costly() {
    let waiting = Log { epoch_steps: Some(40), ..log(480, |step| 1.0 + when(step % 40 == 1, 28.0)) };
    for (log, cause) in [
        (waiting, Cause::Slowdown),
        (waiting.every(20), Cause::Slowdown),
        (Log { phases: loading, ..waiting }, Cause::Host),
    ] {
        let finding = log.finding(cause, Pattern::Intermittent, 41).await;
        assert!(finding.summary.contains("each epoch") && (finding.cost - 0.38).abs() < 0.02, "{finding:?}");
        assert!((log.report().await.jobs[0].step_ms.unwrap() - 1010.0).abs() < 10.0);
    }
    assert_eq!(waiting.in_chunks().await.findings[0].steps.len(), 11);
    assert!(watch(&waiting.messages())[0].finding.summary.contains("each epoch"));

    let slight = Log { seconds: |step| 1.0 + when(step % 40 == 1, 2.0), ..waiting };
    assert!(note(&slight.healthy().await, "epoch_start").contains("of the time"));
    assert_eq!(watch(&slight.messages()).len(), 0);
    Log { seconds: |step| 1.0 - when(step % 40 == 0, 0.7), ..waiting }.healthy().await;
    let phases: Phases = |step, _| Vec::from_iter((step % 40 == 1).then_some(("evaluation", None)));
    Log { phases, ..waiting }.healthy().await;
}

#[tokio::test]
async fn a_slowdown_is_put_down_to_what_the_log_shows() {
    let slower = log(120, |step| 3.0 + when(step > 60, 2.2));
    let phases: Phases = |step, _| Vec::from_iter((step > 60).then_some(("allocator cache flush", None)));
    let flushing = Log { phases, ..slower.every(5) }.finding(Cause::Host, Pattern::Onset, 61).await;
    assert!(flushing.evidence[0].contains("`allocator cache flush` in 100%"), "{flushing:?}");
    let steady = Log { phases, ..log(120, |_| 3.0) }.healthy().await;
    assert!(note(&steady, "allocator").contains("61-120"));

    let phases: Phases =
        |_, seconds| vec![("gen", Some(seconds - 1.5)), ("old_log_prob", Some(0.5)), ("update_actor", Some(1.0))];
    assert_eq!(Log { phases, ..slower }.finding(Cause::Slowdown, Pattern::Onset, 61).await.names, ["gen"]);

    Log { phases: loading, ..log(100, |step| 6.0 + when(step == 50, 30.0)) }
        .finding(Cause::Host, Pattern::Persistent, 1)
        .await;
    assert!(note(&Log { phases: loading, ..log(100, |_| 1.12) }.healthy().await, "unclear").contains("data loading"));
}

#[tokio::test]
async fn one_shift_is_one_finding_from_its_first_step() {
    let shift = log(300, |step| 1.0 + when(step > 200, 0.6));
    let smoothed = log(300, |step| 1.6 - 0.6 * 0.5_f64.powi((step - 200).max(0) as i32));
    let coarse = Log { has_whole_seconds: true, ..shift.every(20) };
    for log in [shift, smoothed, coarse, shift.every(25), Log { noise: 0.5, ..shift }] {
        let finding = log.finding(Cause::Slowdown, Pattern::Onset, 201).await;
        assert!((finding.cost - 0.167).abs() < 0.02, "{finding:?}");
    }
    assert_eq!(Vec::from_iter(shift.in_chunks().await.findings.iter().map(|it| it.first_step)), [Some(201)]);
    assert_one_fault(&watch(&shift.messages()), Cause::Slowdown, &[], 201, 205);
}

#[tokio::test]
async fn a_creep_shows_in_few_lines() {
    const WANDERING_UP: [u8; 16] = [100, 97, 105, 103, 107, 118, 124, 131, 144, 141, 139, 153, 151, 146, 137, 149];
    let levelling_off = Log { noise: 0.0, ..log(16, |step| WANDERING_UP[step as usize - 1].into()) };
    for log in [log(100, |step| 1.0 + step as f64 / 150.0).every(10), levelling_off] {
        let report = log.report().await;
        assert_eq!(Vec::from_iter(report.findings.iter().map(|it| it.pattern)), [Pattern::Drift], "{report}");
    }
}

#[tokio::test]
async fn noise_speed_ups_and_ticks_of_the_clock_are_no_faults() {
    let cases: [fn(i64) -> f64; 5] = [
        |step| 1.0 + when(step < 100, 0.6),
        |step| 1.0 - when((150..170).contains(&step), 0.4),
        |step| 1.0 + when((1500..1506).contains(&step), 0.3),
        |step| 1.0 + when(step == 1234, 3.0),
        |step| 1.0 + when(step == 2 || step == 4, 60.0),
    ];
    for seconds in cases {
        log(2000, seconds).healthy().await;
    }
    Log { noise: 1.5, ..log(1000, |_| 1.0) }.healthy().await;
    // Whole seconds show this as 5 seconds a step, and then as 6.
    Log { has_whole_seconds: true, noise: 0.0, ..log(200, |step| 5.4 + when(step > 100, 0.2)) }.healthy().await;
}

#[tokio::test]
async fn few_steps_or_a_coarse_clock_do_not_earn_healthy() {
    let coarse = Log { has_whole_seconds: true, ..log(40, |_| 1.5) };
    for (log, advice) in [
        (log(5, |_| 1.0), "at least 10 steps"),
        (coarse, "finer times"),
        (log(40, |step| 1.0 + step as f64 / 30.0).every(10), "no clear onset"),
    ] {
        let report = log.report().await;
        assert_eq!(report.verdict, Verdict::Inconclusive, "{report}");
        assert!(report.jobs[0].advice.as_ref().unwrap().contains(advice), "{report}");
    }
}

#[tokio::test]
async fn a_brief_fast_spell_is_never_the_baseline() {
    let flat = log(1700, |step| if step < 15 || (430..475).contains(&step) || step % 1460 < 15 { 12.0 } else { 16.0 });
    assert!(flat.healthy().await.notes.iter().all(|note| note.kind != "unclear"));
    let swinging = log(4000, |step| match step % 2000 {
        ..600 => 0.6,
        600..750 => 0.3,
        _ => 1.3,
    });
    let report = swinging.report().await;
    assert!(report.findings.len() == 1 && report.findings[0].ratio < 2.3, "{report}");
    log(1000, |step| if step < 40 { 1.0 } else { 2.0 }).finding(Cause::Slowdown, Pattern::Onset, 40).await;
}

#[tokio::test]
async fn slow_means_in_a_row_are_one_range_and_no_ranks_mean_no_straggler() {
    let twice = log(2000, |step| 1.0 + when((501..=700).contains(&step) || (1201..=1400).contains(&step), 1.0));
    let finding = twice.every(10).finding(Cause::Slowdown, Pattern::Intermittent, 501).await;
    assert!(finding.summary.contains("steps 501-700 and 1201-1400"), "{finding:?}");
    assert!(log(5, |_| 1.0).report().await.to_string().starts_with("INCONCLUSIVE: no clear fault"));
}
