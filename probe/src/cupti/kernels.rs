//! What a kernel is called, and whether it communicates.

use std::collections::HashMap;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::LazyLock;

use lagline_wire::{Kind, NO_NAME};

use crate::process::Probe;

/// NCCL's kernels for symmetric memory are named otherwise, and its plugin is not told of them.
const KNOWN_TO_NCCL: [&str; 2] = ["ncclDevKernel", "ncclKernel"];
const OTHER_COMMUNICATION: [&str; 3] = ["ncclSym", "deep_ep::", "nvshmemi_"];

type Demangle = unsafe extern "C" fn(*const c_char, *mut c_char, *mut usize, *mut c_int) -> *mut c_char;

/// Only from a C++ library that the job has loaded: loading one might take the place of the job's own.
// SAFETY: it loads nothing, the C++ ABI declares the function so, and null becomes `None`.
static DEMANGLE: LazyLock<Option<Demangle>> = LazyLock::new(|| unsafe {
    // A null handle stands for the whole process.
    let library = libc::dlopen(c"libstdc++.so.6".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
    std::mem::transmute::<*mut c_void, Option<Demangle>>(libc::dlsym(library, c"__cxa_demangle".as_ptr()))
});

#[derive(Clone, Copy)]
pub(super) struct KernelName {
    pub(super) number: u32,
    pub(super) kind: Kind,
    pub(super) is_known_to_nccl: bool,
}

/// By the symbol's text: its address may serve another kernel once a module is unloaded.
#[derive(Default)]
pub(super) struct KernelNames(HashMap<CString, KernelName>);

impl KernelNames {
    pub(super) fn look_up(&mut self, symbol: &CStr, probe: &Probe) -> KernelName {
        if let Some(known) = self.0.get(symbol) {
            return *known;
        }
        let text = demangle(symbol).unwrap_or_else(|| symbol.to_string_lossy().into());
        let holds_any = |parts: &[&str]| parts.iter().any(|part| text.contains(part));
        let is_known_to_nccl = holds_any(&KNOWN_TO_NCCL);
        let kind = match is_known_to_nccl || holds_any(&OTHER_COMMUNICATION) {
            false => Kind::Kernel,
            true if text.contains("SendRecv") => Kind::P2p,
            true => Kind::Collective,
        };
        let name = KernelName { number: probe.name(&text), kind, is_known_to_nccl };
        // So the probe's limit on names bounds this table too.
        if name.number != NO_NAME {
            self.0.insert(symbol.into(), name);
        }
        name
    }
}

fn demangle(symbol: &CStr) -> Option<String> {
    // Any other name might be read as a type: `f` would become `float`.
    let demangle = DEMANGLE.filter(|_| symbol.to_bytes().starts_with(b"_Z"))?;
    // SAFETY: the result is null, or a C string from `malloc`.
    unsafe {
        let plain = demangle(symbol.as_ptr(), null_mut(), null_mut(), &mut 0);
        let text = (!plain.is_null()).then(|| CStr::from_ptr(plain).to_string_lossy().into_owned());
        libc::free(plain.cast());
        text
    }
}
