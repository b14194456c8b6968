//! The source of CUDA events, against the stub driver.
#![expect(unsafe_code, reason = "the stub is steered through C functions")]

use arrow::array::AsArray;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type};
use lagline_core::{Context, Message, Settings, Source, SourceFactory, Watermark};
use lagline_sources::cudarc::driver::{CudaContext, CudaStream, sys};
use lagline_sources::{CudaEvents, CudaTimer};
use lagline_testing::{needs_python, stubs, with_libraries};

fn steer<T>(function: &str, stream: &CudaStream, value: T) {
    // SAFETY: the stub's functions for a stream take it and one number.
    unsafe {
        sys::culib().get::<unsafe extern "C" fn(sys::CUstream, T)>(function.as_bytes()).unwrap()(
            stream.cu_stream(),
            value,
        )
    };
}

fn with_source(test: impl AsyncFnOnce(&mut Box<dyn Source>, CudaTimer, &CudaStream, &Context)) {
    with_libraries(stubs, || {
        let ((events, timer), context) = (CudaEvents::new().unwrap(), Context::new(Settings::default()));
        let source = &mut events.job("demo").rank(2, 4).build(&context).unwrap();
        let stream = CudaContext::new(1).unwrap().default_stream();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        runtime.block_on(test(source, timer, &stream, &context));
    });
}

/// The rows up to this watermark, sorted, with the duration of those on the device.
async fn rows_until(source: &mut Box<dyn Source>, watermark: Watermark) -> Vec<String> {
    let (mut rows, watermark) = (Vec::new(), watermark.within("job", "demo").within("rank", 2));
    loop {
        let batch = match source.next().await.unwrap().unwrap() {
            Message::Batch(batch) => batch,
            Message::Watermark(found) if found == watermark => break,
            _ => continue,
        };
        let columns = ["step", "name", "clock", "device"].map(|name| cast(&batch[name], &DataType::Utf8).unwrap());
        for row in 0..batch.num_rows() {
            let texts =
                columns.each_ref().map(|column| column.as_string::<i32>().iter().nth(row).flatten().unwrap_or("-"));
            let duration = batch["duration_ns"].as_primitive::<Int64Type>().value(row);
            rows.push(texts.join(" ") + &if texts[2] == "device" { format!(" {duration}") } else { String::new() });
        }
    }
    rows.sort();
    rows
}

needs_python! {
    #[test]
    fn a_step_has_both_clocks_and_is_whole_only_when_the_device_has_finished() {
        with_source(async |source, timer, stream, context| {
            let step = |ns: i64| {
                let _step = timer.step(stream);
                let _forward = timer.phase("forward", stream);
                steer("stub_work", stream, ns);
            };
            step(1000);
            let rows = rows_until(source, Watermark::before("step", 1)).await;
            assert_eq!((rows.len(), &*rows[0], &*rows[1]), (4, "0 forward device 1 1000", "0 forward host 1"));
            assert!(rows[2].starts_with("0 step device 1") && rows[3] == "0 step host 1", "{rows:?}");

            steer("stub_stall", stream, 1);
            step(2000);
            drop(timer.phase(String::from("between"), stream));
            drop(timer);
            assert!(matches!(source.next().await, Ok(Some(Message::Batch(batch))) if batch.num_rows() == 3));
            assert!(tokio::time::timeout(std::time::Duration::from_millis(100), source.next()).await.is_err());

            steer("stub_stall", stream, 0);
            let rows = rows_until(source, Watermark::complete()).await;
            assert!(rows[0].starts_with("- between device 1") && rows[1] == "1 forward device 1 2000", "{rows:?}");
            assert!(source.next().await.unwrap().is_none() && context.notices().is_empty());
        });
    }

    #[test]
    fn ranges_that_find_no_event_are_counted_and_their_step_is_marked() {
        with_source(async |source, timer, stream, context| {
            let step = timer.step(stream);
            (0..5000).for_each(|_| drop(timer.phase("layer", stream)));
            drop(step);
            drop(timer);
            let rows = rows_until(source, Watermark::complete()).await;
            let count = |start: &str| rows.iter().filter(|row| row.starts_with(start)).count();
            assert_eq!([count("0 layer host"), count("0 layer device"), count("0 lost events")], [5000, 4095, 1]);
            let notice = &context.notices()[0];
            assert_eq!((&*notice.reason, notice.count), ("events, as too many ranges are waiting for the GPU", 905));
        });
    }

    #[test]
    fn a_rank_outside_the_job_is_refused() {
        with_libraries(stubs, || {
            let error =
                CudaEvents::new().unwrap().0.rank(4, 4).build(&Context::new(Settings::default())).err().unwrap();
            assert!(error.to_string().contains("a job of 4 ranks has no rank 4"), "{error}");
        });
    }
}
