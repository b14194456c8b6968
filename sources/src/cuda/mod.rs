//! Steps and ranges that a Rust program times on its own CUDA streams.

mod source;
mod timer;

use std::sync::Arc;

use lagline_core::{Context, Error, Result, Source, SourceFactory};
use lagline_cuda::{Reader, Timer};

use self::source::CudaSource;
pub use self::timer::{CudaRange, CudaTimer};
use self::timer::{Label, Queue};

/// A live source of the steps and ranges that its [`CudaTimer`]s mark. It ends when they have all been dropped, and
/// the device has finished their ranges.
///
/// A range is two events, with `clock` `host` and `device`. A watermark follows each step. Nothing waits for the GPU.
///
/// ```
/// use lagline_core::Pipeline;
/// use lagline_sources::{CudaEvents, cudarc::driver::CudaContext};
///
/// async fn train() -> Result<(), Box<dyn std::error::Error>> {
///     let (source, timer) = CudaEvents::new()?;
///     let mut pipeline = Pipeline::new();
///     let events = pipeline.source("gpu", source.job("demo").rank(0, 1))?;
///
///     let stream = CudaContext::new(0)?.default_stream();
///     std::thread::spawn(move || {
///         for _ in 0..3 {
///             let _step = timer.step(&stream);
///             let _forward = timer.phase("forward", &stream);
///             // Launch the kernels here.
///         }
///     });
///     let batches = pipeline.collect(events).await?;
///     assert_eq!(batches.iter().map(|batch| batch.num_rows()).sum::<usize>(), 12);
///     Ok(())
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// if let Err(cause) = train().await {
///     assert!(cause.to_string().contains("cannot time CUDA events"), "without a GPU, it says so: {cause}");
/// }
/// # }
/// ```
#[derive(Debug)]
pub struct CudaEvents {
    reader: Reader<Label>,
    queue: Arc<Queue>,
    origin: Origin,
}

#[derive(Debug, Default)]
struct Origin {
    job: Option<String>,
    host: Option<String>,
    rank: Option<i64>,
    world_size: Option<i64>,
}

impl CudaEvents {
    /// A source and its first timer. It loads the driver, and says what is missing on a machine with no GPU.
    pub fn new() -> Result<(Self, CudaTimer)> {
        let (timer, reader) =
            Timer::new().map_err(|cause| Error::other(format!("cannot time CUDA events: {cause}")))?;
        let queue = Arc::new(Queue::default());
        Ok((Self { reader, queue: queue.clone(), origin: Origin::default() }, CudaTimer::new(timer, queue)))
    }

    /// The job's name.
    #[must_use]
    pub fn job(mut self, name: impl Into<String>) -> Self {
        self.origin.job = Some(name.into());
        self
    }

    /// This machine's name.
    #[must_use]
    pub fn host(mut self, name: impl Into<String>) -> Self {
        self.origin.host = Some(name.into());
        self
    }

    /// This process's global rank, and how many ranks the job has.
    #[must_use]
    pub fn rank(mut self, rank: u32, world_size: u32) -> Self {
        (self.origin.rank, self.origin.world_size) = (Some(rank.into()), Some(world_size.into()));
        self
    }
}

impl SourceFactory for CudaEvents {
    const NAME: &'static str = "cuda_events";
    const ABOUT: &'static str = "Steps and ranges that this program times on its CUDA streams.";

    fn build(self, context: &Context) -> Result<Box<dyn Source>> {
        match (self.origin.rank, self.origin.world_size) {
            (Some(rank), Some(size)) if rank >= size => {
                Err(Error::config(format!("a job of {size} ranks has no rank {rank}: they count from 0")))
            }
            _ => Ok(Box::new(CudaSource::new(self, context.clone()))),
        }
    }
}
