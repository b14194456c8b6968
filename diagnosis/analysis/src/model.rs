//! A job as a [`Detector`](crate::Detector) reads it: ranks by steps, and the collectives between them.
//!
//! A rank is an index into [`JobModel::ranks`], and a step an index into [`JobModel::steps`]. Neither is the job's own
//! number, since a recording may lack ranks and steps. Times are nanoseconds. Moments count from the job's first step, on
//! the clock of its first rank.

mod timeline;

use lagline_jobs::JobId;

pub use self::timeline::{Burst, Operation};
use crate::job::{Job, Match};
use crate::thresholds::Thresholds;
use crate::vocabulary::{Meaning, Role};

/// One job, read-only. Of a running job it holds the latest steps, and of a long one a chunk of its steps.
#[derive(Clone, Copy)]
pub struct JobModel<'a>(pub(crate) &'a Job<'a>);

/// Where a rank ran, as far as that was recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rank<'a> {
    /// Its number in the job. A log with only the whole job's times has one rank, with no number.
    pub number: Option<i64>,
    /// Its machine.
    pub host: Option<&'a str>,
    /// Its device on that machine.
    pub device: Option<i64>,
    /// Its pipeline stage.
    pub stage: Option<i64>,
}

/// What one rank did in one step. Busy, idle, wait, transfer and unknown time add up to its length.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RankStep<'a> {
    /// When it began.
    pub start_ns: f64,
    /// How long it took.
    pub length_ns: f64,
    /// Computing.
    pub busy_ns: f64,
    /// With nothing to compute, because the host was late.
    pub idle_ns: f64,
    /// Waiting for other ranks.
    pub wait_ns: f64,
    /// Moving data, with no computing to hide it.
    pub transfer_ns: f64,
    /// Waiting or moving data, where the recording cannot tell which.
    pub unknown_ns: f64,
    /// The busy time by kernel, operator or phase: the finest of these that was recorded.
    pub work: Vec<NamedTime<'a>>,
    /// The idle time by host function. A function's time may also be counted under its caller.
    pub stalls: Vec<NamedTime<'a>>,
    /// Host overheads such as loading or a checkpoint, with all their time, whether or not the device was idle.
    pub overheads: Vec<NamedTime<'a>>,
}

/// All calls of one name in one step of one rank.
#[derive(Clone, Copy, Debug)]
pub struct NamedTime<'a> {
    /// The kernel, operator, phase or host function.
    pub name: &'a str,
    /// How many calls there were.
    pub calls: f64,
    /// Their total time.
    pub ns: f64,
    meaning: Meaning,
}

impl NamedTime<'_> {
    /// Whether the [`Vocabulary`](crate::Vocabulary) gives its name this role. Ask this rather than match on the name.
    pub fn is(&self, role: Role) -> bool {
        self.meaning.is(role)
    }
}

/// A collective, or a send with its receive, as all its recorded members saw it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Collective<'a> {
    /// Its name on its first member.
    pub name: &'a str,
    /// Its step on its first member.
    pub step: usize,
    /// Its payload, if that was recorded.
    pub bytes: Option<i64>,
    /// The time that it took once all members had arrived.
    pub transfer_ns: f64,
    /// Whether all its members were recorded. If not, `transfer_ns` may include waiting for a missing one.
    pub is_complete: bool,
    /// Its members, by rank.
    pub members: Vec<Member>,
    /// The rank of the member that came last.
    pub last_arrival: usize,
}

/// One rank's part in a [`Collective`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Member {
    /// The rank.
    pub rank: usize,
    /// When it arrived.
    pub start_ns: f64,
    /// Its waiting and its transfer together.
    pub duration_ns: f64,
}

impl<'a> JobModel<'a> {
    /// The job's name.
    pub fn name(&self) -> &'a str {
        &self.0.id.name
    }

    /// Its name with its run.
    pub fn id(&self) -> &'a JobId {
        &self.0.id
    }

    /// Whether more steps are to come.
    pub fn is_running(&self) -> bool {
        self.0.is_running
    }

    /// The thresholds that the user has set, or their defaults.
    pub fn thresholds(&self) -> &'a Thresholds {
        self.0.thresholds
    }

    /// The recorded ranks, by number.
    pub fn ranks(&self) -> impl ExactSizeIterator<Item = Rank<'a>> + use<'a> {
        let job = self.0;
        job.ranks.iter().map(move |rank| Rank {
            number: rank.number,
            host: rank.host.map(|host| &**job.names.text(host)),
            device: rank.device,
            stage: rank.stage,
        })
    }

    /// The ranks that do the same work, and so can be compared: one list for each pipeline stage.
    pub fn peers(&self) -> &'a [Vec<usize>] {
        &self.0.peers
    }

    /// The job's own number for each step, in rising order.
    pub fn steps(&self) -> &'a [i64] {
        &self.0.steps
    }

    /// How long the job as a whole took over each step: from the last rank's start to the last rank's end.
    pub fn step_times(&self) -> Vec<f64> {
        self.0.step_times()
    }

    /// What `rank` did in `step`, if it recorded that step.
    pub fn rank_step(&self, rank: usize, step: usize) -> Option<RankStep<'a>> {
        let job = self.0;
        let cell = job.ranks.get(rank)?.steps.get(step)?.as_deref()?;
        let named = |share: &crate::job::NamedTime| NamedTime {
            name: job.names.text(share.name),
            calls: share.count,
            ns: share.time,
            meaning: job.names.meaning(share.name),
        };
        let [busy_ns, idle_ns, wait_ns, transfer_ns, unknown_ns] = cell.parts();
        let [work, stalls, overheads] =
            [&cell.work, &cell.stalls, &cell.auxiliary].map(|shares| shares.iter().map(named).collect());
        let (start_ns, length_ns) = (cell.start, cell.length);
        Some(RankStep {
            start_ns,
            length_ns,
            busy_ns,
            idle_ns,
            wait_ns,
            transfer_ns,
            unknown_ns,
            work,
            stalls,
            overheads,
        })
    }

    /// The collectives and sends that were matched between ranks.
    pub fn collectives(&self) -> impl ExactSizeIterator<Item = Collective<'a>> + use<'a> {
        let job = self.0;
        job.matches.iter().map(move |matched @ Match { ops, transfer, is_whole, .. }| {
            let (first, ops) = (&job.ops[ops[0]], ops.iter().map(|&op| &job.ops[op]));
            Collective {
                name: job.names.text(first.name),
                step: first.step,
                bytes: first.bytes,
                transfer_ns: *transfer,
                is_complete: *is_whole,
                last_arrival: job.last_arrival(matched),
                members: ops.map(|op| Member { rank: op.rank, start_ns: op.start, duration_ns: op.duration }).collect(),
            }
        })
    }
}
