//! The operations that a disk and a bucket both provide.

use std::fmt::Debug;
use std::fs::File;
use std::path::{Path, PathBuf};

use lagline_core::Result;

use crate::cloud::{Object, Stat};

/// A committed file, ready to be read.
#[derive(Debug)]
pub enum Contents {
    /// On a disk.
    File(File),
    /// In a bucket. Nothing of it has been fetched.
    Object(Object),
}

pub(crate) trait Storage: Debug + Send + Sync {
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

    /// One try at `Folder::create_record`. Returns false if `key` exists.
    fn create_if_absent(&self, key: &str, draft: &str, content: &[u8]) -> Result<bool>;

    /// Makes the names in a folder survive a power cut, on the file systems that can be asked to.
    fn sync(&self, _key: &str) {}

    /// Moves a file, and returns whether it was still there.
    fn rename(&self, from: &str, to: &str) -> Result<bool>;

    fn remove(&self, key: &str) -> Result<()>;

    /// Makes sure that a file's age restarts with its next move, if it is ours to change.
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
