//! Work on several threads, with its results in order.

use std::sync::mpsc;
use std::thread;

use crate::{Error, Result};

/// How many results a thread may be ahead: a store's row group, in batches.
const RESULTS_AHEAD: usize = 16;
/// More than this would only fill memory, as one thread takes all the results.
const MAX_THREADS: usize = 8;

/// Where work puts its results. It fails once nobody takes them any more.
pub type Put<'a, T> = &'a mut dyn FnMut(T) -> Result<()>;

/// Does `work` on each item, and hands `take` the results as if one thread had made them.
pub fn for_each_ordered<I: Sync, T: Send>(
    items: &[I],
    threads: usize,
    work: impl Fn(&I, Put<'_, T>) -> Result<()> + Sync,
    take: Put<'_, T>,
) -> Result<()> {
    let lanes = threads.min(MAX_THREADS).min(items.len());
    if lanes <= 1 {
        return items.iter().try_for_each(|item| work(item, take));
    }
    let gone = || Error::other("a reading thread has failed");
    thread::scope(|scope| {
        let start_lane = |lane: usize| {
            let (sender, receiver) = mpsc::sync_channel::<Result<Option<T>>>(RESULTS_AHEAD);
            let work = &work;
            scope.spawn(move || {
                items.iter().skip(lane).step_by(lanes).all(|item| {
                    let outcome = work(item, &mut |result| sender.send(Ok(Some(result))).map_err(|_| gone()));
                    sender.send(outcome.map(|()| None)).is_ok()
                })
            });
            receiver
        };
        let receivers: Vec<_> = (0..lanes).map(start_lane).collect();
        for receiver in receivers.iter().cycle().take(items.len()) {
            while let Some(result) = receiver.recv().map_err(|_| gone())?? {
                take(result)?;
            }
        }
        Ok(())
    })
}
