//! The members of a tar or zip archive. Those that hold timings are copied to one temporary file.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use lagline_core::{Error, NoticeKind, Result};

use super::{InputFile, Search, is_hidden};
use crate::format::{HEAD_BYTES, Input, check_decompressed};
use crate::unreadable;

/// A member is copied this much at a time. The first piece is enough to tell its format, even if it is compressed.
const PIECE_BYTES: u64 = 16 * HEAD_BYTES;
const MAX_MEMBERS: usize = 1_000_000;
const EXTENSIONS: [&str; 7] = ["tar", "tgz", "txz", "tbz", "tbz2", "tzst", "zip"];

#[derive(Clone, Copy)]
pub(super) enum Archive {
    Tar,
    Zip,
}

impl Archive {
    /// Checkpoints are archives too, so in a folder the name has to say that it is one.
    pub(super) fn of(input: &Input, is_named: bool) -> Result<Option<Self>> {
        let name = input.path().file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let is_called_so = name.rsplit('.').take(2).any(|extension| EXTENSIONS.contains(&extension));
        if !(is_named || is_called_so) || unreadable::advice(input.path(), &[]).is_some() {
            return Ok(None);
        }
        let head = input.head()?;
        let is_tar = head.get(257..262) == Some(b"ustar");
        // A zip without members has only its end record.
        let is_zip = head.starts_with(b"PK\x03\x04") || head.starts_with(b"PK\x05\x06");
        Ok(if is_zip { Some(Self::Zip) } else { is_tar.then_some(Self::Tar) })
    }

    /// Calls `take` with the name and the content of each regular file.
    fn visit(self, input: &Input, mut take: impl FnMut(&Path, &mut dyn Read) -> io::Result<()>) -> io::Result<()> {
        match self {
            Self::Tar => {
                for entry in tar::Archive::new(input.content().map_err(io::Error::other)?).entries()? {
                    let mut entry = entry?;
                    if entry.header().entry_type().is_file() {
                        let name = entry.path()?.into_owned();
                        take(&name, &mut entry)?;
                    }
                }
            }
            Self::Zip => {
                let mut zip = zip::ZipArchive::new(input.file().map_err(io::Error::other)?)?;
                for index in 0..zip.len() {
                    let mut entry = zip.by_index(index)?;
                    if entry.is_file() {
                        take(&entry.mangled_name()?, &mut entry)?;
                    }
                }
            }
        }
        Ok(())
    }
}

impl Search<'_> {
    /// The members before any damage are kept.
    pub(super) fn add_archive(&mut self, archive: Archive, input: &Input) -> Result<()> {
        let spool = Arc::new(tempfile::tempfile().map_err(|error| Error::io(input.path(), error))?);
        let (known_files, mut members, mut is_a_store) = (self.found.files.len(), 0, false);
        let outcome = archive.visit(input, |name, content| {
            members += 1;
            is_a_store |= name.iter().any(|part| part == "_commits");
            if members > MAX_MEMBERS {
                return Err(io::Error::other(format!("it has more than {MAX_MEMBERS} members")));
            }
            self.add_content(input, name, content, &spool)
        });
        if is_a_store {
            self.found.files.truncate(known_files);
            return Err(Error::input(input.path(), "it holds a store, which has to be unpacked to be read"));
        }
        if members == 0 && outcome.is_ok() {
            return Err(Error::input(input.path(), "the archive is empty"));
        }
        self.usable += self.found.files.len() - known_files;
        outcome.map_err(|error| Error::input(input.path(), format!("the archive cannot be read to its end: {error}")))
    }

    fn add_content(
        &mut self,
        archive: &Input,
        name: &Path,
        content: &mut dyn Read,
        spool: &Arc<File>,
    ) -> io::Result<()> {
        // The name is only ever shown, and searched for a rank.
        let name = PathBuf::from_iter(name.components().filter(|part| matches!(part, Component::Normal(_))));
        let path = archive.path().join(&name);
        if name.ancestors().any(is_hidden) {
            self.skip_hidden(&path);
            return Ok(());
        }
        let mut file = &**spool;
        let start = file.seek(SeekFrom::End(0))?;
        let mut end = start + io::copy(&mut content.take(PIECE_BYTES), &mut file)?;
        let sniffed = InputFile::sniff(Input::member(&path, spool, start..end)?, self.options, false);
        let sniffed_file = match sniffed.and_then(|file| file) {
            Ok(file) => file,
            Err(error) => {
                self.refuse(NoticeKind::Skipped, &path, error);
                return file.set_len(start);
            }
        };
        file.seek(SeekFrom::Start(end))?;
        while let copied @ 1.. = io::copy(&mut content.take(PIECE_BYTES), &mut file)? {
            end += copied;
            check_decompressed(end, archive.size())?;
        }
        check_decompressed(end, archive.size())?;
        self.found.files.push(InputFile { input: Input::member(&path, spool, start..end)?, ..sniffed_file });
        Ok(())
    }
}
