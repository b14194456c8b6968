//! A store under a prefix in object storage. `docs/store.md` says how it does without moves and locks.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use lagline_core::{Error, Result, lock};

use super::backend::{Contents, Storage};
use crate::cloud::{self, Bucket, Object, Place, Stat, if_present};

/// A prefix exists only while an object lies under it.
const MARKER: &str = "store";

#[derive(Debug)]
pub(crate) struct Prefix {
    root: PathBuf,
    place: Place,
    /// The created files that have not been uploaded, by their keys. They are temporary files.
    drafts: Mutex<HashMap<String, File>>,
}

impl Prefix {
    pub(crate) fn new(root: &Path, place: Place) -> Self {
        Self { root: root.into(), place, drafts: Mutex::default() }
    }

    fn at<T>(&self, key: &str, request: impl FnOnce(&dyn Bucket, &str) -> io::Result<T>) -> Result<T> {
        let place = self.place.join(key);
        request(&*place.bucket, &place.key).map_err(|cause| Error::io(place.path(), cause))
    }
}

impl Storage for Prefix {
    fn root(&self) -> &Path {
        &self.root
    }

    fn has_folder(&self, key: &str) -> bool {
        self.at(key, |bucket, key| bucket.has_any(key)).unwrap_or(false)
    }

    fn check_root(&self) -> Result<()> {
        let missing = || cloud::failure(ErrorKind::NotFound, "no such object or prefix");
        self.at("", |bucket, key| bucket.has_any(key)?.then_some(()).ok_or_else(missing))
    }

    /// Also refuses a server that would let two writers make the same record.
    fn create_root(&self, first: &str) -> Result<()> {
        let marker = format!("{first}/{MARKER}");
        let create = || match self.create_if_absent(&marker, "", b"\n") {
            Err(_) if matches!(self.stat(&marker), Ok(Some(_))) => Ok(false),
            created => created,
        };
        if create()? && create()? {
            return Err(Error::input(&self.root, "this server ignores If-None-Match, which a store's commits need"));
        }
        Ok(())
    }

    fn create_folder(&self, _: &str) -> Result<()> {
        Ok(())
    }

    fn list(&self, key: &str) -> Result<Vec<String>> {
        Ok(self.place.join(key).list()?.into_iter().map(|(name, _)| name).collect())
    }

    fn read(&self, key: &str) -> Result<Option<Vec<u8>>> {
        self.at(key, |bucket, key| if_present(bucket.get(key, None, None)().map(Vec::from)))
    }

    fn write(&self, key: &str, content: &[u8]) -> Result<()> {
        self.at(key, |bucket, key| bucket.put(key, content))
    }

    fn find(&self, keys: &[String; 3]) -> Result<Option<(usize, Contents)>> {
        // Nearly every file is published, so that key is tried first.
        const ORDER: [usize; 4] = [1, 0, 1, 2];
        if lock(&self.drafts).contains_key(&keys[0]) {
            self.hand_in(&keys[0])?;
        }
        for (tried, index) in ORDER.into_iter().enumerate() {
            if let Some(stat) = self.stat(&keys[index])? {
                let places = ORDER[tried..].iter().map(|index| self.place.join(&keys[*index]).key).collect();
                let object = Object::moving(self.place.bucket.clone(), places, stat.size);
                return Ok(Some((index, Contents::Object(object))));
            }
        }
        Ok(None)
    }

    fn create(&self, key: &str) -> Result<File> {
        let draft = tempfile::tempfile().and_then(|file| Ok((file.try_clone()?, file)));
        let (kept, given) = draft.map_err(|cause| Error::io(std::env::temp_dir(), cause))?;
        lock(&self.drafts).insert(key.into(), kept);
        Ok(given)
    }

    fn hand_in(&self, key: &str) -> Result<()> {
        let mut drafts = lock(&self.drafts);
        drafts.get(key).map_or(Ok(()), |file| self.at(key, |bucket, key| bucket.upload(key, file)))?;
        drafts.remove(key);
        Ok(())
    }

    fn create_if_absent(&self, key: &str, _: &str, content: &[u8]) -> Result<bool> {
        self.at(key, |bucket, key| bucket.put_if_absent(key, content))
    }

    fn rename(&self, from: &str, to: &str) -> Result<bool> {
        let to = self.place.join(to).key;
        match self.at(from, |bucket, from| if_present(bucket.copy(from, &to))) {
            Ok(Some(())) => self.remove(from).map(|()| true),
            Ok(None) => Ok(false),
            // Servers differ in what they answer if the object is missing.
            Err(error) => self.stat(from)?.map_or(Ok(false), |_| Err(error)),
        }
    }

    fn remove(&self, key: &str) -> Result<()> {
        lock(&self.drafts).remove(key);
        self.at(key, |bucket, key| if_present(bucket.delete(key)).map(drop))
    }

    fn stat(&self, key: &str) -> Result<Option<Stat>> {
        self.at(key, |bucket, key| if_present(bucket.stat(key)))
    }

    fn stats(&self, key: &str) -> Result<Vec<(String, Stat)>> {
        Ok(self.place.join(key).list()?.into_iter().filter_map(|(name, stat)| Some((name, stat?))).collect())
    }
}
