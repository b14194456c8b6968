//! What the options and the query ask of the reader.

use lagline_core::Scan;
use lagline_core::events::{Clock, Kind};

use super::comm::{Call, CommKernels};
use super::label::Category;
use crate::format::{Input, Task};

const PROFILER_STEP: &str = "ProfilerStep";
/// In a file under this size, skipping saves too little to be worth a missed warning.
const SMALL_BYTES: u64 = 4 << 20;
/// About how many times smaller compression makes a trace.
const COMPRESSION_RATIO: u64 = 16;

pub(super) struct Wanted {
    /// Whether some device work has to be joined to its launch.
    pub(super) launches: bool,
    /// Whether the arguments of every span are searched for a rank.
    pub(super) all_ranks: bool,
    /// Whether a wanted column comes from the arguments of any kernel or copy.
    pub(super) device_args: bool,
    /// Whether the times and processes of all spans matter, also of those that give no row.
    pub(super) whole_summary: bool,
    /// Whether the spans that give no row are checked for flaws too.
    pub(super) checks_all: bool,
    pub(super) has_step_marker: bool,
    host_rows: bool,
    device_rows: bool,
    step_marker: String,
    pub(super) comm_kernels: CommKernels,
}

impl Wanted {
    pub(super) fn new(task: &Task) -> Self {
        let (scan, options) = (&task.scan, &task.options);
        let reads = |columns: &[&str]| columns.iter().any(|column| scan.reads(column));
        let device_kinds = [Kind::Kernel, Kind::Memory, Kind::Collective, Kind::P2p, Kind::Phase];
        let device_rows = device_kinds.into_iter().any(|kind| admits(scan, kind, Some(Clock::Device)));
        let launches = device_rows && reads(&["launch_ns", "step"]);
        let details = reads(&["stage", "microbatch", "comm", "seq", "peer", "bytes", "attrs"]);
        // Communication takes its kind and its details from the call that launched it.
        let comm_rows = [Kind::Collective, Kind::P2p].into_iter().any(|kind| admits(scan, kind, Some(Clock::Device)));
        Self {
            launches: launches || (comm_rows && (details || scan.reads("kind"))),
            all_ranks: false,
            device_args: launches || details || reads(&["device", "stream"]),
            whole_summary: task.needs_jobs || scan.reads("host") || scan.reads("start_ns") || scan.reads("launch_ns"),
            checks_all: false,
            has_step_marker: options.step_marker.is_some(),
            host_rows: admits(scan, Kind::Host, Some(Clock::Host)),
            device_rows,
            step_marker: options.step_marker.clone().unwrap_or_else(|| PROFILER_STEP.into()),
            comm_kernels: CommKernels::new(options),
        }
    }

    /// The same, and all that it takes to give a small file the same warnings under any query.
    pub(super) fn of_file(input: &Input, task: &Task) -> Self {
        let decompressed = input.size().saturating_mul(if input.is_compressed() { COMPRESSION_RATIO } else { 1 });
        match Self::new(task) {
            wanted if decompressed >= SMALL_BYTES => wanted,
            wanted => Self { checks_all: true, device_args: true, device_rows: true, whole_summary: true, ..wanted },
        }
    }

    /// All events, whatever the query.
    pub(super) fn everything(task: &Task) -> Self {
        Self {
            launches: true,
            all_ranks: true,
            device_args: true,
            whole_summary: true,
            host_rows: true,
            device_rows: true,
            ..Self::new(task)
        }
    }

    /// Whether a span can give a wanted row, or tell something about one.
    #[inline(always)]
    pub(super) fn keeps(&self, category: Category, name: &[u8]) -> bool {
        match category {
            Category::Operator | Category::Launch if self.host_rows => true,
            Category::Launch if self.launches => true,
            Category::Operator | Category::Launch => {
                self.may_be_step(name) || Call::of(name).is_some() || name.starts_with(b"gloo:")
            }
            Category::Kernel | Category::Copy | Category::DeviceAnnotation => self.device_rows,
            Category::Annotation | Category::Other => true,
            Category::NoWork => false,
        }
    }

    /// Whether the rest of a span need not be read.
    #[inline(always)]
    pub(super) fn skips(&self, category: Category, name: &[u8]) -> bool {
        !self.whole_summary && !self.keeps(category, name)
    }

    #[inline(always)]
    fn may_be_step(&self, name: &[u8]) -> bool {
        // A name with escapes could spell the marker.
        if self.has_step_marker {
            name.starts_with(self.step_marker.as_bytes()) || name.contains(&b'\\')
        } else {
            name.starts_with(PROFILER_STEP.as_bytes())
        }
    }

    /// The N of a span named `MARKER#N`.
    pub(super) fn step_number(&self, name: &str) -> Option<i64> {
        name.strip_prefix(&self.step_marker)?.strip_prefix('#')?.parse().ok()
    }

    /// Whether a host span of this name is a step.
    pub(super) fn is_step(&self, name: &str) -> bool {
        self.step_number(name).is_some() || (self.has_step_marker && name == self.step_marker)
    }

    /// Whether a kernel of this name is communication.
    pub(super) fn is_comm(&self, name: &str) -> bool {
        self.comm_kernels.kind(name) != Kind::Kernel
    }
}

/// Whether rows of this kind and clock can be wanted.
pub(super) fn admits(scan: &Scan, kind: Kind, clock: Option<Clock>) -> bool {
    scan.admits("kind", kind.as_str()) && scan.admits("clock", clock.map(Clock::as_str))
}
