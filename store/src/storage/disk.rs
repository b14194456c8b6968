//! A store in a folder of the file system.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use lagline_core::{Error, Result};

use super::backend::{Contents, Storage};
use super::clock::unique_name;
use crate::cloud::Stat;

#[derive(Debug)]
pub(crate) struct Disk(pub(crate) PathBuf);

impl Storage for Disk {
    fn root(&self) -> &Path {
        &self.0
    }

    fn has_folder(&self, key: &str) -> bool {
        self.path(key).is_dir()
    }

    fn check_root(&self) -> Result<()> {
        self.at("", |path| fs::metadata(path).map(drop))
    }

    fn create_root(&self, first: &str) -> Result<()> {
        if !self.0.exists() && self.0.file_name().is_some() {
            let draft = self.0.with_file_name(format!(".lagline-{}", unique_name()));
            // If another writer was first, its root will do. Any other failure comes again below.
            if fs::create_dir_all(draft.join(first)).and_then(|()| fs::rename(&draft, &self.0)).is_err() {
                let _ = fs::remove_dir_all(&draft);
            }
        }
        self.create_folder(first)
    }

    fn create_folder(&self, key: &str) -> Result<()> {
        self.at(key, |path| fs::create_dir_all(path))
    }

    fn list(&self, key: &str) -> Result<Vec<String>> {
        let names = |path: &Path| -> io::Result<Vec<String>> {
            fs::read_dir(path)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
        };
        Ok(self.if_present(key, names)?.unwrap_or_default())
    }

    fn read(&self, key: &str) -> Result<Option<Vec<u8>>> {
        self.if_present(key, |path| fs::read(path))
    }

    fn write(&self, key: &str, content: &[u8]) -> Result<()> {
        self.at(key, |path| fs::write(path, content))
    }

    fn find(&self, keys: &[String; 3]) -> Result<Option<(usize, Contents)>> {
        let open = |(index, key): (usize, &String)| {
            self.if_present(key, |path| Ok((index, Contents::File(File::open(path)?))))
        };
        keys.iter().enumerate().map(open).find_map(Result::transpose).transpose()
    }

    fn create(&self, key: &str) -> Result<File> {
        self.at(key, |path| File::create_new(path))
    }

    fn hand_in(&self, key: &str) -> Result<()> {
        self.stat(key)?.map(drop).ok_or_else(|| Error::input(self.path(key), "it was removed while being written"))
    }

    fn create_if_absent(&self, key: &str, draft: &str, content: &[u8]) -> Result<bool> {
        let mut file = self.create(draft)?;
        let written = self.at(draft, |_| file.write_all(content).and_then(|()| file.sync_all()));
        drop(file);
        let link = |path: &Path| match fs::hard_link(self.path(draft), path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
            linked => linked.map(|()| true),
        };
        let created = written.and_then(|()| self.at(key, link));
        self.remove(draft).and(created)
    }

    fn sync(&self, key: &str) {
        let _ = File::open(self.path(key)).and_then(|folder| folder.sync_all());
    }

    fn rename(&self, from: &str, to: &str) -> Result<bool> {
        self.create_folder(to.rsplit_once('/').map_or("", |(folder, _)| folder))?;
        Ok(self.if_present(from, |path| fs::rename(path, self.path(to)))?.is_some())
    }

    fn remove(&self, key: &str) -> Result<()> {
        self.if_present(key, |path| fs::remove_file(path)).map(drop)
    }

    fn touch(&self, key: &str) {
        let _ =
            OpenOptions::new().write(true).open(self.path(key)).and_then(|file| file.set_modified(SystemTime::now()));
    }

    fn stat(&self, key: &str) -> Result<Option<Stat>> {
        self.if_present(key, |path| {
            let metadata = fs::metadata(path)?;
            let modified = metadata.modified()?.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
            Ok(Stat { size: metadata.len(), modified_ms: modified.as_millis() as u64, tag: None })
        })
    }

    fn stats(&self, key: &str) -> Result<Vec<(String, Stat)>> {
        let with_stat = |name: String| Ok(self.stat(&format!("{key}/{name}"))?.map(|stat| (name, stat)));
        self.list(key)?.into_iter().map(with_stat).filter_map(Result::transpose).collect()
    }

    /// The lock is shared, as an exclusive one keeps readers out on some file systems.
    fn lock(&self, key: &str) -> Option<File> {
        File::open(self.path(key)).ok().filter(|file| file.lock_shared().is_ok())
    }

    fn is_locked(&self, key: &str) -> bool {
        // NFS wants the right to write for this, which another user's file may not give.
        let file = OpenOptions::new().write(true).open(self.path(key)).or_else(|_| File::open(self.path(key)));
        file.is_ok_and(|file| matches!(file.try_lock(), Err(TryLockError::WouldBlock)))
    }
}

impl Disk {
    fn at<T>(&self, key: &str, work: impl FnOnce(&Path) -> io::Result<T>) -> Result<T> {
        let path = if key.is_empty() { self.0.clone() } else { self.path(key) };
        work(&path).map_err(|cause| Error::io(&path, cause))
    }

    fn if_present<T>(&self, key: &str, work: impl FnOnce(&Path) -> io::Result<T>) -> Result<Option<T>> {
        self.at(key, |path| match work(path) {
            // NFS reports a stale handle for a file that another machine has removed.
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::StaleNetworkFileHandle) => Ok(None),
            result => result.map(Some),
        })
    }
}
