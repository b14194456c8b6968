//! What only a job's log can say, and what it cannot: the time of day, the run before, and the rank.

use chrono::{DateTime, SubsecRound};

use super::finding::Subject;
use super::words::{duration, listed, numbered};
use crate::job::{Job, Run, batch_growth};
use crate::names::Name;
use crate::report::Pattern;
use crate::stats;

const MAX_HOSTS: usize = 8;
const MAX_RANGES: usize = 8;
/// The year 2000. An earlier time does not count from the epoch.
const EARLIEST_DATE_NS: i64 = 946_684_800_000_000_000;

impl Job<'_> {
    /// What to record, where only the whole job's times are known.
    pub(super) fn how_to_name_the_rank(&self) -> String {
        format!("To see each rank on its own, {}.", self.framework().how_to_record_ranks)
    }

    /// As in `step 7`, or `steps 41-50` where the line of step 50 gives the mean of ten.
    pub(super) fn step_ranges(&self, steps: &[usize]) -> String {
        if steps.iter().all(|&step| self.mean_of(step) == 1) {
            return numbered("step", &self.step_numbers(steps));
        }
        let runs = Vec::from_iter(steps.chunk_by(|&a, &b| self.steps[a].checked_add(1) == Some(self.first_number(b))));
        let range = |run: &&[usize]| match (self.first_number(run[0]), self.steps[run[run.len() - 1]]) {
            (first, last) if first == last => last.to_string(),
            (first, last) => format!("{first}-{last}"),
        };
        let more = (runs.len() > MAX_RANGES).then(|| format!("{} more such ranges", runs.len() - MAX_RANGES));
        format!("steps {}", listed(runs.iter().take(MAX_RANGES).map(range).chain(more)))
    }

    /// The steps at which the batch size changes, also from that of the run before, and a note on them.
    pub(super) fn batch_changes(&self) -> Option<(Vec<i64>, String)> {
        let earlier = self.earlier.as_ref().and_then(|run| run.batch_size);
        let own = (0..self.steps.len()).filter_map(|step| Some((self.steps[step], self.batch_size(step)?)));
        let mut sizes: Vec<(i64, i64)> = earlier.map(|size| (0, size)).into_iter().chain(own).collect();
        sizes.dedup_by_key(|(_, size)| *size);
        let [(_, from), .., (_, to)] = sizes[..] else { return None };
        let steps: Vec<i64> = sizes[1..].iter().map(|(step, _)| *step).collect();
        let at = numbered("step", &steps);
        let text =
            format!("the global batch size goes from {from} to {to}, at {at}; the time that this explains is no fault");
        Some((steps, text))
    }

    fn listed_hosts(&self, hosts: &[Name]) -> String {
        let more = (hosts.len() > MAX_HOSTS).then(|| format!("{} more", hosts.len() - MAX_HOSTS));
        listed(hosts.iter().take(MAX_HOSTS).map(|host| self.names.text(*host).to_string()).chain(more))
    }
}

impl Subject<'_> {
    fn earlier_run(&self) -> Option<&Run> {
        self.job.earlier.as_ref().filter(|_| self.candidate.is_against_earlier_run)
    }

    /// By how much a log's means understate a stall. A lasting fault is told for one step, so it needs no such factor.
    pub(super) fn steps_in_a_line(&self) -> f64 {
        let counts = self.candidate.steps.iter().map(|&step| self.job.mean_of(step));
        stats::mode(counts).filter(|_| self.candidate.pattern == Pattern::Intermittent).unwrap_or(1) as f64
    }

    pub(super) fn whole_loss(&self) -> Option<String> {
        let count = Some(self.steps_in_a_line()).filter(|count| *count > 1.0)?;
        let (during, before) = self.step_levels()?;
        let lost = duration((during - before) * count);
        Some(format!("those are means of {count} steps, which together lost {lost}, perhaps all in one step"))
    }

    pub(super) fn time_of_day(&self) -> Option<String> {
        let is_news = self.candidate.pattern != Pattern::Persistent || self.candidate.is_against_earlier_run;
        let moment = self.job.ranks_in_step(*self.candidate.steps.first()?).find_map(|cell| cell.moment)?;
        let began = DateTime::from_timestamp_nanos(moment).naive_utc();
        (is_news && moment >= EARLIEST_DATE_NS)
            .then(|| format!("it began at {}, by the job's own clock", began.trunc_subsecs(0)))
    }

    pub(super) fn resumption(&self) -> Option<String> {
        let run = self.earlier_run()?;
        let (before, (last, _)) = (stats::median(run.last_times()), run.steps.last()?);
        let (after, before) = (duration(before + self.candidate.excess), duration(before));
        let has_grown = batch_growth(run.batch_size, self.job.batch_size(*self.candidate.steps.last()?)) > 1.0;
        let scaled = if has_grown { " when scaled to the earlier batch size" } else { "" };
        Some(format!("a step takes {after}{scaled}, and took {before} in {}, which ended at step {last}", run.job))
    }

    /// The machines that the run before did not have, if both name theirs.
    pub(super) fn new_hosts(&self) -> Option<Vec<Name>> {
        let run = self.earlier_run().filter(|run| !run.hosts.is_empty() && !self.job.hosts.is_empty())?;
        Some(without(&self.job.hosts, &run.hosts))
    }

    pub(super) fn host_changes(&self) -> Option<String> {
        let (new, gone) = (self.new_hosts()?, without(&self.earlier_run()?.hosts, &self.job.hosts));
        let changes = [("new", &new), ("no longer used", &gone)].into_iter().filter(|(_, hosts)| !hosts.is_empty());
        let changes: Vec<String> =
            changes.map(|(how, hosts)| format!("{how}: {}", self.job.listed_hosts(hosts))).collect();
        Some(match changes.is_empty() {
            true => "both runs have the same hosts".into(),
            false => format!("the hosts changed; {}", changes.join("; ")),
        })
    }

    pub(super) fn resumption_advice(&self) -> Option<String> {
        self.earlier_run()?;
        let first = match self.new_hosts().filter(|hosts| !hosts.is_empty()) {
            Some(hosts) => format!("Test {} first, which the earlier run did not have.", self.job.listed_hosts(&hosts)),
            None => "Look for what changed at the restart: hosts, software or settings.".into(),
        };
        Some(format!("{first} {} Do not drain a node on this evidence alone.", self.job.how_to_name_the_rank()))
    }

    pub(super) fn resumption_query(&self) -> Option<String> {
        let jobs = [&self.earlier_run()?.job, &self.job.id].map(|job| format!("({})", job.condition())).join(" OR ");
        Some(format!(
            "SELECT job, job_run, min(step) AS first_step, max(step) AS last_step, round(median(step_ns) / 1e6, 3) AS step_ms \
             FROM step_profiles WHERE {jobs} GROUP BY job, job_run ORDER BY first_step"
        ))
    }
}

fn without(hosts: &[Name], others: &[Name]) -> Vec<Name> {
    let others: foldhash::HashSet<&Name> = others.iter().collect();
    hosts.iter().filter(|host| !others.contains(host)).copied().collect()
}
