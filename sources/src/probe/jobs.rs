//! Which job a process belongs to. Collectors on different machines have to come to the same name without talking.

use std::sync::Arc;

use chrono::{DateTime, NaiveDateTime};
use lagline_wire::{Hello, NONE};

/// How the moment that a job's ranks have agreed on ends its name.
const AGREED_MOMENT: &str = "%F-%H%M%S%.3f";
const AGREED_MOMENT_LENGTH: usize = "2026-12-25-203024.417".len();

impl super::Probe {
    /// Whether the probe made this job name unique, by ending it with the time at which the job began.
    pub fn is_name_of_one_run(name: &str) -> bool {
        let moment = name.len().checked_sub(AGREED_MOMENT_LENGTH).and_then(|start| name.get(start..));
        moment.is_some_and(|moment| NaiveDateTime::parse_from_str(moment, AGREED_MOMENT).is_ok())
    }
}

pub(super) struct JobNames {
    given: Option<String>,
    began_ns: i64,
    /// For each name and rank, the last process that had it, and how many had it before.
    holders: foldhash::HashMap<(String, i64), (u32, u32)>,
}

impl JobNames {
    pub(super) fn new(given: Option<String>, began_ns: i64) -> Self {
        Self { given, began_ns, holders: Default::default() }
    }

    /// Whether another machine's collector would come to the same name.
    pub(super) fn is_shared(&self, hello: &Hello<'_>) -> bool {
        self.given.is_some() || !hello.label.is_empty() || hello.began_ns != NONE
    }

    /// Call it only for a process that has events: launchers and loader workers have their ranks' variables too.
    pub(super) fn of(&mut self, hello: &Hello<'_>) -> Arc<str> {
        let label = self.given.as_deref().or(Some(hello.label).filter(|label| !label.is_empty()));
        let dated = |label: &str, ns, form| format!("{label}-{}", DateTime::from_timestamp_nanos(ns).format(form));
        let (name, restarts) = match (label, hello.began_ns) {
            (None, NONE) => (dated("run", self.began_ns, "%F-%H%M%S"), hello.restarts),
            (Some(label), NONE) => (label.into(), hello.restarts),
            // The jobs of a sweep can begin in the same second.
            (label, began) => (dated(label.map_or("run", without_slurm_step), began, AGREED_MOMENT), 0),
        };
        let (pid, earlier) = self.holders.entry((name.clone(), hello.rank)).or_insert((hello.pid, restarts));
        if *pid != hello.pid {
            (*pid, *earlier) = (hello.pid, restarts.max(earlier.saturating_add(1)));
        }
        if *earlier == 0 { name.into() } else { format!("{name}-{}", u64::from(*earlier) + 1).into() }
    }
}

/// With an `srun` for each node, the nodes of one job are in different steps.
fn without_slurm_step(label: &str) -> &str {
    label.split_once('.').filter(|_| label.starts_with("slurm-")).map_or(label, |(job, _)| job)
}
