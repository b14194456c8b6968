//! A process group, as a dump describes it.

#[derive(Default)]
pub(super) struct Group<'a> {
    pub(super) description: Option<&'a str>,
    /// Global ranks, by position. Empty if they were not recorded.
    pub(super) ranks: Vec<i64>,
    pub(super) counters: Option<Counters>,
}

/// The last operation that was enqueued, and that the watchdog saw complete; -1 for none. Sends move them too.
#[derive(Clone, Copy)]
pub(super) struct Counters {
    pub(super) enqueued: i64,
    pub(super) completed: i64,
}
