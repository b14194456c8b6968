//! Which kernels are communication, by their names.

use lagline_core::events::Kind;

use crate::Files;

/// A kernel is communication if its name holds one of these, in any letter case. `comm_kernels` adds more.
const COMM_KERNELS: [&str; 8] = [
    "ncclkernel",
    "nccldevkernel",
    "ncclsym",
    "rccl_main_kernel",
    "rcclgenerickernel",
    "msccl",
    "deep_ep::",
    "nvshmemi_",
];
/// So is one whose name begins with one of these. Further in, they may only name a type.
const COMM_KERNEL_PREFIXES: [&str; 2] = ["nccl", "rccl"];

pub(crate) struct CommKernels(Vec<String>);

impl CommKernels {
    pub(crate) fn new(options: &Files) -> Self {
        let extra = options.comm_kernels.iter().map(|text| text.to_lowercase());
        Self(COMM_KERNELS.into_iter().map(String::from).chain(extra).collect())
    }

    /// What a kernel of this name is, unless more is known of the operation that it serves.
    pub(crate) fn kind(&self, name: &str) -> Kind {
        let lower = name.to_lowercase();
        let function = lower.strip_prefix("void ").unwrap_or(&lower);
        let is_comm = COMM_KERNEL_PREFIXES.iter().any(|prefix| function.starts_with(prefix))
            || self.0.iter().any(|text| lower.contains(text));
        match is_comm {
            false => Kind::Kernel,
            true if name.contains("SendRecv") => Kind::P2p,
            true => Kind::Collective,
        }
    }
}

/// By PyTorch's name for an operation; `None` for the names that stand for any.
pub(crate) fn kind_of_operation(name: &str) -> Option<Kind> {
    match name {
        "wait" | "coalesced" | "" => None,
        _ if ["send", "recv", "isend", "irecv", "batch_isend"].iter().any(|p2p| name.starts_with(p2p)) => {
            Some(Kind::P2p)
        }
        _ => Some(Kind::Collective),
    }
}
