//! The functions of CUPTI that the probe calls.
//!
//! cudarc's bindings are for one release, and would load a second copy beside the job's.

use std::ffi::{CStr, c_char, c_void};
use std::ops::Range;
use std::ptr::{null, null_mut};

use super::find;

/// CUDA 12.0 to the last of 13. The records' first fields are the same in them all.
const VERSIONS: Range<u32> = 19..140_000;
const END_OF_BUFFER: u32 = 12;
const OTHER_SUBSCRIBER: u32 = 39;

type OnCall = unsafe extern "C" fn(*mut c_void, u32, u32, *const c_void);
type Lend = unsafe extern "C" fn(*mut *mut u8, *mut usize, *mut usize);
type TakeBack = unsafe extern "C" fn(*mut c_void, u32, *mut u8, usize, usize);

#[derive(Clone, Copy)]
pub(super) struct Subscriber(*mut c_void);

macro_rules! functions {
    ($($name:ident($($argument:ty),*);)*) => {
        #[expect(non_snake_case, reason = "they have CUPTI's names")]
        pub(super) struct Library {
            $($name: unsafe extern "C" fn($($argument),*) -> u32,)*
        }

        impl Library {
            fn resolve(handle: *mut c_void) -> Result<Self, &'static str> {
                // SAFETY: the handle is open for good, `cupti.h` declares each function so, and null becomes `None`.
                Ok(unsafe { Self { $($name: {
                    let symbol = libc::dlsym(handle, concat!(stringify!($name), "\0").as_ptr().cast());
                    std::mem::transmute::<*mut c_void, Option<unsafe extern "C" fn($($argument),*) -> u32>>(symbol)
                        .ok_or(stringify!($name))?
                },)* } })
            }
        }
    };
}

functions! {
    cuptiGetVersion(*mut u32);
    cuptiGetResultString(u32, *mut *const c_char);
    cuptiSubscribe(*mut *mut c_void, OnCall, *mut c_void);
    cuptiUnsubscribe(*mut c_void);
    cuptiGetCallbackName(u32, u32, *mut *const c_char);
    cuptiEnableCallback(u32, *mut c_void, u32, u32);
    cuptiActivityRegisterCallbacks(Lend, TakeBack);
    cuptiActivityEnable(u32);
    cuptiActivityFlushAll(u32);
    cuptiActivityGetNextRecord(*mut u8, usize, *mut *mut u8);
    cuptiActivityGetNumDroppedRecords(*mut c_void, u32, *mut usize);
}

macro_rules! call {
    ($library:ident.$name:ident($($argument:expr),*)) => {
        // SAFETY: each pointer is to a local, or is CUPTI's own.
        $library.check(stringify!($name), unsafe { ($library.$name)($($argument),*) })
    };
}

impl Library {
    pub(super) fn load() -> Result<Self, String> {
        let (handle, path) = find::open()?;
        let path = path.display();
        let library = Self::resolve(handle).map_err(|function| format!("{path} has no {function}"))?;
        let mut version = 0;
        call!(library.cuptiGetVersion(&raw mut version))?;
        if !VERSIONS.contains(&version) {
            return Err(format!("{path} has version {version}, and lagline knows only those of CUDA 12 and 13"));
        }
        Ok(library)
    }

    fn check(&self, function: &str, status: u32) -> Result<(), String> {
        match status {
            0 => Ok(()),
            OTHER_SUBSCRIBER => Err("another profiler or a debugger is using CUPTI".into()),
            _ => {
                // SAFETY: it gives a constant.
                let name = unsafe { text(|out| (self.cuptiGetResultString)(status, out)) };
                Err(format!("{function} failed with status {status} ({})", name.unwrap_or("unknown")))
            }
        }
    }

    pub(super) fn subscribe(&self, on_call: OnCall) -> Result<Subscriber, String> {
        let mut subscriber = null_mut();
        call!(self.cuptiSubscribe(&raw mut subscriber, on_call, null_mut())).map(|()| Subscriber(subscriber))
    }

    pub(super) fn unsubscribe(&self, subscriber: Subscriber) {
        let _ = call!(self.cuptiUnsubscribe(subscriber.0));
    }

    /// The function of the driver or the runtime that has this number.
    pub(super) fn function_name(&self, domain: u32, function: u32) -> Option<&'static str> {
        // SAFETY: it gives a constant.
        unsafe { text(|out| (self.cuptiGetCallbackName)(domain, function, out)) }
    }

    pub(super) fn watch(&self, subscriber: Subscriber, domain: u32, function: u32) -> Result<(), String> {
        call!(self.cuptiEnableCallback(1, subscriber.0, domain, function))
    }

    pub(super) fn register_buffers(&self, lend: Lend, take_back: TakeBack) -> Result<(), String> {
        call!(self.cuptiActivityRegisterCallbacks(lend, take_back))
    }

    pub(super) fn enable(&self, kind: u32) -> Result<(), String> {
        call!(self.cuptiActivityEnable(kind))
    }

    /// Asks for the buffers whose records have all finished, or for all. It may block, but not on the device.
    pub(super) fn flush(&self, is_forced: bool) {
        // A failure shows as silence.
        let _ = call!(self.cuptiActivityFlushAll(is_forced.into()));
    }

    /// How many records CUPTI has dropped since the last call.
    pub(super) fn take_dropped(&self) -> u64 {
        let mut count = 0;
        call!(self.cuptiActivityGetNumDroppedRecords(null_mut(), 0, &raw mut count)).map_or(0, |()| count as u64)
    }

    /// Visits each record, as the rest of the buffer from its start. Returns whether it reached the end.
    pub(super) fn walk(&self, buffer: &mut [u8], mut visit: impl FnMut(&[u8])) -> bool {
        let (start, length, mut record) = (buffer.as_mut_ptr(), buffer.len(), null_mut());
        loop {
            // SAFETY: the buffer is whole, and `record` is null or what the last call gave.
            let status = unsafe { (self.cuptiActivityGetNextRecord)(start, length, &raw mut record) };
            match buffer.get(record.addr().wrapping_sub(start.addr())..) {
                Some(rest) if status == 0 => visit(rest),
                _ => return status == END_OF_BUFFER,
            }
        }
    }
}

/// # Safety
/// If `get` returns 0, what it wrote is null or a C string that lives for ever.
unsafe fn text(get: impl FnOnce(*mut *const c_char) -> u32) -> Option<&'static str> {
    let mut text = null();
    // SAFETY: the caller's promise.
    (get(&raw mut text) == 0 && !text.is_null()).then(|| unsafe { CStr::from_ptr(text) })?.to_str().ok()
}
