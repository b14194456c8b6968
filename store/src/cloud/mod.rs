//! Object storage, behind calls that block as those to a file system do.

#[cfg(feature = "cloud")]
mod client;
#[cfg(feature = "cloud")]
mod connect;
#[cfg(feature = "cloud")]
mod explain;
mod object;
#[cfg(feature = "cloud")]
mod runtime;

use std::fmt::{self, Debug, Display};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use lagline_core::{Error, Result};

#[cfg(feature = "cloud")]
use self::connect::connect;
pub use self::object::{Object, ObjectReader};

const SCHEMES: [&str; 8] = ["s3", "s3a", "gs", "az", "azure", "adl", "abfs", "abfss"];
/// How much of a Parquet file's end is fetched to open it.
pub const TAIL_BYTES: u64 = 32 << 10;
/// The most bytes in one request, which has a time limit.
const BLOCK_BYTES: u64 = 8 << 20;
/// How many requests for one object are under way at once.
const BLOCKS_AT_ONCE: usize = 4;

/// Whether `path` names something in object storage, as `s3://bucket/key` does.
pub fn is_address(path: &Path) -> bool {
    path.to_str().and_then(|text| text.split_once("://")).is_some_and(|(scheme, _)| SCHEMES.contains(&scheme))
}

/// Whether the error comes from object storage, and so says nothing about the content that was being read.
pub fn is_failure(error: &io::Error) -> bool {
    error.get_ref().is_some_and(|cause| cause.is::<Failure>())
}

#[derive(Debug)]
struct Failure(String);

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Failure {}

pub(crate) fn failure(kind: io::ErrorKind, cause: impl Into<String>) -> io::Error {
    io::Error::new(kind, Failure(cause.into()))
}

/// What is known of an object without reading it.
#[derive(Clone, Debug)]
pub struct Stat {
    /// In bytes.
    pub size: u64,
    /// When it was written by the server's clock, in ms from the Unix epoch.
    pub modified_ms: u64,
    /// Changes with its content.
    pub tag: Option<String>,
}

/// The names directly under a prefix, sorted. Those without a [`Stat`] are prefixes themselves.
pub type Listing = Vec<(String, Option<Stat>)>;

/// A request that is under way. Calling it waits for the answer.
pub type Pending<T> = Box<dyn FnOnce() -> io::Result<T> + Send>;

/// The requests to one bucket. A missing object is an error of the kind `NotFound`, and nothing else is.
pub trait Bucket: Debug + Send + Sync {
    /// Looks an object up.
    fn stat(&self, key: &str) -> io::Result<Stat>;
    /// What lies directly under `prefix`.
    fn list(&self, prefix: &str) -> io::Result<Listing>;
    /// Whether any object lies under `prefix`.
    fn has_any(&self, prefix: &str) -> io::Result<bool>;
    /// Starts to read an object or a range of it. With a `tag`, the object must still have that.
    fn get(&self, key: &str, range: Option<Range<u64>>, tag: Option<&str>) -> Pending<Bytes>;
    /// Writes an object.
    fn put(&self, key: &str, content: &[u8]) -> io::Result<()>;
    /// Writes an object unless there is one. Returns whether it did.
    fn put_if_absent(&self, key: &str, content: &[u8]) -> io::Result<bool>;
    /// Writes a file as an object, in bounded memory.
    fn upload(&self, key: &str, file: &File) -> io::Result<()>;
    /// Has the server copy an object.
    fn copy(&self, from: &str, to: &str) -> io::Result<()>;
    /// Removes an object.
    fn delete(&self, key: &str) -> io::Result<()>;
}

/// A key or a prefix in a bucket.
#[derive(Clone, Debug)]
pub struct Place {
    /// Where it lies.
    pub bucket: Arc<dyn Bucket>,
    /// Such as `s3://bucket`.
    root: Arc<str>,
    /// With no `/` at either end.
    pub key: String,
}

impl Place {
    /// Reads an [address](is_address), and makes no request. The key is taken as it is written, with no escapes.
    pub fn parse(path: &Path) -> Result<Self> {
        let text = path.to_string_lossy();
        let (scheme, rest) = text.split_once("://").unwrap_or_default();
        let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
        let has_password = bucket.contains(':') && rest.contains('@');
        let query = rest.split_once('?').map_or("", |(_, query)| query);
        if has_password || query.contains("sig=") || query.contains("Signature=") {
            return Err(Error::config(format!(
                "{scheme}:// addresses take no credentials; set them in the environment"
            )));
        }
        if bucket.is_empty() || !bucket.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.@".contains(&byte)) {
            return Err(Error::input(path, format!("it names no bucket; write {scheme}://BUCKET/KEY")));
        }
        let root: Arc<str> = format!("{scheme}://{bucket}").into();
        let bucket = connect(&root).map_err(|cause| Error::input(path, cause))?;
        Ok(Self { bucket, root, key: key.trim_matches('/').into() })
    }

    /// Another key in the same bucket.
    #[must_use]
    pub fn with_key(&self, key: &str) -> Self {
        Self { key: key.trim_matches('/').into(), ..self.clone() }
    }

    /// What is called `name` under this prefix.
    #[must_use]
    pub fn join(&self, name: &str) -> Self {
        self.with_key(&format!("{}/{name}", self.key))
    }

    /// Its address.
    pub fn path(&self) -> PathBuf {
        format!("{}/{}", self.root, self.key).into()
    }

    /// What lies directly under it.
    pub fn list(&self) -> Result<Listing> {
        self.bucket.list(&self.key).map_err(|cause| Error::io(self.path(), cause))
    }
}

#[cfg(not(feature = "cloud"))]
fn connect(_: &str) -> Result<Arc<dyn Bucket>, String> {
    Err("this lagline was built without object storage; build it with the feature `cloud`".into())
}

/// `None` in place of the error for a missing object.
pub fn if_present<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}
