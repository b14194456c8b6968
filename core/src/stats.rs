use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::lock;

/// Past this many, a node's notices are summed without their file, so that the table stays bounded.
pub(crate) const MAX_NOTICES: usize = 10_000;

/// What happened to the records that a [`Notice`] counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum NoticeKind {
    /// Left out on purpose, with nothing lost. It raises no warning.
    Skipped,
    /// Damaged, and repaired.
    Repaired,
    /// Lost.
    Dropped,
    /// Lost, because it came after its window had closed.
    Late,
    /// A member of a live stream stopped sending.
    Silent,
    /// Kept, but guessed or likely to be wrong.
    Doubtful,
}

impl NoticeKind {
    /// The `metric` in the `stats` table.
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// Something that a node left out or repaired.
///
/// ```
/// use lagline_core::{Notice, NoticeKind};
///
/// let notice = Notice::new(NoticeKind::Dropped, "an event with a negative duration").in_file("a.json").at("byte 70");
/// assert_eq!(notice.to_string(), "a.json, byte 70: dropped: an event with a negative duration");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Notice {
    /// What happened.
    pub kind: NoticeKind,
    /// Why. Notices with the same reason and file are summed.
    pub reason: String,
    /// The file.
    pub file: Option<String>,
    /// Where in the file it first happened.
    pub place: Option<String>,
    /// How many times.
    pub count: u64,
}

impl Notice {
    /// One occurrence.
    pub fn new(kind: NoticeKind, reason: impl Into<String>) -> Self {
        Self { kind, reason: reason.into(), file: None, place: None, count: 1 }
    }

    /// Names the file.
    #[must_use]
    pub fn in_file(mut self, path: impl AsRef<Path>) -> Self {
        self.file = Some(path.as_ref().display().to_string());
        self
    }

    /// Names the place, such as `line 12`.
    #[must_use]
    pub fn at(mut self, place: impl Display) -> Self {
        self.place = Some(place.to_string());
        self
    }

    /// Counts it `count` times. With 0 it is neither counted nor warned of.
    #[must_use]
    pub fn times(mut self, count: u64) -> Self {
        self.count = count;
        self
    }
}

impl Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, &self.place) {
            (Some(file), Some(place)) => write!(f, "{file}, {place}: ")?,
            (Some(one), None) | (None, Some(one)) => write!(f, "{one}: ")?,
            (None, None) => {}
        }
        write!(f, "{}: {}", self.kind.as_str(), self.reason)?;
        if self.count > 1 {
            write!(f, " ({} times)", self.count)?;
        }
        Ok(())
    }
}

/// Rows and bytes that passed one side of a node.
#[derive(Debug, Default)]
pub(crate) struct Traffic {
    rows: AtomicU64,
    bytes: AtomicU64,
}

impl Traffic {
    pub(crate) fn add(&self, rows: usize, bytes: usize) {
        self.rows.fetch_add(rows as u64, Relaxed);
        self.bytes.fetch_add(bytes as u64, Relaxed);
    }
}

type NoticeKey = (NoticeKind, String, Option<String>);

/// The counters of one node.
#[derive(Debug, Default)]
pub(crate) struct NodeStats {
    pub(crate) input: Traffic,
    pub(crate) output: Traffic,
    pub(crate) state_bytes: AtomicU64,
    busy_ns: AtomicU64,
    notices: Mutex<BTreeMap<NoticeKey, Notice>>,
}

impl NodeStats {
    pub(crate) fn add_busy(&self, time: Duration) {
        self.busy_ns.fetch_add(time.as_nanos() as u64, Relaxed);
    }

    /// Returns whether it is the first of its kind, reason and file.
    pub(crate) fn record(&self, notice: &Notice) -> bool {
        if notice.count == 0 {
            return false;
        }
        let mut notices = lock(&self.notices);
        let mut key = (notice.kind, notice.reason.clone(), notice.file.clone());
        if notices.len() >= MAX_NOTICES && !notices.contains_key(&key) {
            key = (notice.kind, "further reasons and files, too many to list".into(), None);
        }
        let (reason, file) = (key.1.clone(), key.2.clone());
        let sum = notices.entry(key).or_insert_with(|| Notice { count: 0, reason, file, ..notice.clone() });
        sum.count += notice.count;
        sum.count == notice.count
    }

    pub(crate) fn counters(&self) -> [(&'static str, u64); 6] {
        [
            ("rows_in", &self.input.rows),
            ("rows_out", &self.output.rows),
            ("bytes_in", &self.input.bytes),
            ("bytes_out", &self.output.bytes),
            ("busy_ns", &self.busy_ns),
            ("state_bytes", &self.state_bytes),
        ]
        .map(|(name, counter)| (name, counter.load(Relaxed)))
    }

    pub(crate) fn notices(&self) -> Vec<Notice> {
        lock(&self.notices).values().cloned().collect()
    }
}
