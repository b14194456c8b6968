//! The callback on the job's threads, which notes each launch.

use std::ffi::{c_char, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crossbeam_queue::ArrayQueue;
use lagline_cuda::now_ns;

use super::State;
use super::launches::{Launch, Work};
use super::library::{Library, Subscriber};
use crate::boundary::guard;
use crate::losses::Loss;
use crate::process::Probe;

const DRIVER: u32 = 1;
const RUNTIME: u32 = 2;
/// CUDA 13.0 numbers about 800 functions of the driver.
const MAX_FUNCTIONS: u32 = 2048;
const QUEUED_LAUNCHES: usize = 1 << 16;
const ENTER: u32 = 0;

static TOO_FAST: Loss = Loss::new("kernels were launched faster than the probe could note them");

/// `CUpti_CallbackData`.
#[repr(C)]
struct Call {
    site: u32,
    _function_name: *const c_char,
    _parameters: *const c_void,
    /// Only on exit.
    status: *const u32,
    _symbol_name: *const c_char,
    _context: *mut c_void,
    _context_id: u32,
    _correlation_data: *mut u64,
    correlation: u32,
}

#[derive(Clone, Copy)]
enum Role {
    Launches(Work),
    BeginsCapture,
    EndsCapture,
}

impl Role {
    /// By name, since each release adds functions.
    fn of(function: &str) -> Option<Self> {
        let function = function.trim_start_matches('_');
        let action = function.strip_prefix("cuda").or(function.strip_prefix("cu"))?;
        let is = |prefix| action.starts_with(prefix);
        Some(match () {
            () if function.starts_with("cuStreamBeginCapture") => Self::BeginsCapture,
            () if function.starts_with("cuStreamEndCapture") => Self::EndsCapture,
            () if is("Launch") && !is("LaunchHostFunc") => Self::Launches(Work::Kernel),
            () if is("GraphLaunch") => Self::Launches(Work::Graph),
            () if is("Memcpy") || is("Memset") => Self::Launches(Work::Optional),
            () => return None,
        })
    }
}

pub(super) struct Calls {
    pub(super) launches: ArrayQueue<Launch>,
    /// For the driver and the runtime, by the function's number.
    roles: OnceLock<[Vec<Option<Role>>; 2]>,
    captures: AtomicU32,
}

impl Default for Calls {
    fn default() -> Self {
        Self { launches: ArrayQueue::new(QUEUED_LAUNCHES), roles: OnceLock::new(), captures: 0.into() }
    }
}

impl Calls {
    /// Asks to be called for each function that has a role. It is enough that some can be watched.
    pub(super) fn watch(&self, library: &Library, subscriber: Subscriber) -> Result<(), String> {
        let roles_in = |domain| (0..MAX_FUNCTIONS).map(|id| Role::of(library.function_name(domain, id)?)).collect();
        let mut outcome = Err("CUPTI names no function that launches a kernel".into());
        for (domain, roles) in (DRIVER..).zip(self.roles.get_or_init(|| [DRIVER, RUNTIME].map(roles_in))) {
            for (function, _) in (0..).zip(roles).filter(|(_, role)| role.is_some()) {
                outcome = outcome.or(library.watch(subscriber, domain, function));
            }
        }
        outcome
    }

    pub(super) fn is_capturing(&self) -> bool {
        self.captures.load(Relaxed) > 0
    }

    fn role(&self, domain: u32, function: u32) -> Option<Role> {
        *self.roles.get()?.get(domain.checked_sub(DRIVER)? as usize)?.get(function as usize)?
    }

    fn note(&self, probe: &Probe, correlation: u32, work: Work) {
        let work = if work == Work::Kernel && self.is_capturing() { Work::Optional } else { work };
        let launch = Launch { correlation, work, step: probe.step(), time_ns: now_ns() };
        if self.launches.push(launch).is_err() {
            probe.lose(&TOO_FAST, launch.step, 1);
        }
    }
}

pub(super) unsafe extern "C" fn on_call(_: *mut c_void, domain: u32, function: u32, data: *const c_void) {
    guard(None, |probe| {
        let calls = &State::of(probe).calls;
        let role = calls.role(domain, function)?;
        // SAFETY: it is what CUPTI passes in the two domains that have roles.
        let call = unsafe { data.cast::<Call>().as_ref() }?;
        match (role, call.site == ENTER) {
            (Role::Launches(work), true) => calls.note(probe, call.correlation, work),
            // SAFETY: on exit, it points to what the function returns.
            (Role::BeginsCapture, false) if unsafe { call.status.as_ref() } == Some(&0) => {
                calls.captures.fetch_add(1, Relaxed);
            }
            (Role::EndsCapture, false) => {
                let _ = calls.captures.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1));
            }
            _ => {}
        }
        Some(())
    });
}
