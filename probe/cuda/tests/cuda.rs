//! The timer, against the stub driver of `tests/testing/stubs`.
#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used, clippy::undocumented_unsafe_blocks, unsafe_code)]

use std::ffi::{CStr, c_char};
use std::ptr::null_mut;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lagline_cuda::cudarc::driver::sys::{self, CUstream};
use lagline_cuda::cudarc::driver::{CudaContext, CudaStream, result};
use lagline_cuda::{Error, Reader, Span, Timer, now_ns};
use lagline_testing::{needs_python, stubs, with_libraries};

const MS: i64 = 1_000_000;

/// Calls one of the stub's own functions.
macro_rules! stub {
    ($name:ident($($value:expr => $type:ty),*)) => {{
        let name = concat!("stub_", stringify!($name)).as_bytes();
        unsafe { sys::culib().get::<unsafe extern "C" fn($($type),*) -> i32>(name).unwrap()($($value),*) }
    }};
}

fn fail(function: &CStr, status: i32) {
    stub!(fail(function.as_ptr() => *const c_char, status => i32));
}

fn stall(stream: CUstream, is_stalled: bool) {
    stub!(stall(stream => CUstream, is_stalled.into() => i32));
}

struct Rig {
    timer: Timer<i64>,
    reader: Reader<i64>,
    context: Arc<CudaContext>,
}

fn on_device_1(test: impl FnOnce(Rig)) {
    with_libraries(stubs, || {
        let (timer, reader) = Timer::new().unwrap();
        test(Rig { timer, reader, context: CudaContext::new(1).unwrap() });
    });
}

impl Rig {
    /// Times `ns` of work, which is also the range's tag.
    fn time(&self, stream: CUstream, ns: i64) -> Result<bool, Error> {
        let Some(begun) = unsafe { self.timer.begin(stream) }? else { return Ok(false) };
        stub!(work(stream => CUstream, ns => i64));
        unsafe { self.timer.end(begun, stream, ns) }
    }

    fn poll(&mut self) -> Vec<(i64, Result<Span, Error>)> {
        let mut reports = Vec::new();
        self.reader.poll(|tag, span| reports.push((tag, span)));
        reports
    }

    fn wait_for(&mut self, count: usize) -> Vec<(i64, Result<Span, Error>)> {
        let (mut reports, began) = (Vec::new(), Instant::now());
        while reports.len() < count {
            assert!(began.elapsed() < Duration::from_secs(60), "only {reports:?}");
            std::thread::sleep(Duration::from_millis(1));
            reports.extend(self.poll());
        }
        reports
    }

    fn stream(&self, kind: result::stream::StreamKind) -> Arc<CudaStream> {
        unsafe { self.context.wrap_borrowed_stream(result::stream::create(kind).unwrap()) }
    }
}

needs_python! {
    #[test]
    fn ranges_have_the_devices_times_on_the_hosts_clock() {
        on_device_1(|mut rig| {
            let before = now_ns();
            [3 * MS, 250_000].into_iter().for_each(|ns| assert_eq!(rig.time(null_mut(), ns), Ok(true)));
            let reports = rig.wait_for(2);
            let [first, second] = [reports[0].1.unwrap(), reports[1].1.unwrap()];
            assert_eq!((first.device, first.duration_ns, second.duration_ns), (1, 3 * MS, 250_000));
            assert!(before <= first.start_ns && first.start_ns <= second.start_ns && second.start_ns <= now_ns());
            assert_eq!(stub!(contexts_made()), 1);
        });
    }

    #[test]
    fn a_stalled_stream_holds_up_neither_the_reader_nor_other_streams() {
        on_device_1(|mut rig| {
            let other = rig.stream(result::stream::StreamKind::NonBlocking).cu_stream();
            stall(null_mut(), true);
            assert_eq!((rig.time(null_mut(), 1), rig.time(other, 2)), (Ok(true), Ok(true)));
            let (tag, early) = rig.wait_for(1)[0];
            assert_eq!((tag, Vec::from_iter(rig.reader.waiting())), (2, vec![&1]));
            stall(null_mut(), false);
            assert_ne!(rig.wait_for(1)[0].1.unwrap().stream, early.unwrap().stream);
        });
    }

    #[test]
    fn the_anchor_follows_a_clock_that_has_drifted() {
        on_device_1(|mut rig| {
            let mut lead = || {
                rig.time(null_mut(), 1).unwrap();
                rig.wait_for(1)[0].1.unwrap().start_ns - now_ns()
            };
            lead();
            stub!(slip(3_600_000 * MS => i64));
            let began = Instant::now();
            while lead() > 0 {
                assert!(began.elapsed() < Duration::from_secs(60), "spans still lie in the future");
            }
        });
    }

    #[test]
    fn events_are_bounded_used_again_and_destroyed() {
        on_device_1(|mut rig| {
            stall(null_mut(), true);
            let timed = (0..).take_while(|_| rig.time(null_mut(), 1) == Ok(true)).count();
            assert_eq!((timed, rig.time(null_mut(), 1)), (4096, Err(Error::NoFreeEvent)));
            stall(null_mut(), false);
            assert!(rig.wait_for(timed).iter().all(|(_, span)| span.is_ok()));
            let events = stub!(live_events());
            assert!((0..timed).all(|_| rig.time(null_mut(), 1) == Ok(true)));
            assert_eq!(stub!(live_events()), events);
            drop((rig.timer, rig.reader));
            assert_eq!(stub!(live_events()), 0);
        });
    }

    #[test]
    fn a_capture_is_neither_timed_nor_broken() {
        on_device_1(|mut rig| {
            let stream = rig.stream(result::stream::StreamKind::Default).cu_stream();
            rig.time(stream, 5).unwrap();
            let across = unsafe { rig.timer.begin(stream) }.unwrap().unwrap();
            unsafe { result::stream::begin_capture(stream, sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL) }
                .unwrap();
            assert_eq!(unsafe { rig.timer.end(across, stream, 6) }, Ok(false));
            assert_eq!((rig.time(stream, 7), rig.time(null_mut(), 8)), (Ok(false), Ok(false)));
            assert_eq!(rig.wait_for(1)[0].1.unwrap().duration_ns, 5);
            unsafe { result::stream::end_capture(stream) }.unwrap();
            assert_eq!(rig.reader.waiting().count(), 0);
        });
    }

    #[test]
    fn a_failure_is_reported_for_its_range_and_the_next_is_timed() {
        on_device_1(|mut rig| {
            let cases = [(c"cuEventQuery", 907, Error::Call("cuEventQuery", 907)), (c"", 4, Error::ShutDown)];
            for (function, status, error) in cases {
                rig.time(null_mut(), 1).unwrap();
                fail(function, status);
                assert_eq!(rig.poll(), [(1, Err(error))]);
                fail(c"", 0);
            }
            fail(c"cuEventRecord", 12345);
            assert_eq!(rig.time(null_mut(), 2), Err(Error::Call("cuEventRecord", 12345)));
            fail(c"", 0);
            rig.time(null_mut(), 3).unwrap();
            assert_eq!(rig.wait_for(1)[0].1.unwrap().duration_ns, 3);
        });
    }

    #[test]
    fn the_events_of_a_context_that_was_reset_are_left_alone() {
        on_device_1(|mut rig| {
            rig.time(null_mut(), 1).unwrap();
            rig.context = CudaContext::new(0).unwrap();
            rig.context = CudaContext::new(1).unwrap();
            rig.context.bind_to_thread().unwrap();
            rig.time(null_mut(), 2).unwrap();
            let reports = rig.wait_for(2);
            assert_eq!((reports[0], reports[1].1.unwrap().duration_ns), ((1, Err(Error::NoContext)), 2));
        });
    }

    #[test]
    fn a_thread_with_no_context_times_its_stream_and_is_left_as_it_was() {
        on_device_1(|mut rig| {
            let stream = rig.stream(result::stream::StreamKind::NonBlocking).cu_stream();
            unsafe { result::ctx::set_current(null_mut()) }.unwrap();
            assert_eq!((rig.time(stream, 1), rig.time(null_mut(), 2)), (Ok(true), Ok(true)));
            assert!(rig.wait_for(2).iter().all(|(_, span)| span.unwrap().device == 1));
            assert_eq!((result::ctx::get_current(), stub!(contexts_made())), (Ok(None), 1));
        });
    }

    #[test]
    fn a_guest_starts_nothing_and_a_missing_gpu_is_named() {
        with_libraries(stubs, || {
            assert_eq!(Timer::<()>::attach().err(), Some(Error::NoDriver));
            assert_eq!(stub!(is_started()), 0);
            let (guest, _) = Timer::<()>::attach().unwrap();
            assert_eq!(unsafe { guest.begin(null_mut()) }.err(), Some(Error::NoContext));
            assert_eq!(stub!(is_started()), 0);
            for (status, error) in [(34, Error::StubDriver), (100, Error::NoDevice)] {
                fail(c"cuInit", status);
                assert_eq!(Timer::<()>::new().err(), Some(error));
            }
        });
    }

    #[test]
    fn a_library_without_the_functions_is_an_error() {
        let folder = tempfile::tempdir().unwrap();
        let misnamed = || {
            std::fs::copy(stubs().join("libcupti.so.12"), folder.path().join("libcuda.so")).unwrap();
            folder.path().into()
        };
        with_libraries(misnamed, || assert_eq!(Timer::<()>::new().err(), Some(Error::OldDriver("cuInit"))));
    }
}

#[test]
fn no_driver_is_an_error() {
    let has_driver = unsafe { sys::is_culib_present() };
    assert_eq!(Timer::<()>::new().err() == Some(Error::NoDriver), !has_driver);
}
