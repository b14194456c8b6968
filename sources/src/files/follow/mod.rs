//! Following files as they grow. `docs/live.md` gives the rules.
//!
//! One thread works in rounds. It [lists](listing) the paths and [watches](watch) each file. A [`tail`] or a [`pipe`]
//! hands new bytes to a [`stream`], which makes rows of their whole lines. Other formats are read [whole].

mod digest;
mod fingerprint;
mod framing;
mod history;
mod listing;
mod log;
mod mode;
mod output;
mod pipe;
mod rows;
mod steps;
mod stream;
mod tail;
mod watch;
mod whole;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use lagline_core::{Context, Error, Result, Scan};
use lagline_store::{self as store, cloud};

use self::output::Output;
use self::pipe::Pipe;
use self::watch::Watcher;
use super::discover::as_glob;
use super::identity::Resume;
use super::outlet::Outlet;
use crate::Files;
use crate::format::Task;

const POLL_INTERVAL: Duration = Duration::from_millis(200);
const MIN_INTERVAL: Duration = Duration::from_millis(1);
const STOP_CHECK_INTERVAL: Duration = Duration::from_millis(20);

/// The intervals of following. They derive from the `commit_interval` setting.
#[derive(Clone, Copy)]
struct Intervals {
    /// Between two rounds.
    poll: Duration,
    /// After this long without a line, a log emits the events that it held back.
    quiet: Duration,
    /// After this long without a change, a file counts as complete, and a job's files as all there.
    settled: Duration,
}

impl Intervals {
    fn new(context: &Context, has_store: bool) -> Self {
        let quiet = context.settings().commit_interval.clamp(MIN_INTERVAL, Duration::from_secs(3600));
        // A store commits each file's new rows in each round.
        Self { poll: if has_store { quiet } else { quiet.min(POLL_INTERVAL) }, quiet, settled: quiet * 2 }
    }
}

/// Refuses the paths that cannot be followed.
pub(super) fn check_paths(options: &Files, context: &Context) -> Result<()> {
    for path in &options.paths {
        if cloud::is_address(path) {
            return Err(Error::config("objects do not grow, so object storage cannot be followed"));
        }
        if store::is_store(path) {
            return Err(Error::input(path, "a store cannot be followed; follow the files that it is made from"));
        }
        match as_glob(path).filter(|_| !path.exists()) {
            Some(pattern) => drop(glob::Pattern::new(pattern).map_err(|error| Error::input(path, error))?),
            None => context.claim_input(path)?,
        }
    }
    Ok(())
}

/// Runs until the source is dropped, or has read what there was when `draining` was set, or all its paths are pipes
/// that have ended.
pub(super) fn run(resume: Option<Resume>, task: Task, outlet: Outlet, draining: &AtomicBool) -> Result<()> {
    // Jobs and watermarks need columns that the readers may not want.
    let task = Task { scan: Scan::default(), needs_jobs: true, ..task };
    let (pipes, paths): (Vec<_>, Vec<_>) = task.options.paths.iter().cloned().partition(|path| pipe::is_pipe(path));
    let mut out = Output::new(&task, outlet, resume);
    let mut pipes = pipes.iter().map(|path| Pipe::open(path, &out)).collect::<Result<Vec<_>>>()?;
    let mut watch = (!paths.is_empty()).then(|| Watcher::new(paths));
    let mut deadline = None;
    loop {
        let (began, is_draining) = (Instant::now(), draining.load(Relaxed));
        let listing_time = watch.as_mut().map(|watch| watch.poll(&mut out)).transpose()?.unwrap_or_default();
        pipes.iter_mut().try_for_each(|pipe| pipe.poll(is_draining, &mut out))?;
        if watch.is_none() && pipes.iter().all(Pipe::has_ended) {
            return out.end();
        }
        if is_draining {
            // A file that has just come gets the time that it takes to settle.
            let deadline = *deadline.get_or_insert_with(|| Instant::now() + out.intervals.settled);
            if began >= deadline || watch.iter().flat_map(Watcher::waiting).next().is_none() {
                watch.iter_mut().try_for_each(|watch| watch.stop(&mut out))?;
                return pipes.iter_mut().try_for_each(|pipe| pipe.stop(&mut out));
            }
        }
        out.end_round()?;
        // A huge or distant folder is listed less often.
        let interval = out.intervals.poll.max(listing_time * 5);
        while let Some(left) = interval.checked_sub(began.elapsed())
            && draining.load(Relaxed) == is_draining
        {
            task.check_running()?;
            std::thread::sleep(left.min(STOP_CHECK_INTERVAL));
        }
        task.check_running()?;
    }
}
