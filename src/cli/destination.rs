//! A file that a command writes at its end. It appears whole or not at all, and replaces only one of its own kind.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use super::console::stdout_error;
use crate::{Error, Result};

const HEAD_BYTES: u64 = 256;

pub(super) struct Destination(PathBuf);

impl Destination {
    /// Refuses a wrong place now, and not after the inputs have been read. `mark` is near the start of such a file.
    pub(super) fn new(path: &Path, option: &str, mark: &str) -> Result<Self> {
        let (destination, shown) = (Self(path.into()), path.display());
        if path.is_dir() {
            return Err(Error::config(format!("{shown} is a folder; {option} takes the name of a file")));
        }
        if destination.is_stream() {
            return Ok(destination);
        }
        if !folder_of(path).is_dir() {
            return Err(Error::config(format!(
                "cannot write {shown}: there is no folder {}",
                folder_of(path).display()
            )));
        }
        // With a glob such as `traces/*` after the option, the first trace would be overwritten.
        let mut head = Vec::new();
        let _ = File::open(path).and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut head));
        if !head.is_empty() && !String::from_utf8_lossy(&head).to_lowercase().contains(mark) {
            let cause = format!("{option} would overwrite a file of another kind; remove it, or name a new one");
            return Err(Error::input(path, cause));
        }
        Ok(destination)
    }

    /// Whether it is written to, and cannot be replaced. `/dev/stdout` may lead to a plain file that a shell has open.
    fn is_stream(&self) -> bool {
        let is_descriptor = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"].iter().any(|it| self.0.starts_with(it));
        is_descriptor || self.0.metadata().is_ok_and(|metadata| !metadata.is_file())
    }

    pub(super) fn save(&self, write: impl FnOnce(&File) -> io::Result<()>) -> Result<()> {
        let saved = match self.is_stream() {
            true => File::options().append(true).open(&self.0).and_then(|file| write(&file)),
            false => self.replace(write),
        };
        saved.map_err(|cause| match cause.kind() {
            io::ErrorKind::BrokenPipe => stdout_error(cause),
            _ => Error::io(&self.0, cause),
        })
    }

    pub(super) fn save_text(&self, text: &str) -> Result<()> {
        self.save(|mut file| file.write_all(text.as_bytes()))
    }

    /// A link stays a link, and a file keeps its permissions.
    fn replace(&self, write: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
        let path = self.0.canonicalize().unwrap_or_else(|_| self.0.clone());
        // A temporary file's own permissions would keep everyone else out.
        let draft =
            tempfile::Builder::new().prefix(".lagline-").make_in(folder_of(&path), |it| File::create_new(it))?;
        path.metadata().map_or(Ok(()), |old| draft.as_file().set_permissions(old.permissions()))?;
        write(draft.as_file())?;
        draft.as_file().sync_data()?;
        draft.persist(path).map(drop).map_err(|error| error.error)
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
