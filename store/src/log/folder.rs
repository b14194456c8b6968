//! All of a store's access to its files, which are on a [disk](super::disk) or in a [bucket](super::bucket).

use std::fmt::Debug;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU16;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use lagline_core::{Error, Result};

use super::bucket::Prefix;
use super::disk::Disk;
use crate::cloud::{self, Object, Place, Stat};

/// How often to try a record that is neither made nor there, as when the server says that it is being written just now.
const RECORD_TRIES: u32 = 10;
/// How many of those tries may fail. Each can take as long as a request's time limit.
const RECORD_FAILURES: usize = 3;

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

    /// Makes `key` appear with all of `content`, by way of `draft`. Returns false if it has another content.
    ///
    /// A request can go through though it times out, or be refused because of its own first try, on NFS as in a bucket.
    /// So after any answer but success, what is there decides.
    pub(super) fn create_record(&self, key: &str, draft: &str, content: &[u8]) -> Result<bool> {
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

/// A committed file, ready to be read.
#[derive(Debug)]
pub enum Contents {
    /// On a disk.
    File(File),
    /// In a bucket. Nothing of it has been fetched.
    Object(Object),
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

pub(super) fn age(stat: &Stat) -> Duration {
    Duration::from_millis(now_ms().saturating_sub(stat.modified_ms))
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

    /// Writes a small file, in place of any that is there.
    fn write(&self, key: &str, content: &[u8]) -> Result<()>;

    /// Finds a file that moves along `keys`, so that it cannot slip past. Also gives the index of its key.
    fn find(&self, keys: &[String; 3]) -> Result<Option<(usize, Contents)>>;

    /// A new file, which others can read once it has been [handed in](Self::hand_in).
    fn create(&self, key: &str) -> Result<File>;

    /// Makes sure that a created file, which is complete, is in the store.
    fn hand_in(&self, key: &str) -> Result<()>;

    /// One try at [`Folder::create_record`]. Returns false if `key` exists.
    fn create_if_absent(&self, key: &str, draft: &str, content: &[u8]) -> Result<bool>;

    /// Makes the names in a folder survive a power cut, on the file systems that can be asked to.
    fn sync(&self, _key: &str) {}

    /// Moves a file, and returns whether it was still there.
    fn rename(&self, from: &str, to: &str) -> Result<bool>;

    fn remove(&self, key: &str) -> Result<()>;

    /// Makes sure that a file's [`age`] restarts with its next move, if it is ours to change.
    fn touch(&self, _key: &str) {}

    fn stat(&self, key: &str) -> Result<Option<Stat>>;

    /// The files in a folder, which may be missing.
    fn stats(&self, key: &str) -> Result<Vec<(String, Stat)>>;

    /// Locks a file until the result is dropped, where there are locks.
    fn lock(&self, _key: &str) -> Option<File> {
        None
    }

    /// Whether a file is seen to be locked. One that another machine has locked may not be.
    fn is_locked(&self, _key: &str) -> bool {
        false
    }
}
