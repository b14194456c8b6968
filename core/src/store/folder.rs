//! All of a store's access to the file system.

use std::fs::{self, File, OpenOptions};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use crate::{Error, Result};

static PROCESS_MARK: LazyLock<String> =
    LazyLock::new(|| format!("{:012x}", RandomState::new().hash_one((SystemTime::now(), std::process::id())) >> 16));

/// Files under one root, named by keys such as `events/a.parquet`.
#[derive(Clone, Debug)]
pub(super) struct Folder(PathBuf);

/// Shows that its holder is alive. The operating system gives it up when the process dies.
#[derive(Debug)]
pub(super) struct Lease {
    _lock: Option<File>,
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

impl Folder {
    pub(super) fn new(root: &Path) -> Self {
        Self(root.into())
    }

    pub(super) fn root(&self) -> &Path {
        &self.0
    }

    pub(super) fn path(&self, key: &str) -> PathBuf {
        self.0.join(key)
    }

    pub(super) fn has_folder(&self, key: &str) -> bool {
        self.path(key).is_dir()
    }

    /// Makes a missing root with the folder `first` in it, both at once. Otherwise only makes `first`.
    pub(super) fn create_root(&self, first: &str) -> Result<()> {
        if !self.0.exists() && self.0.file_name().is_some() {
            let draft = self.0.with_file_name(format!(".lagline-{}", unique_name()));
            // If another writer was first, its root will do. Any other failure comes again below.
            if fs::create_dir_all(draft.join(first)).and_then(|()| fs::rename(&draft, &self.0)).is_err() {
                let _ = fs::remove_dir_all(&draft);
            }
        }
        self.create_folder(first)
    }

    pub(super) fn create_folder(&self, key: &str) -> Result<()> {
        self.at(key, |path| fs::create_dir_all(path))
    }

    /// The names in a folder, which may be missing.
    pub(super) fn list(&self, key: &str) -> Result<Vec<String>> {
        let names = |path: &Path| -> io::Result<Vec<String>> {
            fs::read_dir(path)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
        };
        Ok(self.if_present(key, names)?.unwrap_or_default())
    }

    pub(super) fn read(&self, key: &str) -> Result<Option<Vec<u8>>> {
        self.if_present(key, |path| fs::read(path))
    }

    pub(super) fn open(&self, key: &str) -> Result<Option<File>> {
        self.if_present(key, |path| File::open(path))
    }

    pub(super) fn create(&self, key: &str) -> Result<File> {
        self.at(key, |path| File::create_new(path))
    }

    /// Makes `key` appear with all of `content`, by way of `draft`. Returns false if `key` exists.
    pub(super) fn create_if_absent(&self, key: &str, draft: &str, content: &[u8]) -> Result<bool> {
        let mut file = self.create(draft)?;
        self.at(draft, |_| file.write_all(content).and_then(|()| file.sync_all()))?;
        let created = self.at(key, |path| match fs::hard_link(self.path(draft), path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
            linked => linked.map(|()| true),
        })?;
        self.remove(draft)?;
        Ok(created)
    }

    /// Makes the names in a folder survive a power cut, on the file systems that can be asked to.
    pub(super) fn sync(&self, key: &str) {
        let _ = File::open(self.path(key)).and_then(|folder| folder.sync_all());
    }

    /// Moves a file, and returns whether it was still there.
    pub(super) fn rename(&self, from: &str, to: &str) -> Result<bool> {
        self.create_folder(to.rsplit_once('/').map_or("", |(folder, _)| folder))?;
        Ok(self.if_present(from, |path| fs::rename(path, self.path(to)))?.is_some())
    }

    pub(super) fn remove(&self, key: &str) -> Result<()> {
        self.if_present(key, |path| fs::remove_file(path)).map(drop)
    }

    /// Restarts a file's [`age`](Self::age), if it is there and is ours to change.
    pub(super) fn touch(&self, key: &str) {
        let _ =
            OpenOptions::new().write(true).open(self.path(key)).and_then(|file| file.set_modified(SystemTime::now()));
    }

    pub(super) fn age(&self, key: &str) -> Result<Option<Duration>> {
        self.if_present(key, |path| Ok(fs::metadata(path)?.modified()?.elapsed().unwrap_or_default()))
    }

    /// Takes a new lease. `None` if another writer took it for a dead one's before it was locked.
    pub(super) fn take_lease(&self, key: &str) -> Result<Option<Lease>> {
        let file = self.create(key)?;
        // Where the file system has no locks, nobody can take the lease over either.
        let _ = file.lock();
        Ok(self.path(key).exists().then_some(Lease { _lock: Some(file) }))
    }

    /// Takes over the lease of a dead holder. `None` if the holder lives, or if there is no telling.
    pub(super) fn inherit_lease(&self, key: &str) -> Option<Lease> {
        match OpenOptions::new().write(true).open(self.path(key)) {
            Ok(file) => file.try_lock().ok().map(|()| Lease { _lock: Some(file) }),
            Err(error) => (error.kind() == ErrorKind::NotFound).then_some(Lease { _lock: None }),
        }
    }

    fn at<T>(&self, key: &str, work: impl FnOnce(&Path) -> io::Result<T>) -> Result<T> {
        let path = if key.is_empty() { self.0.clone() } else { self.path(key) };
        work(&path).map_err(|cause| Error::io(&path, cause))
    }

    fn if_present<T>(&self, key: &str, work: impl FnOnce(&Path) -> io::Result<T>) -> Result<Option<T>> {
        self.at(key, |path| match work(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            result => result.map(Some),
        })
    }
}
