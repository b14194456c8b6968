//! A row of any of the tables, as a few 64-bit words.

/// In place of a number that is not recorded.
const ABSENT: i64 = i64::MIN;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Activity {
    Kernel,
    /// One replay of a CUDA graph whose kernels were not traced.
    Graph,
    Copy,
    Fill,
    /// A call of the runtime or the driver.
    Call,
    /// An NVTX range.
    Range,
}

impl Activity {
    pub(super) const ALL: [Self; 6] = [Self::Kernel, Self::Graph, Self::Copy, Self::Fill, Self::Call, Self::Range];

    pub(super) fn is_on_device(self) -> bool {
        !matches!(self, Self::Call | Self::Range)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Record {
    pub(super) activity: Activity,
    /// For [`Names::get`](super::names::Names::get).
    pub(super) name: u32,
    pub(super) pid: i64,
    /// Counted from the start of the session.
    pub(super) start: i64,
    pub(super) end: i64,
    pub(super) device: Option<i64>,
    /// The stream, or the thread.
    pub(super) stream: Option<i64>,
    pub(super) correlation: Option<i64>,
    pub(super) bytes: Option<i64>,
}

impl Record {
    pub(super) fn write(&self, words: &mut Vec<i64>) {
        words.extend([self.pid << 35 | i64::from(self.name) << 3 | self.activity as i64, self.start, self.end]);
        words.extend([self.device, self.stream, self.correlation, self.bytes].map(|value| value.unwrap_or(ABSENT)));
    }
}

/// The records that were written to `words`.
pub(super) fn read(words: &[i64]) -> impl Iterator<Item = Record> {
    words.as_chunks::<7>().0.iter().map(|&[tag, start, end, device, stream, correlation, bytes]| {
        let [device, stream, correlation, bytes] =
            [device, stream, correlation, bytes].map(|value| (value != ABSENT).then_some(value));
        let (activity, name, pid) = (Activity::ALL[(tag & 7) as usize], (tag >> 3) as u32, tag >> 35);
        Record { activity, name, pid, start, end, device, stream, correlation, bytes }
    })
}
