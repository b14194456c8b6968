//! A writer's lease and heartbeat, by which other writers tell whether it is alive.
//!
//! A lock that is free proves nothing: many network file systems keep locks on each machine. So a writer counts as
//! dead only if its process is seen to be gone, or once it has been silent for long.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use lagline_core::{Error, Result};

use crate::layout;
use crate::storage::Folder;

/// A writer with no heartbeat for this long counts as dead.
pub(super) const SILENCE: Duration = Duration::from_secs(60 * 60);
const HEARTBEAT: Duration = Duration::from_secs(5 * 60);

/// A writer's right to commit. Whoever takes the writer for dead removes its file.
#[derive(Debug)]
pub(super) struct Lease {
    folder: Folder,
    writer: String,
    heartbeat: Option<(Sender<()>, JoinHandle<()>)>,
    lock: Option<File>,
}

impl Lease {
    pub(super) fn take(folder: &Folder, writer: &str) -> Result<Self> {
        let key = layout::lease(writer);
        folder.write(&key, format!("{}\n", this_process().unwrap_or_default()).as_bytes())?;
        let lock = folder.lock(&key);
        // Heartbeats go to another file, so that they cannot recreate a revoked lease.
        let ((stop, stopped), shared, alive) = (mpsc::channel(), folder.clone(), layout::heartbeat(writer));
        let beat = move || {
            while stopped.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout) {
                // The lease survives several failed heartbeats.
                let _ = shared.write(&alive, b"\n");
            }
        };
        let thread = std::thread::Builder::new().name("lagline-lease".into()).spawn(beat).map_err(Error::other)?;
        Ok(Self { folder: folder.clone(), writer: writer.into(), heartbeat: Some((stop, thread)), lock })
    }

    /// An error if it has been revoked. It opens the file, as a network file system answers a `stat` from its cache.
    pub(super) fn check(&self) -> Result<()> {
        let cause = "this writer was silent for an hour, and another has cleared up after it; run again";
        self.folder.read(&layout::lease(&self.writer))?.map(drop).ok_or_else(|| Error::input(self.folder.root(), cause))
    }

    /// Stops the heartbeat, and gives up the right to commit.
    pub(super) fn release(&mut self) -> Result<()> {
        if let Some((stop, thread)) = self.heartbeat.take() {
            drop(stop);
            let _ = thread.join();
        }
        self.lock = None;
        self.folder.remove(&layout::lease(&self.writer))
    }

    /// The other writers that have files in the staging folder and hold no lock, each with whether it counts as dead.
    pub(super) fn other_writers(&self, silence: Duration) -> Result<Vec<(String, bool)>> {
        let mut last_signs = BTreeMap::<String, u64>::new();
        // NFS keeps a file that was removed while open under a name with a leading dot.
        for (entry, stat) in self.folder.stats(layout::STAGING)?.iter().filter(|(entry, _)| !entry.starts_with('.')) {
            let last = last_signs.entry(layout::owner(entry).into()).or_default();
            *last = stat.modified_ms.max(*last);
        }
        // The storage's own clock counts, and not this machine's.
        let now_ms = last_signs.remove(&self.writer).unwrap_or(0);
        last_signs.retain(|writer, _| !self.folder.is_locked(&layout::lease(writer)));
        // `/proc` can hide other users' processes. Only their locks show those.
        let is_gone = |holder: Vec<u8>| self.lock.is_some() && has_ended(&String::from_utf8_lossy(&holder));
        let judge = |(writer, last_ms): (String, u64)| {
            let is_dead = Duration::from_millis(now_ms.saturating_sub(last_ms)) >= silence
                || self.folder.read(&layout::lease(&writer))?.is_none_or(is_gone);
            Ok((writer, is_dead))
        };
        last_signs.into_iter().map(judge).collect()
    }
}

/// Names the processes that this one can see. Containers share their kernel's boot id, but not their process ids.
fn process_space() -> Option<String> {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    Some(format!("{} {}", boot.trim(), fs::read_link("/proc/self/ns/pid").ok()?.display()))
}

fn this_process() -> Option<String> {
    let id = std::process::id().to_string();
    // A `/proc` that was mounted for other processes than these tells nothing about them.
    let is_own_proc = fs::read_link("/proc/self").ok()?.as_os_str() == id.as_str();
    process_space().filter(|_| is_own_proc).map(|space| format!("{space} {id}"))
}

/// Whether the process that a lease names ran in this PID namespace, and has exited.
fn has_ended(holder: &str) -> bool {
    let own = this_process().unwrap_or_default();
    let (Some((space, id)), Some((own_space, _))) = (holder.trim().rsplit_once(' '), own.rsplit_once(' ')) else {
        return false;
    };
    // A process that was killed loses this link at once, though its parent may not have noticed yet.
    let is_gone = |id: u32| fs::read_link(format!("/proc/{id}/exe")).is_err_and(|it| it.kind() == ErrorKind::NotFound);
    space == own_space && id.parse().is_ok_and(is_gone)
}
