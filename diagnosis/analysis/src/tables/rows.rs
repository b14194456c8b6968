//! The rows of each table.

use arrow::array::RecordBatch;
use itertools::Itertools;
use lagline_core::Result;

use crate::assessment::Costed;
use crate::job::{Basis, Job, Match, Op, Rank, RankStep};
use crate::report::{Ending, Finding, JobSummary, Note, Suspect};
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
    struct RankRow(job: &Job, name: &Text, rank: &Rank, steps: i64) {
        job: Option<Text> = Some(name.clone()),
        rank: Option<i64> = rank.number,
        host: Option<Text> = job.names.shared(rank.host),
        device: Option<i64> = rank.device,
        stage: Option<i64> = rank.stage,
        depth: &'static str = rank.depth.as_str(),
        steps: i64 = steps,
        clock_offset_ns: i64 = whole(rank.clock_offset),
        job_run: i64 = job.id.run,
    }
}

table! {
    struct CollectiveRow(job: &Job, name: &Text, op: &Op, matched: Option<&Match>, late: Option<usize>) {
        job: Option<Text> = Some(name.clone()),
        rank: Option<i64> = job.ranks[op.rank].number,
        step: i64 = job.steps[op.step],
        kind: &'static str = if op.is_p2p { "p2p" } else { "collective" },
        name: Option<Text> = job.names.shared(Some(op.name)),
        comm: Option<Text> = job.names.shared(op.comm),
        seq: Option<i64> = op.seq,
        bytes: Option<i64> = op.bytes,
        match_id: Option<i64> = op.matched.map(|index| index as i64),
        matched_by: Option<&'static str> =
            matched.map(|it| if it.basis == Basis::Recorded { "group" } else { "end time" }),
        members: Option<i64> = matched.map(|it| it.ops.len() as i64),
        late_rank: Option<i64> = late.and_then(|rank| job.ranks[rank].number),
        duration_ns: i64 = whole(op.duration),
        wait_ns: Option<i64> = matched.map(|it| whole(op.duration - it.transfer)),
        transfer_ns: Option<i64> = job.whole_match(op).map(|it| whole(it.transfer)),
        exposed_ns: i64 = whole(op.exposed),
        job_run: i64 = job.id.run,
    }
}

pub(super) fn collectives(job: &Job) -> impl Iterator<Item = CollectiveRow> {
    let name = Text::from(job.id.name.as_str());
    let last_arrivals: Vec<usize> = job.matches.iter().map(|matched| job.last_arrival(matched)).collect();
    job.ops.iter().map(move |op| {
        let matched = op.matched.map(|index| &job.matches[index]);
        CollectiveRow::new(job, &name, op, matched, op.matched.map(|index| last_arrivals[index]))
    })
}

table! {
    struct ProfileRow(job: &Job, name: &Text, rank: &Rank, step: i64, own: &RankStep) {
        job: Option<Text> = Some(name.clone()),
        rank: Option<i64> = rank.number,
        host: Option<Text> = job.names.shared(rank.host),
        stage: Option<i64> = rank.stage,
        step: i64 = step,
        step_ns: i64 = whole(own.length),
        busy_ns: i64 = whole(own.busy),
        idle_ns: i64 = whole(own.idle),
        wait_ns: i64 = whole(own.wait()),
        transfer_ns: i64 = whole(own.transfer),
        unknown_ns: i64 = whole(own.unknown),
        job_run: i64 = job.id.run,
    }
}

pub(super) fn profiles(job: &Job) -> impl Iterator<Item = ProfileRow> {
    let name = Text::from(job.id.name.as_str());
    let cells = job.ranks.iter().cartesian_product(0..job.steps.len());
    cells.filter_map(move |(rank, step)| {
        Some(ProfileRow::new(job, &name, rank, job.steps[step], rank.steps[step].as_ref()?))
    })
}

table! {
    struct SignalRow(job: &Job, costed: Costed) {
        job: String = job.id.name.clone(),
        cause: &'static str = costed.candidate.fault.cause().as_str(),
        against: &'static str = if costed.candidate.is_against_peers { "peers" } else { "other steps" },
        ranks: Vec<i64> = job.rank_numbers(&costed.candidate.ranks),
        steps: Vec<i64> = job.step_numbers(&costed.candidate.steps),
        ratio: f64 = costed.candidate.ratio,
        excess_ns: i64 = whole(costed.candidate.excess),
        cost: f64 = costed.cost,
        cost_when_last: f64 = costed.cost_when_last,
        is_finding: bool = costed.is_finding,
        active_cost: f64 = costed.active_cost,
        direct_cost: f64 = costed.direct_cost,
        replayed_cost: Option<f64> = costed.replayed_cost,
        is_suspect: bool = costed.is_suspect,
        job_run: i64 = job.id.run,
    }
}

table! {
    struct FindingRow(finding: Finding) {
        job: String = finding.job,
        cause: &'static str = finding.cause.as_str(),
        ranks: Vec<i64> = finding.ranks,
        hosts: Vec<String> = finding.hosts,
        devices: Vec<i64> = finding.devices,
        first_step: Option<i64> = finding.first_step,
        last_step: Option<i64> = finding.last_step,
        steps: Vec<i64> = finding.steps,
        pattern: &'static str = finding.pattern.as_str(),
        rate_ms_per_step: Option<f64> = finding.rate_ms_per_step,
        names: Vec<String> = finding.names,
        ratio: f64 = finding.ratio,
        cost: f64 = finding.cost,
        summary: String = finding.summary,
        evidence: Vec<String> = finding.evidence,
        ruled_out: Vec<String> = finding.ruled_out,
        sql: String = finding.sql,
        advice: String = finding.advice,
        active_cost: f64 = finding.active_cost,
        job_run: i64 = finding.job_run,
        reason: Option<Text> = finding.reason.map(Text::from),
    }
}

table! {
    struct SuspectRow(suspect: Suspect) {
        job: String = suspect.job,
        cause: &'static str = suspect.cause.as_str(),
        ranks: Vec<i64> = suspect.ranks,
        summary: String = suspect.summary,
        job_run: i64 = suspect.job_run,
    }
}

table! {
    struct NoteRow(note: Note) {
        job: String = note.job,
        kind: String = note.kind,
        steps: Vec<i64> = note.steps,
        text: String = note.text,
        job_run: i64 = note.job_run,
    }
}

table! {
    struct JobRow(summary: JobSummary) {
        job: String = summary.job,
        verdict: &'static str = summary.verdict.as_str(),
        ranks: i64 = summary.ranks as i64,
        world_size: Option<i64> = summary.world_size,
        steps: i64 = summary.steps as i64,
        step_ms: Option<f64> = summary.step_ms,
        slowdown: Option<f64> = summary.slowdown,
        trust: Vec<String> = summary.trust,
        job_run: i64 = summary.job_run,
        ending: Option<&'static str> = summary.ending.map(Ending::as_str),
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
