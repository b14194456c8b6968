//! Why a range has no device time.

use std::fmt;

/// Why a range has no device time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// The driver's library was not found.
    NoDriver,
    /// The library is the toolkit's stub, which is only for linking.
    StubDriver,
    /// The driver is older than CUDA 12, and lacks the function of this name.
    OldDriver(&'static str),
    /// The driver sees no GPU.
    NoDevice,
    /// The process has not made a context yet, or has destroyed it.
    NoContext,
    /// A range ended in another context than it began in.
    OtherContext,
    /// The process has used more contexts than a timer keeps.
    TooManyContexts,
    /// Every event of the context's pool is in a range that has not been read.
    NoFreeEvent,
    /// The process is ending, and the driver has shut down.
    ShutDown,
    /// The driver's function of this name returned this status.
    Call(&'static str, u32),
}

impl Error {
    pub(crate) fn check(function: &'static str, status: u32) -> Result<(), Self> {
        Err(match status {
            0 => return Ok(()),
            3 | 201 | 709 if function != "cuInit" => Self::NoContext,
            4 => Self::ShutDown,
            34 => Self::StubDriver,
            100 => Self::NoDevice,
            _ => Self::Call(function, status),
        })
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoDriver => write!(out, "no NVIDIA driver: libcuda.so.1 was not found"),
            Self::StubDriver => write!(out, "libcuda is the toolkit's stub: take `stubs` off LD_LIBRARY_PATH"),
            Self::OldDriver(function) => write!(out, "the NVIDIA driver is older than CUDA 12: it has no {function}"),
            Self::NoDevice => write!(out, "the NVIDIA driver sees no GPU: check CUDA_VISIBLE_DEVICES"),
            Self::NoContext => write!(out, "the process has no CUDA context"),
            Self::OtherContext => write!(out, "a range ended in another CUDA context than it began in"),
            Self::TooManyContexts => write!(out, "the process has used too many CUDA contexts"),
            Self::NoFreeEvent => write!(out, "too many ranges are waiting for the GPU"),
            Self::ShutDown => write!(out, "the CUDA driver has shut down"),
            Self::Call(function, status) => write!(out, "{function} failed with CUDA status {status}"),
        }
    }
}

impl std::error::Error for Error {}
