//! The functions that NCCL calls. All report success, since NCCL may answer an error by dropping the plugin.
//!
//! Their pointers are null or valid for the call, and a context is one that `init` gave.

use std::ffi::{CStr, c_char, c_int};
use std::ptr::{NonNull, null_mut, without_provenance_mut};

use super::Nccl;
use super::abi::{self, Descriptor, Handle, Logger, Plugin, PluginV4, PluginV5};
use super::communicator::Communicator;
use super::operation::Call;
use super::slots::Ticket;
use crate::boundary::guard;

const SUCCESS: c_int = 0;
const NAME: &u8 = &c"lagline".to_bytes_with_nul()[0];

#[unsafe(export_name = "ncclProfiler_v4")]
static V4: PluginV4 =
    Plugin { name: NAME, init: init_v4, start_event: start_event_v4, stop_event, record_event_state, finalize };

#[unsafe(export_name = "ncclProfiler_v5")]
static V5: PluginV5 =
    Plugin { name: NAME, init: init_v5, start_event: start_event_v5, stop_event, record_event_state, finalize };

unsafe extern "C" fn init_v4(
    context: *mut Handle,
    mask: *mut c_int,
    name: *const c_char,
    id: u64,
    nodes: c_int,
    size: c_int,
    rank: c_int,
    logger: Logger,
) -> c_int {
    // SAFETY: only the order differs.
    unsafe { init_v5(context, id, mask, name, nodes, size, rank, logger) }
}

unsafe extern "C" fn init_v5(
    context: *mut Handle,
    id: u64,
    mask: *mut c_int,
    name: *const c_char,
    _nodes: c_int,
    size: c_int,
    rank: c_int,
    _logger: Logger,
) -> c_int {
    // SAFETY: see the top of the file.
    let (Some(context), Some(mask), name) = (unsafe { (context.as_mut(), mask.as_mut(), text(name)) }) else {
        return SUCCESS;
    };
    // With nothing to record the mask stays empty, and NCCL does no work for the plugin.
    *context = guard(null_mut(), |probe| {
        let communicator = Nccl::of(probe).join(probe, Communicator::new(probe, id, name, size, rank));
        *mask = (abi::COLLECTIVE | abi::P2P | abi::CHANNEL) as c_int;
        communicator.cast_mut().cast()
    });
    SUCCESS
}

unsafe extern "C" fn start_event_v4(context: Handle, handle: *mut Handle, event: *const Descriptor<u8>) -> c_int {
    // SAFETY: see the top of the file. Some releases leave the channels of a send unset in this version.
    unsafe { start_event(context, handle, event, false) }
}

unsafe extern "C" fn start_event_v5(context: Handle, handle: *mut Handle, event: *const Descriptor<u64>) -> c_int {
    // SAFETY: see the top of the file.
    unsafe { start_event(context, handle, event, true) }
}

unsafe fn start_event<Type: Copy + Into<u64>>(
    context: Handle,
    handle: *mut Handle,
    event: *const Descriptor<Type>,
    has_p2p_channels: bool,
) -> c_int {
    // SAFETY: see the top of the file.
    let (Some(handle), Some(event)) = (unsafe { (handle.as_mut(), event.as_ref()) }) else { return SUCCESS };
    let ticket = guard(None, |probe| {
        let nccl = Nccl::of(probe);
        // SAFETY: the type says which details are there. A channel's context is not read, as it may have ended.
        unsafe {
            let call = match event.event_type.into() {
                abi::COLLECTIVE => {
                    let abi::Collective { function, count, datatype, channels, .. } = event.details.collective;
                    Call { function: text(function), datatype: text(datatype), count, peer: None, channels }
                }
                abi::P2P => {
                    let abi::P2p { function, count, datatype, peer, channels, .. } = event.details.p2p;
                    let channels = if has_p2p_channels { channels } else { 0 };
                    Call { function: text(function), datatype: text(datatype), count, peer: Some(peer), channels }
                }
                abi::CHANNEL => return nccl.slots.start_channel(ticket(event.parent), event.details.channel.start_ns),
                // Without a handle for a group, NCCL tells nothing of what is in it.
                _ => return Some(Ticket::INERT),
            };
            nccl.enqueue(probe, NonNull::new(context)?.as_ptr().cast(), &call)
        }
    });
    *handle = without_provenance_mut(ticket.map_or(0, |ticket| ticket.0 as usize));
    SUCCESS
}

/// An operation's own stop means only that it is enqueued, and may come after its channels have ended.
extern "C" fn stop_event(handle: Handle) -> c_int {
    if ticket(handle).is_channel() {
        guard(None, |probe| Nccl::of(probe).slots.end_channel(ticket(handle)));
    }
    SUCCESS
}

unsafe extern "C" fn record_event_state(handle: Handle, state: c_int, stop_ns: *const u64) -> c_int {
    if state == abi::CHANNEL_STOPPED && ticket(handle).is_channel() {
        // SAFETY: see the top of the file.
        guard(None, |probe| Nccl::of(probe).slots.time_channel(ticket(handle), *unsafe { stop_ns.as_ref() }?));
    }
    SUCCESS
}

unsafe extern "C" fn finalize(context: Handle) -> c_int {
    // SAFETY: see the top of the file.
    if let Some(communicator) = unsafe { context.cast::<Communicator>().as_ref() } {
        communicator.close();
    }
    SUCCESS
}

fn ticket(handle: Handle) -> Ticket {
    Ticket(handle.addr() as u64)
}

/// The bytes of a C string; none if it is null.
unsafe fn text<'a>(pointer: *const c_char) -> &'a [u8] {
    // SAFETY: the caller's promise.
    if pointer.is_null() { &[] } else { unsafe { CStr::from_ptr(pointer) }.to_bytes() }
}
