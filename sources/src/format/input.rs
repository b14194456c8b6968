//! One file, and its decompressed content.

use std::fmt;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use lagline_core::{Error, Result, decode, lock};
use lagline_store::Contents;
use lagline_store::cloud::{self, Object, Place};
use xxhash_rust::xxh3::xxh3_64;

pub(crate) const HEAD_BYTES: u64 = 64 << 10;
/// What messages call standard input.
pub(crate) const STDIN: &str = "standard input";
const COMPRESSED_BUFFER_BYTES: usize = 64 << 10;
/// So many of its last bytes show whether a file is still the one that was found.
const END_BYTES: u64 = 256;
/// Real traces decompress to 10 to 100 times their size.
const MAX_COMPRESSION_RATIO: u64 = 1000;
/// The ratio is not checked for content smaller than this.
const RATIO_FREE_BYTES: u64 = 256 << 20;

#[derive(Clone, Copy, Default, PartialEq)]
enum Compression {
    #[default]
    Plain,
    Gzip,
    Zstd,
    Xz,
    Bzip2,
}

impl Compression {
    fn of(start: &[u8]) -> Self {
        match start {
            [0x1f, 0x8b, ..] => Self::Gzip,
            // Parallel zstd begins with a frame that is to be skipped.
            [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => Self::Zstd,
            [0xfd, b'7', b'z', b'X'] => Self::Xz,
            [b'B', b'Z', b'h', b'1'..=b'9'] => Self::Bzip2,
            _ => Self::Plain,
        }
    }
}

/// Whether an error of a [`Content`] is one of the disk or the network. Any other means damaged compression.
pub fn is_read_failure(error: &io::Error) -> bool {
    error.raw_os_error().is_some() || cloud::is_failure(error) || error.get_ref().is_some_and(|it| it.is::<Changed>())
}

#[derive(Debug)]
struct Changed;

impl fmt::Display for Changed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("it was truncated or replaced while it was read; read it again, or follow it")
    }
}

impl std::error::Error for Changed {}

/// The last of a file's first `size` bytes.
pub(crate) fn end_of(file: &File, size: u64) -> io::Result<Vec<u8>> {
    bytes_at(file, size.saturating_sub(END_BYTES), size.min(END_BYTES) as usize)
}

/// A file as it was when it was found: what is appended later is not read.
pub struct Input {
    path: PathBuf,
    /// The copy of a pipe.
    spool: Option<Arc<File>>,
    /// Where it begins in the spool, if it shares that with the other members of an archive.
    start: Option<u64>,
    /// Set if it lies in object storage.
    object: Option<Object>,
    /// Set for some lines of a followed file, which then are all its content.
    excerpt: Option<Excerpt>,
    size: u64,
    /// Of a file, the hash of its [end](end_of) when it was found.
    end_hash: Option<u64>,
    compression: Compression,
    /// How many of its bytes count as done in the progress.
    pub(super) reported: AtomicU64,
}

struct Excerpt {
    /// The start of the file itself, so that all its excerpts are read alike.
    head: Vec<u8>,
    content: bytes::Bytes,
}

impl Input {
    /// Plain `content` from the file that starts with `head`.
    pub(crate) fn excerpt(path: &Path, head: &[u8], content: Vec<u8>) -> Self {
        let (size, excerpt) = (content.len() as u64, Some(Excerpt { head: head.into(), content: content.into() }));
        Self { excerpt, size, reported: size.into(), ..Self::empty(path) }
    }

    pub(crate) fn object(path: &Path, object: Object) -> Result<Self> {
        let compression = Compression::of(&object.read(0..4).map_err(|error| Error::io(path, error))?);
        Ok(Self { size: object.size(), object: Some(object), compression, ..Self::empty(path) })
    }

    /// The member of an archive that was copied to these bytes of `spool`.
    pub(crate) fn member(path: &Path, spool: &Arc<File>, bytes: Range<u64>) -> io::Result<Self> {
        let magic = bytes_at(spool, bytes.start, 4)?;
        let (start, size, compression) = (Some(bytes.start), bytes.end - bytes.start, Compression::of(&magic));
        Ok(Self { spool: Some(spool.clone()), start, size, compression, ..Self::empty(path) })
    }

    fn empty(path: &Path) -> Self {
        let (spool, start, object, excerpt, size, end_hash, compression, reported) = Default::default();
        Self { path: path.into(), spool, start, object, excerpt, size, end_hash, compression, reported }
    }

    /// A file, an object, or a pipe, which is read to its end at once.
    pub fn open(path: &Path) -> Result<Self> {
        if cloud::is_address(path) {
            let place = Place::parse(path)?;
            let stat = place.bucket.stat(&place.key).map_err(|error| Error::io(path, error))?;
            return Self::object(path, Object::new(&place, &stat));
        }
        let open = || {
            let mut file = File::open(path)?;
            let spool = if file.metadata()?.is_file() { None } else { Some(spool(&mut file)?) };
            Self::new(path, spool)
        };
        open().map_err(|error| Error::io(path, error))
    }

    /// Standard input. It can be read only once, so all sources of the process share one copy.
    pub(crate) fn stdin() -> Result<Self> {
        static COPY: Mutex<Option<Arc<File>>> = Mutex::new(None);
        let path = Path::new(STDIN);
        let mut copy = lock(&COPY);
        if copy.is_none() {
            *copy = Some(spool(&mut io::stdin().lock()).map_err(|error| Error::io(path, error))?);
        }
        Self::new(path, copy.clone()).map_err(|error| Error::io(path, error))
    }

    pub(crate) fn new(path: &Path, spool: Option<Arc<File>>) -> io::Result<Self> {
        let mut input = Self { spool, ..Self::empty(path) };
        let file = input.stored_file()?;
        input.size = file.metadata()?.len();
        input.end_hash = Some(xxh3_64(&end_of(&file, input.size)?));
        input.compression = Compression::of(&bytes_at(&file, 0, 4)?);
        Ok(input)
    }

    /// Its name in messages. Use [`content`](Self::content) or [`file`](Self::file) to read it.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Its size in bytes, as stored.
    pub fn size(&self) -> u64 {
        self.size
    }

    pub(crate) fn is_compressed(&self) -> bool {
        self.compression != Compression::Plain
    }

    /// Its decompressed content from the start. A compressed stream that is cut gives what it can, and then an error.
    pub fn content(&self) -> Result<Content> {
        if let Some(Excerpt { content, .. }) = &self.excerpt {
            let reader = Box::new(io::Cursor::new(content.clone()));
            return Ok(Content { reader, position: Arc::new(self.size.into()), decompressed: 0 });
        }
        let open = || {
            let position = Arc::new(AtomicU64::new(0));
            let origin = match &self.object {
                Some(object) => Origin::Object(object.reader()),
                None => Origin::File(self.stored_file()?, self.start.unwrap_or(0)),
            };
            let stored = Stored { origin, position: position.clone(), size: self.size, end_hash: self.end_hash };
            let buffered = |stored| BufReader::with_capacity(COMPRESSED_BUFFER_BYTES, stored);
            let reader: Box<dyn Read + Send> = match self.compression {
                Compression::Plain => Box::new(stored),
                Compression::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(buffered(stored))),
                Compression::Zstd => Box::new(zstd::Decoder::with_buffer(buffered(stored))?),
                Compression::Xz => Box::new(lzma_rust2::XzReader::new(buffered(stored), true)),
                Compression::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(buffered(stored))),
            };
            Ok(Content { reader, position, decompressed: 0 })
        };
        open().map_err(|error| Error::io(&self.path, error))
    }

    /// The same as UTF-8: without a byte-order mark, and decoded if that says UTF-16. Invalid bytes are left in.
    pub fn text(&self) -> Result<Content> {
        let content = self.content()?;
        Ok(Content { reader: Box::new(decode::utf8(content.reader)), ..content })
    }

    /// Its decompressed content as a file, for formats that seek. The file's cursor may be anywhere.
    pub fn file(&self) -> Result<File> {
        let file = match self.compression {
            Compression::Plain if self.excerpt.is_none() && self.object.is_none() && self.start.is_none() => {
                self.stored_file()
            }
            _ => spool(&mut self.content()?),
        };
        file.and_then(|file| file.try_clone()).map_err(|error| Error::io(&self.path, error))
    }

    /// Like [`file`](Self::file), but an object that is not compressed stays where it is.
    pub fn seekable(&self) -> Result<Contents> {
        match &self.object {
            Some(object) if !self.is_compressed() => Ok(Contents::Object(object.clone())),
            _ => self.file().map(Contents::File),
        }
    }

    /// The start of its content.
    pub fn head(&self) -> Result<Vec<u8>> {
        if let Some(excerpt) = &self.excerpt {
            return Ok(excerpt.head.clone());
        }
        let mut head = Vec::new();
        match self.content()?.take(HEAD_BYTES).read_to_end(&mut head) {
            Err(error) if is_read_failure(&error) => Err(Error::io(&self.path, error)),
            Err(error) if head.is_empty() => Err(Error::input(&self.path, format!("cannot be read: {error}"))),
            _ => Ok(head),
        }
    }

    /// Gives back an error of its [`Content`] that means damaged compression. Any other is a failure.
    pub(crate) fn damage(&self, error: io::Error) -> Result<io::Error> {
        let is_failure = is_read_failure(&error) || error.kind() == io::ErrorKind::FileTooLarge;
        if is_failure { Err(Error::io(&self.path, error)) } else { Ok(error) }
    }

    /// Takes back the progress of a pass that nobody was shown.
    pub(crate) fn reset_progress(&self) {
        self.reported.store(0, Relaxed);
    }

    fn stored_file(&self) -> io::Result<Arc<File>> {
        self.spool.clone().map_or_else(|| File::open(&self.path).map(Arc::new), Ok)
    }
}

/// The decompressed bytes of an [`Input`]. It has no buffer of its own.
pub struct Content {
    reader: Box<dyn Read + Send>,
    position: Arc<AtomicU64>,
    decompressed: u64,
}

impl Content {
    /// How many stored bytes have been read.
    pub fn position(&self) -> u64 {
        self.position.load(Relaxed)
    }
}

impl Read for Content {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        check_decompressed(self.decompressed, self.position())?;
        let count = self.reader.read(buffer)?;
        self.decompressed += count as u64;
        Ok(count)
    }
}

/// Fails once `stored` bytes have decompressed to more than any real recording does.
pub(crate) fn check_decompressed(decompressed: u64, stored: u64) -> io::Result<()> {
    if decompressed > RATIO_FREE_BYTES.max(stored.saturating_mul(MAX_COMPRESSION_RATIO)) {
        let cause = format!("it decompresses to more than {MAX_COMPRESSION_RATIO} times its size");
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, cause));
    }
    Ok(())
}

enum Origin {
    /// With where in it to begin. It is read by position, as a spool's cursor is shared.
    File(Arc<File>, u64),
    Object(cloud::ObjectReader),
}

struct Stored {
    origin: Origin,
    position: Arc<AtomicU64>,
    size: u64,
    end_hash: Option<u64>,
}

impl Read for Stored {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let position = self.position.load(Relaxed);
        let wanted = (self.size - position).min(buffer.len() as u64) as usize;
        let count = match &mut self.origin {
            Origin::File(file, start) => {
                let count = read_at(file, &mut buffer[..wanted], *start + position)?;
                // Only once they are read is it known that the bytes are not those of the file's successor.
                if self.end_hash.is_some() && self.end_hash != Some(xxh3_64(&end_of(file, self.size)?)) {
                    return Err(io::Error::other(Changed));
                }
                count
            }
            Origin::Object(object) => object.read(buffer)?,
        };
        self.position.store(position + count as u64, Relaxed);
        Ok(count)
    }
}

/// At most `length` bytes from `position` on.
pub(crate) fn bytes_at(file: &File, position: u64, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length];
    let count = read_at(file, &mut bytes, position)?;
    bytes.truncate(count);
    Ok(bytes)
}

fn read_at(file: &File, buffer: &mut [u8], position: u64) -> io::Result<usize> {
    #[cfg(unix)]
    return std::os::unix::fs::FileExt::read_at(file, buffer, position);
    #[cfg(windows)]
    return std::os::windows::fs::FileExt::seek_read(file, buffer, position);
}

fn spool(from: &mut impl Read) -> io::Result<Arc<File>> {
    let mut file = tempfile::tempfile()?;
    io::copy(from, &mut file)?;
    Ok(Arc::new(file))
}
