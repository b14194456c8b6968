//! Users' detectors, and the detector of a slow kernel.

use lagline_core::events::{self, Event, EventBuilder, Kind};
use lagline_core::{BatchSource, Error, Pipeline, Registry, Result};
use lagline_diagnosis::{AddDetector, Candidate, Cause, Detector, JobView, Pattern, Report, Severity, Thresholds};
use lagline_reports::Diagnose;
use lagline_simulator::simulate::{Fault, FaultKind, Simulate};

struct Mine<F>(F);

impl<F: Fn(&JobView) -> Result<Vec<Candidate>> + Send + Sync + 'static> Detector for Mine<F> {
    fn name(&self) -> &str {
        "mine"
    }

    fn detect(&self, job: &JobView) -> Result<Vec<Candidate>> {
        self.0(job)
    }
}

fn with(detect: impl Fn(&JobView) -> Result<Vec<Candidate>> + Send + Sync + 'static) -> Diagnose {
    Diagnose::default().detector(Mine(detect))
}

/// Of 4 ranks, of which rank 2 is slow from step 8 on.
async fn report_on(steps: usize, diagnose: Diagnose) -> Result<Report> {
    let slow = Fault::new(FaultKind::Compute).ranks([2]).factor(1.5).from_step(8);
    let mut pipeline = Pipeline::new();
    let events = pipeline.source("job", Simulate::new(1).data(4).layers(2).steps(steps).fault(slow))?;
    diagnose.report(pipeline, events).await
}

/// A candidate for each step in which a rank is far busier than rank 0.
fn busier(job: &JobView, cause: Cause) -> Vec<Candidate> {
    let propose = |rank: usize, step: usize| {
        let by = job.rank_step(0, step)?.busy_ns / job.remaining(rank, step)?.busy_ns;
        (by < 0.8).then(|| Candidate::new(cause, [rank], [step]).scale_work(rank, step, by).against_peers())
    };
    let of_rank = |rank| job.judged_steps().iter().filter_map(move |&step| propose(rank, step));
    (0..job.ranks().len()).flat_map(of_rank).collect()
}

#[tokio::test]
async fn a_fault_that_two_detectors_see_is_one_finding_with_its_cost_also_in_a_long_job() {
    for (steps, cause) in [(16, Cause::Compute), (16, Cause::Custom("hot_gpu")), (130, Cause::Custom("hot_gpu"))] {
        let built_in = report_on(steps, Diagnose::default()).await.unwrap();
        let report = report_on(steps, with(move |job| Ok(busier(job, cause))).stretch_rows(5000)).await.unwrap();
        let [finding] = &report.findings[..] else { panic!("{report}") };
        assert_eq!((finding.cause, &finding.ranks[..], finding.pattern), (cause, &[2][..], Pattern::Onset));
        assert!(finding.evidence.iter().any(|line| line.contains("the detector `mine`")), "{report}");
        assert!(finding.first_step == Some(8) && (finding.cost - built_in.findings[0].cost).abs() < 0.02, "{report}");
    }
}

#[tokio::test]
async fn an_unsure_detector_hides_no_finding() {
    let unsure = |job: &JobView| {
        Ok(busier(job, Cause::Custom("hot_gpu")).into_iter().map(|it| it.severity(Severity::Low)).collect())
    };
    let report = report_on(16, with(unsure)).await.unwrap();
    assert_eq!((report.findings[0].cause, report.suspects[0].cause), (Cause::Compute, Cause::Custom("hot_gpu")));
}

#[tokio::test]
async fn a_candidate_that_explains_little_or_nothing_hides_no_finding() {
    let mistakes: [fn(Candidate, usize) -> Candidate; 4] = [
        |candidate, _| candidate,
        |candidate, step| candidate.cut_idle(2, step, 1e9),
        |candidate, step| candidate.cut_step(step, -1e9),
        |candidate, step| candidate.scale_work(2, step, 0.99),
    ];
    for (mistake, cause) in mistakes.into_iter().flat_map(|it| [(it, Cause::Compute), (it, Cause::Custom("hot_gpu"))]) {
        let detect = move |_: &JobView| Ok(vec![(8..16).fold(Candidate::new(cause, [2], 8..16), mistake)]);
        let report = report_on(16, with(detect)).await.unwrap();
        let finding = &report.findings[0];
        assert!((finding.cause, &finding.ranks[..]) == (Cause::Compute, &[2][..]) && finding.cost > 0.1, "{report}");
    }
}

#[tokio::test]
async fn steps_that_a_detector_expects_to_be_slow_are_not_judged() {
    let expected = |_: &JobView| Ok(vec![Candidate::new(Cause::Slowdown, [], 8..16).severity(Severity::Expected)]);
    let report = report_on(16, with(expected)).await.unwrap();
    assert!(report.findings.is_empty() && report.notes.iter().any(|note| note.kind == "extra_work"), "{report}");
    assert!(
        report_on(9, with(|_| Ok(vec![Candidate::new(Cause::Host, [], 0..9).severity(Severity::Expected)])))
            .await
            .is_ok()
    );
}

#[tokio::test]
async fn the_model_accounts_for_all_of_a_step_and_shows_who_came_last() {
    let check = |job: &JobView| {
        let own = job.rank_step(1, 12).unwrap();
        let parts = own.busy_ns + own.idle_ns + own.wait_ns + own.transfer_ns + own.unknown_ns;
        assert!((parts / own.length_ns - 1.0).abs() < 1e-6 && own.wait_ns > 0.0 && !own.work.is_empty());
        assert!(job.rank_step(4, 0).is_none() && job.rank_step(0, 16).is_none() && job.exclusion(16).is_none());
        let last = job.collectives().filter(|collective| collective.step == 12).last().unwrap();
        assert_eq!(last.members.iter().max_by(|a, b| a.start_ns.total_cmp(&b.start_ns)).unwrap().rank, 2);
        assert_eq!((job.peers(), job.steps().len()), (&[vec![0, 1, 2, 3]][..], 16));
        Err(Error::other("all is as expected"))
    };
    let error = report_on(16, with(check)).await.unwrap_err().to_string();
    assert!(error.contains("the detector `mine` failed on the job simulated-1: all is as expected"), "{error}");
}

#[tokio::test]
async fn a_wrong_candidate_is_an_error_that_says_what_is_wrong() {
    let valid = || Candidate::new(Cause::Host, [0], [1]);
    let cases = [
        (Candidate::new(Cause::Host, [4, 0], [1]), "rank index 4, which has to be below 4"),
        (Candidate::new(Cause::Host, [0], [3]), "step index 3, which has to be below 3"),
        (Candidate::new(Cause::Host, [0], []), "has no step"),
        (Candidate::new(Cause::Custom("Hot GPU"), [0], [1]), "the cause \"Hot GPU\" is not"),
        (valid().cut_idle(9, 1, 1.0), "rank index 9"),
        (valid().scale_work(0, 7, 0.5), "step index 7"),
        (valid().scale_transfer(usize::MAX, 0.5), "collective index"),
        (valid().cut_step(1, f64::INFINITY), "not finite"),
        (valid().name("no such kernel", 1.0), "the name \"no such kernel\""),
        (valid().scale_work(0, 1, 1.25), "scales a time by 1.25"),
        (Candidate::new(Cause::Hang, [0], [1]), "the cause `hang`"),
    ];
    for (candidate, expected) in cases {
        let mut pipeline = Pipeline::new();
        let events = pipeline.source("job", Simulate::new(1).data(4).layers(1).steps(3)).unwrap();
        let error = with(move |_| Ok(vec![candidate.clone()])).report(pipeline, events).await.unwrap_err().to_string();
        assert!(error.contains("the detector `mine`") && error.contains(expected), "{error}");
    }
    let (mut registry, idle) = (Registry::new(), || Mine(|_: &JobView| Ok(Vec::new())));
    assert!(registry.add_detector(idle()).unwrap().add_detector(idle()).is_err());
}

/// Two ranks whose large kernels vary at random by 30%. A small one takes `slow_ms` in place of 10 on rank 1.
async fn noisy_kernels(slow_ms: f64, thresholds: &str) -> Report {
    let (mut rows, mut seed) = (EventBuilder::new(), 1_u64);
    let mut vary = |share: f64| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        1.0 + share * ((seed >> 40) as f64 / f64::from(1 << 23) - 1.0)
    };
    for (rank, step) in (0..2).flat_map(|rank| (0..24).map(move |step| (rank, step))) {
        let gemm = vary(0.02) * if rank == 1 { slow_ms } else { 10.0 };
        for (name, ms) in
            ["attention", "lookup", "sort"].map(|name| (name, 30.0 * vary(0.3))).into_iter().chain([("gemm", gemm)])
        {
            let mut event = Event::new(Kind::Kernel, name);
            (event.rank, event.step, event.duration_ns) = (Some(rank), Some(step), Some((ms * 1e6) as i64));
            rows.push(&event).unwrap();
        }
    }
    let (mut pipeline, mut settings) = (Pipeline::new(), Thresholds::default());
    settings.set(thresholds).unwrap();
    let events = pipeline.source_instance("events", BatchSource::new(events::schema(), [rows.finish().unwrap()]));
    Diagnose::default().thresholds(settings).report(pipeline, events.unwrap()).await.unwrap()
}

#[tokio::test]
async fn kde_and_w1_find_a_slow_kernel_that_the_noise_of_the_others_hides() {
    let slow = |report: &Report| report.findings.iter().find(|finding| finding.cause == Cause::Compute).cloned();
    let report = noisy_kernels(16.0, "").await;
    let finding = slow(&report).unwrap_or_else(|| panic!("{report}"));
    assert_eq!((&finding.ranks[..], &finding.names[..]), (&[1][..], &["gemm".to_string()][..]));
    assert!(finding.evidence.join("\n").contains("in separate KDE clusters; the W1 distance is "), "{report}");
    assert_eq!(slow(&noisy_kernels(16.0, "slow_kernel.min_steps=1000").await), None);
    assert_eq!(slow(&noisy_kernels(10.0, "").await), None);
}

#[tokio::test]
async fn the_evidence_for_a_slow_device_has_its_slowest_kernels_distribution() {
    let report = report_on(16, Diagnose::default()).await.unwrap();
    let is_contrast = |line: &String| line.contains("in separate KDE clusters") && line.ends_with("between peers");
    assert!(report.findings[0].evidence.iter().any(is_contrast), "{report}");
}
