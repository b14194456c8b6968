//! A store under a prefix in object storage. `docs/object-storage.md` says how it does without moves and locks.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use super::folder::{Contents, Lease, Storage, now_ms};
use super::layout;
use crate::cloud::{self, Bucket, Object, Place, Stat, if_present};
use crate::stats::lock;
use crate::{Error, Result};

/// A writer that has given no sign of life for this long is taken for dead.
pub(super) const SILENCE: Duration = Duration::from_secs(60 * 60);
const HEARTBEAT: Duration = Duration::from_secs(5 * 60);
/// A prefix exists only while an object lies under it.
const MARKER: &str = "store";
/// How often to try a record that the server says is being written just now.
const CONFLICT_TRIES: u32 = 10;

#[derive(Debug)]
pub(super) struct Prefix {
    root: PathBuf,
    place: Place,
    /// The created files that have not been uploaded, by their keys. They are temporary files.
    drafts: Mutex<HashMap<String, File>>,
    /// Whether a record may have been made though its request failed. Then its files have to stay.
    is_in_doubt: AtomicBool,
}

impl Prefix {
    pub(super) fn new(root: &Path, place: Place) -> Self {
        Self { root: root.into(), place, drafts: Mutex::default(), is_in_doubt: false.into() }
    }

    fn at<T>(&self, key: &str, request: impl FnOnce(&dyn Bucket, &str) -> io::Result<T>) -> Result<T> {
        let place = self.place.join(key);
        request(&*place.bucket, &place.key).map_err(|cause| Error::io(place.path(), cause))
    }

    fn stat(&self, key: &str) -> Result<Option<Stat>> {
        self.at(key, |bucket, key| if_present(bucket.stat(key)))
    }

    fn create_record(&self, key: &str, content: &[u8]) -> Result<bool> {
        for tries in 1..=CONFLICT_TRIES {
            if self.at(key, |bucket, key| bucket.put_if_absent(key, content))? {
                return Ok(true);
            }
            // A request that was repeated can have been refused because of its own first try.
            if let Some(found) = self.read(key)? {
                return Ok(found == content);
            }
            std::thread::sleep(Duration::from_millis(50) * tries);
        }
        Err(Error::input(self.path(key), "the server neither takes this record nor has one"))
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
        let create = || self.at(&format!("{first}/{MARKER}"), |bucket, key| bucket.put_if_absent(key, b"\n"));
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

    fn find(&self, keys: &[String; 3]) -> Result<Option<(usize, Contents)>> {
        // Nearly every file is at its second place.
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
        self.create_record(key, content).inspect_err(|_| self.is_in_doubt.store(true, Relaxed))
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
        if self.is_in_doubt.load(Relaxed) {
            return Err(Error::input(self.path(key), "it is kept, as a commit that failed may yet count"));
        }
        lock(&self.drafts).remove(key);
        self.at(key, |bucket, key| if_present(bucket.delete(key)).map(drop))
    }

    fn age(&self, key: &str) -> Result<Option<Duration>> {
        Ok(self.stat(key)?.map(|stat| age(stat.modified_ms)))
    }

    fn ages(&self, key: &str) -> Result<Vec<(String, Option<Duration>)>> {
        let listing = self.place.join(key).list()?;
        Ok(listing.into_iter().map(|(name, stat)| (name, stat.map(|stat| age(stat.modified_ms)))).collect())
    }

    fn take_lease(&self, key: &str) -> Result<Option<Lease>> {
        self.at(key, |bucket, key| bucket.put(key, b"\n"))?;
        // The signs of life go to another object, so that they cannot bring back a lease that was revoked.
        Heartbeat::start(self.place.join(&format!("{key}.alive"))).map(|heartbeat| Some(Lease::of(heartbeat)))
    }

    fn inherit_lease(&self, _: &str) -> Option<Lease> {
        None
    }

    fn check_lease(&self, key: &str) -> Result<()> {
        let cause = "this writer was silent for an hour, and another has cleared up after it; run again";
        self.stat(key)?.map(drop).ok_or_else(|| Error::input(&self.root, cause))
    }

    fn silences(&self, own_lease: &str) -> Result<Vec<(String, Duration)>> {
        let listing = self.place.join(layout::STAGING).list()?;
        let entries = || listing.iter().filter_map(|(name, stat)| Some((name, stat.as_ref()?.modified_ms)));
        let mut last_signs = HashMap::new();
        for (name, ms) in entries() {
            last_signs.entry(layout::owner(name)).and_modify(|last| *last = ms.max(*last)).or_insert(ms);
        }
        // Only the server's clock counts.
        let now_ms = self.stat(own_lease)?.map_or(0, |stat| stat.modified_ms);
        let silence = |name| Duration::from_millis(now_ms.saturating_sub(last_signs[layout::owner(name)]));
        Ok(entries().map(|(name, _)| (name.clone(), silence(name))).collect())
    }
}

fn age(modified_ms: u64) -> Duration {
    Duration::from_millis(now_ms().saturating_sub(modified_ms))
}

/// Writes an object now and then, until it is dropped.
#[derive(Debug)]
struct Heartbeat {
    _stop: Sender<()>,
}

impl Heartbeat {
    fn start(place: Place) -> Result<Self> {
        let (stop, stopped) = mpsc::channel();
        let beat = move || {
            while stopped.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout) {
                // A lease outlasts several that fail.
                let _ = place.bucket.put(&place.key, b"\n");
            }
        };
        std::thread::Builder::new().name("lagline-lease".into()).spawn(beat).map_err(Error::other)?;
        Ok(Self { _stop: stop })
    }
}
