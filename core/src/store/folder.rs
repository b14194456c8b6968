//! All of a store's access to its files, which are on a [disk](super::disk) or in a [bucket](super::bucket).

use std::fmt::Debug;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use super::bucket::Prefix;
use super::disk::Disk;
use crate::Result;
use crate::cloud::{self, Object, Place};

static PROCESS_MARK: LazyLock<String> =
    LazyLock::new(|| format!("{:012x}", RandomState::new().hash_one((SystemTime::now(), std::process::id())) >> 16));

/// Files under one root, named by keys such as `events/a.parquet`.
#[derive(Clone, Debug)]
pub(super) struct Folder(Arc<dyn Storage>);

impl Folder {
    pub(super) fn new(root: &Path) -> Result<Self> {
        Ok(match cloud::is_address(root) {
            true => Self(Arc::new(Prefix::new(root, Place::parse(root)?))),
            false => Self(Arc::new(Disk(root.into()))),
        })
    }
}

impl Deref for Folder {
    type Target = dyn Storage;

    fn deref(&self) -> &Self::Target {
        &*self.0
    }
}

/// A committed file, ready to be read.
#[derive(Debug)]
pub enum Contents {
    /// On a disk.
    File(File),
    /// In a bucket. Nothing of it has been fetched.
    Object(Object),
}

/// Shows that its holder is alive, until it is dropped or the process dies.
#[derive(Debug)]
pub(super) struct Lease {
    _held: Box<dyn Debug + Send + Sync>,
}

impl Lease {
    pub(super) fn of(held: impl Debug + Send + Sync + 'static) -> Self {
        Self { _held: Box::new(held) }
    }
}

/// A name that no other writer has, and that sorts after those of earlier ones.
pub(super) fn unique_name() -> String {
    static COUNT: AtomicU16 = AtomicU16::new(0);
    format!("{:011x}{:04x}{}", now_ms(), COUNT.fetch_add(1, Relaxed), *PROCESS_MARK)
}

/// Whether this process made the name.
pub(super) fn is_own_name(name: &str) -> bool {
    name.ends_with(&*PROCESS_MARK)
}

pub(super) fn now_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}

pub(super) trait Storage: Debug + Send + Sync {
    fn root(&self) -> &Path;

    fn path(&self, key: &str) -> PathBuf {
        self.root().join(key)
    }

    fn has_folder(&self, key: &str) -> bool;

    /// Says why the root cannot be read, if it cannot.
    fn check_root(&self) -> Result<()>;

    /// Makes a missing root with the folder `first` in it, both at once. Otherwise only makes `first`.
    fn create_root(&self, first: &str) -> Result<()>;

    fn create_folder(&self, key: &str) -> Result<()>;

    /// The names in a folder, which may be missing.
    fn list(&self, key: &str) -> Result<Vec<String>>;

    fn read(&self, key: &str) -> Result<Option<Vec<u8>>>;

    /// Finds a file that moves along `keys`, so that it cannot slip past. Also gives the index of its key.
    fn find(&self, keys: &[String; 3]) -> Result<Option<(usize, Contents)>>;

    /// A new file, which others can read once it has been [handed in](Self::hand_in).
    fn create(&self, key: &str) -> Result<File>;

    /// Makes sure that a created file, which is complete, is in the store.
    fn hand_in(&self, key: &str) -> Result<()>;

    /// Makes `key` appear with all of `content`, by way of `draft`. Returns false if `key` exists.
    fn create_if_absent(&self, key: &str, draft: &str, content: &[u8]) -> Result<bool>;

    /// Makes the names in a folder survive a power cut, on the file systems that can be asked to.
    fn sync(&self, _key: &str) {}

    /// Moves a file, and returns whether it was still there.
    fn rename(&self, from: &str, to: &str) -> Result<bool>;

    fn remove(&self, key: &str) -> Result<()>;

    /// Makes sure that a file's [`age`](Self::age) restarts with its next move, if it is ours to change.
    fn touch(&self, _key: &str) {}

    fn age(&self, key: &str) -> Result<Option<Duration>>;

    /// The names in a folder, each with its age.
    fn ages(&self, key: &str) -> Result<Vec<(String, Option<Duration>)>> {
        let with_age = |name: String| self.age(&format!("{key}/{name}")).map(|age| (name, age));
        self.list(key)?.into_iter().map(with_age).collect()
    }

    /// Takes a new lease. `None` if another writer took it for a dead one's before it was locked.
    fn take_lease(&self, key: &str) -> Result<Option<Lease>>;

    /// Takes over the lease of a dead holder. `None` if the holder lives, or if there is no telling.
    fn inherit_lease(&self, key: &str) -> Option<Lease>;

    /// An error if the lease has been taken from its living holder.
    fn check_lease(&self, _key: &str) -> Result<()> {
        Ok(())
    }

    /// Where leases are no locks: the staged entries, each with the time that its writer has given no sign of life.
    fn silences(&self, _own_lease: &str) -> Result<Vec<(String, Duration)>> {
        Ok(Vec::new())
    }
}
