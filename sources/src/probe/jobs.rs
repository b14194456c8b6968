//! Which job a process belongs to. Collectors on different machines have to come to the same name without talking.

use std::sync::Arc;

use chrono::DateTime;
use lagline_wire::{Hello, NONE};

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

    /// Call it only for a process that has events: launchers and loader workers have their ranks' variables too.
    pub(super) fn of(&mut self, hello: &Hello<'_>) -> Arc<str> {
        let dated = |label: &str, ns| format!("{label}-{}", DateTime::from_timestamp_nanos(ns).format("%F-%H%M%S"));
        let (name, restarts) = match (&self.given, hello.label, hello.began_ns) {
            (Some(given), ..) => (given.clone(), hello.restarts),
            (None, "", NONE) => (dated("run", self.began_ns), hello.restarts),
            (None, label, NONE) => (label.into(), hello.restarts),
            (None, "", began) => (dated("run", began), 0),
            (None, label, began) => (dated(label, began), 0),
        };
        let (pid, earlier) = self.holders.entry((name.clone(), hello.rank)).or_insert((hello.pid, restarts));
        if *pid != hello.pid {
            (*pid, *earlier) = (hello.pid, restarts.max(earlier.saturating_add(1)));
        }
        if *earlier == 0 { name.into() } else { format!("{name}-{}", u64::from(*earlier) + 1).into() }
    }
}
