//! Which kernels, calls and spans are communication, by their names.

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

/// Stands for the calls that were issued together.
pub(super) const COALESCED: &str = "coalesced";
/// In the name of another producer's span, these tell what it does in its group.
const P2P_WORDS: [&str; 4] = ["send", "recv", "exchange", "p2p"];
const COLLECTIVE_WORDS: [&str; 7] = ["reduce", "gather", "scatter", "broadcast", "barrier", "toall", "sync"];

/// A host span by which PyTorch issues communication. The most informative comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Call {
    /// `record_param_comms`, whose arguments describe the operation from PyTorch 2.2 on.
    Parameters,
    /// Such as `nccl:all_to_all`, also with RCCL.
    Annotation,
    /// Such as `c10d::alltoall_base_`.
    Operator,
}

impl Call {
    #[inline(always)]
    pub(super) fn of(name: &[u8]) -> Option<Self> {
        match name {
            b"record_param_comms" => Some(Self::Parameters),
            [b'n', b'c', b'c', b'l', b':', ..] => Some(Self::Annotation),
            [b'c', b'1', b'0', b'd', b':', b':', ..] => Some(Self::Operator),
            _ => None,
        }
    }
}

/// The `send` of `nccl:send 0->1`, `gloo:send` or `c10d::send`.
pub(super) fn operation_in(name: &str) -> Option<&str> {
    let operation = ["nccl:", "gloo:", "c10d::"].iter().find_map(|prefix| name.strip_prefix(prefix))?;
    Some(operation.split(' ').next()?.trim_matches('_')).filter(|operation| !operation.is_empty())
}

/// Whether a communication kernel can hold sends: its name says so, or names no collective.
pub(super) fn may_send(kernel: &str) -> bool {
    kind_of_span(kernel) != Some(Kind::Collective)
}

/// What a span of this name is, if it is communication.
pub(super) fn kind_of_span(name: &str) -> Option<Kind> {
    let name = name.to_ascii_lowercase().replace(['_', '-', ' '], "");
    let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
    if has(&P2P_WORDS) { Some(Kind::P2p) } else { has(&COLLECTIVE_WORDS).then_some(Kind::Collective) }
}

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
        "wait" | COALESCED | "" => None,
        _ if ["send", "recv", "isend", "irecv", "batch_isend"].iter().any(|p2p| name.starts_with(p2p)) => {
            Some(Kind::P2p)
        }
        _ => Some(Kind::Collective),
    }
}
