//! The buffers that CUPTI writes its records to.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use lagline_cuda::now_ns;

use super::activity::Activity;
use super::kernels::KernelNames;
use super::library::Library;
use super::{LIBRARY, State};
use crate::boundary::guard;
use crate::lock::lock;
use crate::process::Probe;

/// About 300 kernels. While the host runs ahead of the device, a buffer comes back only when it is full.
const BUFFER_BYTES: usize = 64 << 10;
const MAX_UNREAD: usize = 1 << 17;

#[derive(Default)]
pub(super) struct Buffers {
    /// When each was lent, by its address. The job's threads take this lock, so it is held only for a moment.
    lent: Mutex<BTreeMap<usize, i64>>,
    names: Mutex<KernelNames>,
    unread: Mutex<Vec<Activity>>,
    dropped: AtomicU64,
}

impl Buffers {
    /// When CUPTI took the oldest buffer that it still has, of those that it took after `time_ns`.
    pub(super) fn oldest_after(&self, time_ns: i64) -> Option<i64> {
        lock(&self.lent).values().copied().filter(|lent| *lent > time_ns).min()
    }

    /// What has been delivered since the last call, and how many records were dropped.
    pub(super) fn take(&self) -> (Vec<Activity>, u64) {
        (std::mem::take(&mut lock(&self.unread)), self.dropped.swap(0, SeqCst))
    }

    pub(super) fn count_dropped(&self, library: &Library) {
        self.dropped.fetch_add(library.take_dropped(), SeqCst);
    }

    /// # Safety
    /// CUPTI is delivering these bytes now.
    unsafe fn read(&self, library: &Library, bytes: &mut [u8], probe: &Probe) {
        let (mut names, mut activities) = (lock(&self.names), Vec::new());
        // SAFETY: the caller's promise.
        let keep = |record: &[u8]| activities.extend(unsafe { Activity::read(record, &mut names, probe) });
        let is_whole = bytes.is_empty() || library.walk(bytes, keep);
        let mut unread = lock(&self.unread);
        if unread.len() < MAX_UNREAD {
            unread.append(&mut activities);
        }
        self.dropped.fetch_add(activities.len() as u64 + u64::from(!is_whole), SeqCst);
    }
}

/// It never declines, which could crash CUPTI.
pub(super) unsafe extern "C" fn lend(buffer: *mut *mut u8, size: *mut usize, max_records: *mut usize) {
    // SAFETY: CUPTI passes three places to write to. `calloc` aligns to more than the 8 bytes that records need.
    let new = unsafe {
        let new = libc::calloc(BUFFER_BYTES, 1).cast::<u8>();
        (*buffer, *size, *max_records) = (new, if new.is_null() { 0 } else { BUFFER_BYTES }, 0);
        new
    };
    if !new.is_null() {
        guard(None, |probe| lock(&State::of(probe).buffers.lent).insert(new.addr(), now_ns()));
    }
}

pub(super) unsafe extern "C" fn take_back(_: *mut c_void, _: u32, buffer: *mut u8, _: usize, filled: usize) {
    guard(None, |probe| {
        let (library, buffers) = (LIBRARY.get()?, &State::of(probe).buffers);
        // Another profiler's buffer is left alone.
        lock(&buffers.lent).get(&buffer.addr())?;
        // SAFETY: it is a buffer from `lend`, which CUPTI has done with.
        unsafe {
            buffers.read(library, std::slice::from_raw_parts_mut(buffer, filled.min(BUFFER_BYTES)), probe);
            buffers.count_dropped(library);
            // Removed only now, so that its records are always either in a lent buffer or in the list.
            lock(&buffers.lent).remove(&buffer.addr());
            libc::free(buffer.cast());
        }
        Some(())
    });
}
