//! Times ranges of work on CUDA streams, without ever waiting for the device.
//!
//! A [`Timer`] puts an event on the stream at each end of a range. Its [`Reader`], on any other thread, later asks
//! which ranges have finished. The driver is loaded when it is first needed, so building takes no CUDA toolkit.
//!
//! ```
//! use lagline_cuda::{Error, Timer, cudarc::driver::CudaContext};
//!
//! fn time_forward() -> Result<(), Box<dyn std::error::Error>> {
//!     let (timer, mut reader) = Timer::new()?;
//!     let stream = CudaContext::new(0)?.default_stream();
//!     // SAFETY: the stream outlives both calls.
//!     if let Some(begun) = unsafe { timer.begin(stream.cu_stream()) }? {
//!         // Launch the kernels here.
//!         unsafe { timer.end(begun, stream.cu_stream(), "forward") }?;
//!     }
//!     while reader.waiting().next().is_some() {
//!         reader.poll(|name, span| println!("{name}: {span:?}"));
//!     }
//!     Ok(())
//! }
//!
//! if let Err(cause) = time_forward() {
//!     assert!(cause.is::<Error>(), "without a GPU, it says what is missing: {cause}");
//! }
//! ```
#![expect(unsafe_code, reason = "the driver has a C interface")]

mod anchor;
mod context;
mod driver;
mod error;
mod reader;
mod timer;

pub use cudarc;
pub use error::Error;
pub use reader::{Reader, Span};
pub use timer::{Begun, Timer};

/// The host's clock, on which spans are placed: nanoseconds since the Unix epoch.
///
/// It is the clock that CUPTI uses, and the one that machines keep in step.
#[inline]
pub fn now_ns() -> i64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_nanos() as i64)
}
