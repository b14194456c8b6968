//! A bucket's requests, made by the `object_store` library.

use std::collections::VecDeque;
use std::fmt;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use futures::TryStreamExt;
use object_store::path::Path as Key;
use object_store::{Error, GetOptions, MultipartUpload, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode};

use super::explain::explain;
use super::{BLOCK_BYTES, BLOCKS_AT_ONCE, Bucket, Listing, Pending, Stat, runtime};

type Store = Arc<dyn ObjectStore>;

/// Retries little until the server has answered once, so a wrong endpoint fails fast and a short outage does not.
pub(super) struct Client {
    fail_fast: Store,
    retrying: Store,
    has_answered: Arc<AtomicBool>,
}

impl Client {
    pub(super) fn new(fail_fast: Store, retrying: Store) -> Self {
        Self { fail_fast, retrying, has_answered: Arc::default() }
    }

    fn start<T, F>(&self, key: &str, request: impl FnOnce(Store, Key) -> F) -> Pending<T>
    where
        T: Send + 'static,
        F: Future<Output = object_store::Result<T>> + Send + 'static,
    {
        let has_answered = self.has_answered.clone();
        let store = if has_answered.load(Relaxed) { &self.retrying } else { &self.fail_fast };
        let request = Key::parse(key).map(|key| request(store.clone(), key));
        runtime::start(async move {
            let request = request.map_err(|error| explain(error.into()))?;
            request.await.inspect(|_| has_answered.store(true, Relaxed)).map_err(explain)
        })
    }
}

/// The library's own form shows credentials.
impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").finish_non_exhaustive()
    }
}

impl Bucket for Client {
    fn stat(&self, key: &str) -> io::Result<Stat> {
        self.start(key, |store, key| async move { store.head(&key).await.map(stat) })()
    }

    fn list(&self, prefix: &str) -> io::Result<Listing> {
        self.start(prefix, |store, prefix| async move {
            let found = store.list_with_delimiter(Some(&prefix)).await?;
            let folders = found.common_prefixes.into_iter().map(|key| (key, None));
            let objects = found.objects.into_iter().map(|meta| (meta.location.clone(), Some(stat(meta))));
            // Some programs mark a folder with an object of its name.
            let members = folders.chain(objects).filter(|(key, _)| *key != prefix);
            let mut listing: Listing = members.filter_map(|(key, stat)| Some((key.filename()?.into(), stat))).collect();
            listing.sort_by(|a, b| a.0.cmp(&b.0));
            Ok(listing)
        })()
    }

    fn has_any(&self, prefix: &str) -> io::Result<bool> {
        self.start(prefix, |store, prefix| async move { Ok(store.list(Some(&prefix)).try_next().await?.is_some()) })()
    }

    fn get(&self, key: &str, range: Option<Range<u64>>, tag: Option<&str>) -> Pending<Bytes> {
        let options = GetOptions { range: range.map(Into::into), if_match: tag.map(Into::into), ..Default::default() };
        self.start(key, |store, key| async move { store.get_opts(&key, options).await?.bytes().await })
    }

    fn put(&self, key: &str, content: &[u8]) -> io::Result<()> {
        let content = content.to_vec().into();
        self.start(key, |store, key| async move { store.put(&key, content).await.map(drop) })()
    }

    fn put_if_absent(&self, key: &str, content: &[u8]) -> io::Result<bool> {
        let content = content.to_vec().into();
        self.start(key, |store, key| async move {
            match store.put_opts(&key, content, PutMode::Create.into()).await {
                Err(Error::AlreadyExists { .. }) => Ok(false),
                outcome => outcome.map(|_| true),
            }
        })()
    }

    fn upload(&self, key: &str, mut file: &File) -> io::Result<()> {
        file.rewind()?;
        if file.metadata()?.len() <= BLOCK_BYTES {
            return self.put(key, &next_part(file)?);
        }
        let mut upload = self.start(key, |store, key| async move { store.put_multipart(&key).await })()?;
        let sent = send_parts(file, upload.as_mut());
        runtime::start(async move {
            if sent.is_ok() {
                return upload.complete().await.map(drop).map_err(explain);
            }
            let _ = upload.abort().await;
            sent
        })()
    }

    fn copy(&self, from: &str, to: &str) -> io::Result<()> {
        let to = Key::parse(to);
        self.start(from, |store, from| async move { store.copy(&from, &to?).await })()
    }

    fn delete(&self, key: &str) -> io::Result<()> {
        self.start(key, |store, key| async move { store.delete(&key).await })()
    }
}

fn stat(meta: ObjectMeta) -> Stat {
    Stat { size: meta.size, modified_ms: meta.last_modified.timestamp_millis().max(0) as u64, tag: meta.e_tag }
}

fn next_part(file: &File) -> io::Result<Vec<u8>> {
    let mut part = Vec::new();
    file.take(BLOCK_BYTES).read_to_end(&mut part).map(|_| part)
}

fn send_parts(file: &File, upload: &mut dyn MultipartUpload) -> io::Result<()> {
    let mut pending: VecDeque<Pending<()>> = VecDeque::new();
    loop {
        let part = next_part(file)?;
        if part.is_empty() {
            return pending.into_iter().try_for_each(|sent| sent());
        }
        let request = upload.put_part(part.into());
        pending.push_back(runtime::start(async move { request.await.map_err(explain) }));
        if pending.len() == BLOCKS_AT_ONCE {
            pending.pop_front().map_or(Ok(()), |sent| sent())?;
        }
    }
}
