//! Chooses a store's backend, and creates records on it exactly once.

use std::ops::Deref;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use lagline_core::{Error, Result};

use super::backend::Storage;
use super::bucket::Prefix;
use super::disk::Disk;
use crate::cloud::{self, Place};
use crate::layout;

/// How often to try a record that is neither made nor there, as when the server says that it is being written just now.
const RECORD_TRIES: u32 = 10;
/// How many of those tries may fail. Each can take as long as a request's time limit.
const RECORD_FAILURES: usize = 3;

/// Files under one root, named by keys such as `events/a.parquet`.
#[derive(Clone, Debug)]
pub(crate) struct Folder(Arc<dyn Storage>);

impl Folder {
    pub(crate) fn new(root: &Path) -> Result<Self> {
        Ok(match cloud::is_address(root) {
            true => Self(Arc::new(Prefix::new(root, Place::parse(root)?))),
            false => Self(Arc::new(Disk(root.into()))),
        })
    }

    /// Makes `key` appear with all of `content`, by way of `draft`. Returns false if it has another content.
    ///
    /// A request can go through though it times out, or be refused because of its own first try, on NFS as in a bucket.
    /// So after any answer but success, what is there decides.
    pub(crate) fn create_record(&self, key: &str, draft: &str, content: &[u8]) -> Result<bool> {
        let mut failures = Vec::new();
        for tries in 1..=RECORD_TRIES {
            let created = self.create_if_absent(key, draft, content);
            if matches!(created, Ok(true)) {
                return Ok(true);
            }
            match self.read(key) {
                Ok(Some(found)) => return Ok(found == content),
                found => failures.extend(created.and(found).err()),
            }
            if failures.len() == RECORD_FAILURES {
                break;
            }
            std::thread::sleep(Duration::from_millis(50) * tries);
        }
        let refusal = || Error::input(self.path(key), "the server neither takes this record nor has one");
        Err(failures.into_iter().next().unwrap_or_else(refusal))
    }
}

impl Deref for Folder {
    type Target = dyn Storage;

    fn deref(&self) -> &Self::Target {
        &*self.0
    }
}

/// Whether `path` is a store.
pub fn is_store(path: &Path) -> bool {
    Folder::new(path).is_ok_and(|folder| folder.has_folder(layout::COMMITS))
}
