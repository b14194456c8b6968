//! Reads CUPTI's records. Later releases append fields, so only the first ones are read, by their offsets.

use std::ffi::{CStr, c_char};

use lagline_wire::{Clock, Kind, NONE, Record};

use super::kernels::KernelNames;
use crate::process::Probe;

pub(super) const MEMCPY: u32 = 1;
pub(super) const MEMSET: u32 = 2;
/// `CONCURRENT_KERNEL`. The kind that is called `KERNEL` would make the job's kernels run one at a time.
pub(super) const KERNEL: u32 = 10;

/// By `CUpti_ActivityMemcpyKind`, as PyTorch's profiler begins them.
const COPIES: [&CStr; 11] = [
    c"Memcpy",
    c"Memcpy HtoD",
    c"Memcpy DtoH",
    c"Memcpy HtoA",
    c"Memcpy AtoH",
    c"Memcpy AtoA",
    c"Memcpy AtoD",
    c"Memcpy DtoA",
    c"Memcpy DtoD",
    c"Memcpy HtoH",
    c"Memcpy PtoP",
];

/// Work that the device has done. Its record still lacks the step and the launch.
pub(super) struct Activity {
    /// The number of the call that launched it.
    pub(super) correlation: u32,
    /// It has no start if CUPTI lost its times.
    pub(super) record: Record,
    /// Whether NCCL tells its profiler plugin of the same work.
    pub(super) is_known_to_nccl: bool,
}

impl Activity {
    /// `None` for a kind that the probe did not ask for.
    ///
    /// # Safety
    /// `bytes` begins with a record that CUPTI is delivering now.
    pub(super) unsafe fn read(bytes: &[u8], names: &mut KernelNames, probe: &Probe) -> Option<Self> {
        let narrow = |offset| Some(u32::from_ne_bytes(*bytes.get(offset..)?.first_chunk()?));
        let wide = |offset| Some(i64::from_ne_bytes(*bytes.get(offset..)?.first_chunk()?));
        let kind = narrow(0)?;
        let name = match kind {
            KERNEL => match wide(104)? as usize {
                0 => c"kernel",
                // SAFETY: a kernel's record points to its name.
                address => unsafe { CStr::from_ptr(std::ptr::with_exposed_provenance::<c_char>(address)) },
            },
            MEMCPY => COPIES.get(usize::from(*bytes.get(4)?)).copied().unwrap_or(COPIES[0]),
            MEMSET => c"Memset",
            _ => return None,
        };
        let name = names.look_up(name, probe);
        let (kind, size, [device, stream, correlation]) = match kind {
            KERNEL => (name.kind, NONE, [40, 48, 92].map(narrow)),
            _ => (Kind::Memory, wide(8)?, [32, 40, 44].map(narrow)),
        };
        let (start, end) = (wide(16)?, wide(24)?);
        let (start_ns, duration_ns) = if 0 < start && start <= end { (start, end - start) } else { (NONE, NONE) };
        let record = Record {
            clock: Clock::Device,
            device: device?.cast_signed(),
            stream: stream?.cast_signed(),
            start_ns,
            duration_ns,
            bytes: size,
            ..Record::new(kind, name.number)
        };
        Some(Self { correlation: correlation?, record, is_known_to_nccl: name.is_known_to_nccl })
    }
}
