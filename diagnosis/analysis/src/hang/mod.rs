//! Jobs that have stopped: who never arrived, at which collective, and who only waits.
//!
//! 1. `activity` keeps each rank's groups, unfinished operations and last finished ones.
//! 2. `gather` joins those rows into a `scene` for each job.
//! 3. `waits` finds whom each unfinished operation lacks, and `behind` who is in one that its partners finished.
//! 4. `root` follows the waiting to its end.
//! 5. `finding` and `summary` put that into words, and `table` into rows.

mod behind;
mod finding;
mod gather;
mod root;
mod scene;
mod summary;
mod table;
mod waits;

pub(crate) use self::gather::CommStates;
pub(crate) use self::scene::CommState;
pub(crate) use self::table::WaitRow;

use self::root::{Reason, Root};
use self::waits::Waits;
use crate::job::Job;
use crate::report::{Finding, Report};

/// A job's unfinished operations, and what they come to.
struct JobView<'a> {
    job: &'a Job<'a>,
    scene: &'a CommState,
    waits: Waits<'a>,
    root: Root,
}

impl<'a> JobView<'a> {
    /// Nothing, unless the job's events say who is in which group or what is unfinished.
    fn new(job: &'a Job<'a>, scene: &'a CommState) -> Option<Self> {
        scene.shows_progress().then(|| {
            let waits = Waits::new(scene);
            Self { job, scene, root: root::find(scene, &waits, &job.thresholds.hang), waits }
        })
    }
}

/// Adds what `scene` shows to the report on the same job.
pub(crate) fn amend(mut report: Report, job: &Job, scene: &CommState) -> Report {
    let Some(case) = JobView::new(job, scene) else { return report };
    let finding = case.finding();
    for summary in &mut report.jobs {
        case.amend(summary, finding.is_some());
        report.verdict = summary.verdict;
    }
    report.findings.splice(..0, finding);
    report
}

/// A running job that has stopped.
pub(crate) struct Standstill {
    pub(crate) finding: Finding,
    /// The finding's summary once the job runs again.
    pub(crate) summary_when_over: String,
    /// Whether it rests on no rank's silence. The rows of a silent rank may be on their way.
    pub(crate) is_certain: bool,
    pub(crate) time_ns: Option<i64>,
}

pub(crate) fn standstill(job: &Job, scene: &CommState) -> Option<Standstill> {
    let case = JobView::new(job, scene)?;
    let is_guess = matches!(case.root.reason, Reason::Unrecorded | Reason::Unknown);
    // A rank that is not in the labels of any group may be the one that all wait for.
    let lacks_ranks = case.root.reason != Reason::Absent && scene.ranks.len() < job.size();
    let summary_when_over = format!("the job has moved on, after {}", case.what_happened(case.telling().next()?));
    Some(Standstill {
        finding: case.finding()?,
        summary_when_over,
        is_certain: !is_guess && !lacks_ranks,
        time_ns: scene.stood_at,
    })
}

/// The `waits` table.
pub(crate) fn rows(job: &Job, scene: &CommState) -> Vec<WaitRow> {
    JobView::new(job, scene).map_or(Vec::new(), |case| case.rows())
}
