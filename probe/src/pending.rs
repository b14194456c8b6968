use lagline_wire::NONE;

/// The oldest of what a poller waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Pending {
    pub(crate) step: i64,
    pub(crate) time_ns: i64,
}

impl Pending {
    pub(crate) const NOTHING: Self = Self { step: i64::MAX, time_ns: i64::MAX };

    /// Also an event of this step, which is to begin no earlier than `time_ns`. Either may be [`NONE`].
    pub(crate) fn and(self, step: i64, time_ns: i64) -> Self {
        let least = |own: i64, other: i64| if other == NONE { own } else { own.min(other) };
        Self { step: least(self.step, step), time_ns: least(self.time_ns, time_ns) }
    }
}
