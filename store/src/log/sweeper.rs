//! Removes replaced files while a writer runs.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use lagline_core::Result;

use super::data_file::DataFile;
use super::snapshot::Snapshot;
use crate::{cloud, layout};

/// Readers find merged rows in their new file, but on a network file system one may still have the old one open.
const MERGED_GRACE: Duration = Duration::from_secs(30);
/// Looking at all replaced files is slow where there are many writers.
const SCAN_INTERVAL: Duration = Duration::from_secs(60);

#[derive(Debug, Default)]
pub(super) struct Sweeper {
    merged: VecDeque<(Instant, String)>,
    scanned: Option<Instant>,
}

impl Sweeper {
    /// Learns of files that have just been merged.
    pub(super) fn sweep(&mut self, snapshot: &Snapshot, merged: &[DataFile]) -> Result<()> {
        // No reader can keep an object open. It needs a larger one until it has fetched its last range.
        let is_held = |file: &DataFile| !cloud::is_address(snapshot.root()) || file.bytes <= cloud::TAIL_BYTES;
        let (now, findable) =
            (Instant::now(), merged.iter().filter(|file| file.row_numbers.is_some() && is_held(file)));
        self.merged.extend(findable.map(|file| (now, file.name.clone())));
        let spare = self.merged.partition_point(|(since, _)| now - *since > MERGED_GRACE);
        self.merged.drain(..spare).try_for_each(|(_, file)| snapshot.folder.remove(&layout::replaced(&file)))?;
        if !merged.is_empty() && self.scanned.is_none_or(|scanned| now - scanned > SCAN_INTERVAL) {
            self.scanned = Some(now);
            snapshot.expire_replaced()?;
        }
        Ok(())
    }
}
