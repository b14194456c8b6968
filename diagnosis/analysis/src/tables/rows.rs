//! The rows of each table.

use arrow::array::RecordBatch;
use lagline_core::Result;

use crate::assessment::assess;
use crate::detect::Detectors;
use crate::job::{Basis, Job};
use crate::report::{Finding, JobSummary, Note, Suspect};
use crate::table::{Row, Text, table};

const BATCH_ROWS: usize = 16_384;

pub(super) fn batches<R: Row>(mut rows: impl Iterator<Item = R>) -> Result<Vec<RecordBatch>> {
    let next = || Some(rows.by_ref().take(BATCH_ROWS).collect::<Vec<R>>()).filter(|rows| !rows.is_empty());
    std::iter::from_fn(next).map(|rows| R::batch(&rows)).collect()
}

fn whole(ns: f64) -> i64 {
    ns.round() as i64
}

table! {
    struct RankRow {
        job: Option<Text>,
        rank: Option<i64>,
        host: Option<Text>,
        device: Option<i64>,
        stage: Option<i64>,
        depth: &'static str,
        steps: i64,
        clock_offset_ns: i64,
        job_run: i64,
    }
}

pub(super) fn ranks(job: &Job) -> impl Iterator<Item = RankRow> {
    let name = Text::from(job.id.name.as_str());
    job.ranks.iter().map(move |rank| RankRow {
        job: Some(name.clone()),
        job_run: job.id.run,
        rank: rank.number,
        host: job.names.shared(rank.host),
        device: rank.device,
        stage: rank.stage,
        depth: rank.depth.as_str(),
        steps: rank.steps.iter().flatten().count() as i64,
        clock_offset_ns: whole(rank.clock_offset),
    })
}

table! {
    struct CollectiveRow {
        job: Option<Text>,
        rank: Option<i64>,
        step: i64,
        kind: &'static str,
        name: Option<Text>,
        comm: Option<Text>,
        seq: Option<i64>,
        bytes: Option<i64>,
        match_id: Option<i64>,
        matched_by: Option<&'static str>,
        members: Option<i64>,
        late_rank: Option<i64>,
        duration_ns: i64,
        wait_ns: Option<i64>,
        transfer_ns: Option<i64>,
        exposed_ns: i64,
        job_run: i64,
    }
}

pub(super) fn collectives(job: &Job) -> impl Iterator<Item = CollectiveRow> {
    let name = Text::from(job.id.name.as_str());
    let last_arrivals: Vec<usize> = job.matches.iter().map(|matched| job.last_arrival(matched)).collect();
    job.ops.iter().map(move |op| {
        let matched = op.matched.map(|index| &job.matches[index]);
        CollectiveRow {
            job: Some(name.clone()),
            job_run: job.id.run,
            rank: job.ranks[op.rank].number,
            step: job.steps[op.step],
            kind: if op.is_p2p { "p2p" } else { "collective" },
            name: job.names.shared(Some(op.name)),
            comm: job.names.shared(op.comm),
            seq: op.seq,
            bytes: op.bytes,
            match_id: op.matched.map(|index| index as i64),
            matched_by: matched.map(|matched| if matched.basis == Basis::Recorded { "group" } else { "end time" }),
            members: matched.map(|matched| matched.ops.len() as i64),
            late_rank: op.matched.and_then(|index| job.ranks[last_arrivals[index]].number),
            duration_ns: whole(op.duration),
            wait_ns: matched.map(|matched| whole(op.duration - matched.transfer)),
            transfer_ns: job.whole_match(op).map(|matched| whole(matched.transfer)),
            exposed_ns: whole(op.exposed),
        }
    })
}

table! {
    struct ProfileRow {
        job: Option<Text>,
        rank: Option<i64>,
        host: Option<Text>,
        stage: Option<i64>,
        step: i64,
        step_ns: i64,
        busy_ns: i64,
        idle_ns: i64,
        wait_ns: i64,
        transfer_ns: i64,
        unknown_ns: i64,
        job_run: i64,
    }
}

pub(super) fn profiles(job: &Job) -> impl Iterator<Item = ProfileRow> {
    let name = Text::from(job.id.name.as_str());
    let cells = job
        .ranks
        .iter()
        .flat_map(|rank| std::iter::zip(&job.steps, &rank.steps).map(move |(step, cell)| (rank, *step, cell)));
    cells.filter_map(move |(rank, step, cell)| {
        let cell = cell.as_ref()?;
        Some(ProfileRow {
            job: Some(name.clone()),
            job_run: job.id.run,
            rank: rank.number,
            host: job.names.shared(rank.host),
            stage: rank.stage,
            step,
            step_ns: whole(cell.length),
            busy_ns: whole(cell.busy),
            idle_ns: whole(cell.idle),
            wait_ns: whole(cell.wait()),
            transfer_ns: whole(cell.transfer),
            unknown_ns: whole(cell.unknown),
        })
    })
}

table! {
    struct SignalRow {
        job: String,
        cause: &'static str,
        against: &'static str,
        ranks: Vec<i64>,
        steps: Vec<i64>,
        ratio: f64,
        excess_ns: i64,
        cost: f64,
        cost_when_last: f64,
        is_finding: bool,
        active_cost: f64,
        direct_cost: f64,
        replayed_cost: Option<f64>,
        is_suspect: bool,
        job_run: i64,
    }
}

pub(super) fn signals(
    job: &Job,
    detectors: &Detectors,
    min_cost: f64,
) -> lagline_core::Result<impl Iterator<Item = SignalRow>> {
    Ok(assess(job, detectors, min_cost)?.candidates.into_iter().map(|costed| SignalRow {
        job: job.id.name.clone(),
        job_run: job.id.run,
        cause: costed.candidate.fault.cause().as_str(),
        against: if costed.candidate.is_against_peers { "peers" } else { "other steps" },
        ranks: job.rank_numbers(&costed.candidate.ranks),
        steps: job.step_numbers(&costed.candidate.steps),
        ratio: costed.candidate.ratio,
        excess_ns: whole(costed.candidate.excess),
        cost: costed.cost,
        cost_when_last: costed.cost_when_last,
        is_finding: costed.is_finding,
        active_cost: costed.active_cost,
        direct_cost: costed.direct_cost,
        replayed_cost: costed.replayed_cost,
        is_suspect: costed.is_suspect,
    }))
}

table! {
    struct FindingRow {
        job: String,
        cause: &'static str,
        ranks: Vec<i64>,
        hosts: Vec<String>,
        devices: Vec<i64>,
        first_step: Option<i64>,
        last_step: Option<i64>,
        steps: Vec<i64>,
        pattern: &'static str,
        rate_ms_per_step: Option<f64>,
        names: Vec<String>,
        ratio: f64,
        cost: f64,
        summary: String,
        evidence: Vec<String>,
        ruled_out: Vec<String>,
        sql: String,
        advice: String,
        active_cost: f64,
        job_run: i64,
    }
}

impl From<Finding> for FindingRow {
    fn from(finding: Finding) -> Self {
        let Finding { job, ranks, hosts, devices, first_step, last_step, steps, names, ratio, cost, .. } = finding;
        let Finding { cause, pattern, summary, evidence, ruled_out, sql, advice, active_cost, .. } = finding;
        let (cause, pattern) = (cause.as_str(), pattern.as_str());
        Self {
            job,
            job_run: finding.job_run,
            cause,
            ranks,
            hosts,
            devices,
            first_step,
            last_step,
            steps,
            pattern,
            rate_ms_per_step: finding.rate_ms_per_step,
            names,
            ratio,
            cost,
            summary,
            evidence,
            ruled_out,
            sql,
            advice,
            active_cost,
        }
    }
}

table! {
    struct SuspectRow {
        job: String,
        cause: &'static str,
        ranks: Vec<i64>,
        summary: String,
        job_run: i64,
    }
}

impl From<Suspect> for SuspectRow {
    fn from(Suspect { job, job_run, cause, ranks, summary }: Suspect) -> Self {
        Self { job, job_run, cause: cause.as_str(), ranks, summary }
    }
}

table! {
    struct NoteRow {
        job: String,
        kind: String,
        steps: Vec<i64>,
        text: String,
        job_run: i64,
    }
}

impl From<Note> for NoteRow {
    fn from(Note { job, job_run, kind, steps, text }: Note) -> Self {
        Self { job, job_run, kind, steps, text }
    }
}

table! {
    struct JobRow {
        job: String,
        verdict: &'static str,
        ranks: i64,
        world_size: Option<i64>,
        steps: i64,
        step_ms: Option<f64>,
        slowdown: Option<f64>,
        trust: Vec<String>,
        job_run: i64,
    }
}

impl From<JobSummary> for JobRow {
    fn from(
        JobSummary { job, job_run, verdict, ranks, world_size, steps, step_ms, slowdown, trust, .. }: JobSummary,
    ) -> Self {
        Self {
            job,
            job_run,
            verdict: verdict.as_str(),
            ranks: ranks as i64,
            world_size,
            steps: steps as i64,
            step_ms,
            slowdown,
            trust,
        }
    }
}

table! {
    struct ReportRow {
        job: String,
        /// The job's whole report, as JSON.
        report: String,
        job_run: i64,
    }
}
