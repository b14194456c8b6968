//! Counts the bytes that are held. That takes an allocator of its own, and so a process of its own.
#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use lagline_core::events::{self, Event, EventBuilder, Kind};
use lagline_core::futures::stream::{self, StreamExt};
use lagline_core::{BatchSource, Message, Node, Pipeline, Settings};
use lagline_reports::{Diagnose, Export};
use lagline_simulator::simulate::Simulate;

static HELD: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

struct Counting;

#[allow(unsafe_code)]
// SAFETY: it leaves all work to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        PEAK.fetch_max(HELD.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HELD.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

async fn peak_of(work: impl Future<Output = ()>) -> usize {
    let before = HELD.load(Relaxed);
    PEAK.store(before, Relaxed);
    work.await;
    PEAK.load(Relaxed) - before
}

/// Its buffers are so small that a short job fills them.
fn pipeline(memory_limit: usize) -> Pipeline {
    let mut settings = Settings::default();
    (settings.threads, settings.batch_rows, settings.queue_bytes, settings.snapshot_bytes) = (1, 500, 1, 0);
    settings.memory_limit = Some(memory_limit);
    Pipeline::with_settings(settings)
}

async fn diagnose_log(steps: i64) {
    let batch = |first: i64| {
        let mut rows = EventBuilder::new();
        for step in first..first + 500 {
            let mut event = Event::new(Kind::Step, "Megatron step");
            (event.step, event.duration_ns) = (Some(step), Some(100_000_000 + step * 7919 % 1000 * 1000));
            (event.start_ns, event.attrs) =
                (Some(1_700_000_000_000_000_000 + step * 100_500_000), &[("batch_size", "8")]);
            rows.push(&event)?;
        }
        rows.finish().map(Message::Batch)
    };
    let mut pipeline = pipeline(8 << 20);
    let log = BatchSource::from_stream(events::schema(), stream::iter((0..steps).step_by(500)).map(batch));
    let events = pipeline.source_instance("log", log).unwrap();
    let page = Diagnose::default().stretch_rows(10_000).attach_page(&mut pipeline, events).unwrap();
    pipeline.run().await.unwrap();
    assert_eq!(page.take().report().jobs[0].steps as i64, steps);
}

fn wide_job() -> (Pipeline, Node) {
    let mut pipeline = pipeline(24 << 20);
    let events = pipeline.source("job", Simulate::new(1).data(64).steps(32)).unwrap();
    (pipeline, events)
}

async fn diagnose_job() {
    let (pipeline, events) = wide_job();
    Diagnose::default().report(pipeline, events).await.unwrap();
}

async fn export_job() {
    let (mut pipeline, events) = wide_job();
    let timeline = Export::default().attach(&mut pipeline, events).unwrap();
    pipeline.run().await.unwrap();
    timeline.take().unwrap().write(std::io::sink()).unwrap();
}

/// One test, since tests that run side by side would count each other's bytes.
#[tokio::test]
async fn neither_the_steps_of_a_log_nor_the_events_of_an_export_stay_in_memory() {
    let (short, long) = (peak_of(diagnose_log(20_000)).await, peak_of(diagnose_log(60_000)).await);
    // Only the page's step times grow, and only up to a bound.
    assert!(long < short + 40_000 * 40, "a log: {short} and {long} bytes");

    let (diagnosis, export) = (peak_of(diagnose_job()).await, peak_of(export_job()).await);
    // The job's events take 14 MB.
    assert!(export < diagnosis + 7_000_000, "a job: {diagnosis} and {export} bytes");
}
