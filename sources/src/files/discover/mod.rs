//! From paths to files of known formats.

mod archives;
mod objects;
mod patterns;

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lagline_core::{Context, Error, Notice, NoticeKind, Result};
use lagline_store::read::Stores;
use lagline_store::{self as store, cloud};

use self::archives::Archive;
pub(super) use self::patterns::expand;
use super::growth::Form;
use super::hashes::Hashes;
use super::unread::Unread;
use crate::format::{FileFormat, Head, Input};
use crate::{Files, formats, log};

/// A file of a known format.
pub(super) struct InputFile {
    pub(super) input: Input,
    pub(super) format: Arc<dyn FileFormat>,
    /// Whether the user named it, or it is a store's. If so, an error in it fails the source.
    pub(super) is_named: bool,
    /// Hashes of the prefixes of its head, to find the files that may be earlier versions of it.
    pub(super) head_prefixes: String,
}

impl InputFile {
    /// The file with its format, or the error that says why it has none.
    pub(super) fn sniff(input: Input, options: &Files, is_named: bool) -> Result<Result<Self>> {
        let (head, is_named) = (Head::of(&input, options)?, is_named || store::is_data_file(input.path()));
        let (format, head) = (formats::find(&head), head.bytes);
        Ok(format.map(|format| {
            let head_prefixes = Hashes::of(&Form::of(&head).head(&input, head)).into_prefixes();
            Self { input, format, is_named, head_prefixes }
        }))
    }

    pub(super) fn is_log(&self) -> bool {
        self.format.name() == log::LogFormat.name()
    }

    /// Whether it is a log of the job that wrote `path`, which then need not hold anything, even if it was named.
    pub(super) fn is_log_beside(&self, path: &Path) -> bool {
        self.is_log() && log::are_siblings(self.input.path(), path)
    }
}

/// All that the paths lead to.
#[derive(Default)]
pub(super) struct Found {
    pub(super) files: Vec<InputFile>,
    pub(super) stores: Stores,
    pub(super) unread: Vec<Unread>,
}

/// Fails if one of the paths leads to nothing that can be read.
pub(super) fn discover(options: &Files, context: &Context) -> Result<Found> {
    let (found, seen, usable, refusals, store_failure) = Default::default();
    let mut search = Search { options, context, found, seen, usable, refusals, store_failure };
    let mut unknown = Vec::new();
    for path in &options.paths {
        (search.usable, search.refusals) = (0, Vec::new());
        match search.add_path(path) {
            Err(error @ Error::Input { .. }) if path.is_file() => {
                unknown.push((path, error));
                continue;
            }
            outcome => outcome?,
        }
        search.store_failure.take().map_or(Ok(()), Err)?;
        if search.usable == 0 {
            return Err(nothing_usable(path, &search.refusals, options));
        }
    }
    for (path, error) in unknown {
        if !search.found.files.iter().any(|file| file.is_log_beside(path)) {
            return Err(error);
        }
        search.refuse(NoticeKind::Skipped, path, error);
    }
    let mut found = search.found;
    found.files.retain(|file| !found.stores.have_file(file.input.path()));
    Ok(found)
}

struct Search<'a> {
    options: &'a Files,
    context: &'a Context,
    found: Found,
    /// The real paths of the inputs taken.
    seen: HashSet<PathBuf>,
    /// How many inputs the current path has led to, and why its other files were left.
    usable: usize,
    refusals: Vec<Error>,
    /// A store or one of its files is never passed over, even in a folder or a glob.
    store_failure: Option<Error>,
}

impl Search<'_> {
    fn add_path(&mut self, path: &Path) -> Result<()> {
        if path == Path::new("-") {
            return self.add_file(path, true);
        }
        if cloud::is_address(path) {
            return self.add_address(path);
        }
        match (fs::metadata(path), as_glob(path)) {
            (Ok(metadata), _) if metadata.is_dir() => self.add_folder(path, &mut Vec::new()),
            (Ok(_), _) => self.add_file(path, true),
            (Err(_), Some(pattern)) => self.add_glob(pattern),
            (Err(error), None) => Err(Error::io(path, error)),
        }
    }

    fn add_glob(&mut self, pattern: &str) -> Result<()> {
        let paths = expand(pattern).map_err(|error| Error::input(pattern, error))?;
        if paths.is_empty() {
            return Err(Error::input(pattern, "no file matches this pattern"));
        }
        paths.iter().for_each(|path| self.add_member(path, &mut Vec::new()));
        Ok(())
    }

    /// Every folder comes through here. `parents` are the real paths of those it lies in.
    fn add_folder(&mut self, folder: &Path, parents: &mut Vec<PathBuf>) -> Result<()> {
        let real = fs::canonicalize(folder).map_err(|error| Error::io(folder, error))?;
        if parents.contains(&real) {
            return Ok(());
        }
        if store::is_store(folder) {
            return self.add_store(folder, real);
        }
        let list = || fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>();
        let mut members = list().map_err(|error| Error::io(folder, error))?;
        members.sort();
        parents.push(real);
        for member in members {
            if is_hidden(&member) {
                self.skip_hidden(&member);
            } else {
                self.add_member(&member, parents);
            }
        }
        parents.pop();
        Ok(())
    }

    fn add_store(&mut self, folder: &Path, real: PathBuf) -> Result<()> {
        if !self.seen.contains(&real) {
            if let Err(error) = self.found.stores.add(folder) {
                self.store_failure.get_or_insert(error);
            }
            self.seen.insert(real);
        }
        self.usable += 1;
        Ok(())
    }

    /// Something in a folder or a glob: its failure does not stop the rest.
    fn add_member(&mut self, path: &Path, parents: &mut Vec<PathBuf>) {
        let outcome = match fs::metadata(path) {
            Ok(metadata) if metadata.is_dir() => self.add_folder(path, parents),
            Ok(metadata) if metadata.is_file() => self.add_file(path, false),
            Ok(_) => {
                self.context.report(Notice::new(NoticeKind::Skipped, "not a regular file").in_file(path));
                Ok(())
            }
            Err(error) => Err(Error::io(path, error)),
        };
        if let Err(error) = outcome {
            self.refuse(NoticeKind::Dropped, path, error);
        }
    }

    fn skip_hidden(&self, path: &Path) {
        self.context.report(Notice::new(NoticeKind::Skipped, "a hidden file or folder").in_file(path));
    }

    fn refuse(&mut self, kind: NoticeKind, path: &Path, error: Error) {
        if store::is_data_file(path) {
            self.store_failure.get_or_insert(error);
            return;
        }
        self.context.report(notice_of(kind, path, &error));
        self.found.unread.push(Unread { path: path.into(), is_damaged: kind == NoticeKind::Dropped });
        self.refusals.push(error);
    }

    fn add_file(&mut self, path: &Path, is_named: bool) -> Result<()> {
        let is_stdin = path == Path::new("-");
        let real = if is_stdin { path.into() } else { fs::canonicalize(path).unwrap_or_else(|_| path.into()) };
        if !self.seen.contains(&real) {
            let input = if is_stdin { Input::stdin()? } else { Input::open(path)? };
            if let Some(archive) = Archive::of(&input, is_named)? {
                self.seen.insert(real);
                return self.add_archive(archive, &input);
            }
            match InputFile::sniff(input, self.options, is_named)? {
                Ok(file) => self.found.files.push(file),
                Err(error) if is_named => return Err(error),
                Err(error) => {
                    self.refuse(NoticeKind::Skipped, path, error);
                    return Ok(());
                }
            }
            self.seen.insert(real);
        }
        self.usable += 1;
        Ok(())
    }
}

/// The path as a pattern, if it can be one.
pub(super) fn as_glob(path: &Path) -> Option<&str> {
    path.to_str().filter(|text| text.contains(['*', '?', '[']))
}

pub(super) fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

fn nothing_usable(path: &Path, refusals: &[Error], options: &Files) -> Error {
    match refusals {
        [] if path.is_file() => Error::input(path, "the archive holds only hidden files"),
        [] => Error::input(path, "the folder is empty: it holds no files to read"),
        [only] => Error::input(path, format!("no usable file; {only}")),
        [first, ..] => {
            let shown = refusals.iter().rev().max_by_key(|refusal| formats::detail(refusal, options)).unwrap_or(first);
            Error::input(path, format!("none of its {} files is usable; {shown}", refusals.len()))
        }
    }
}

/// The failure of one file, as a notice.
pub(super) fn notice_of(kind: NoticeKind, path: &Path, error: &Error) -> Notice {
    let notice = match error {
        Error::Input { place: Some(place), cause, .. } => Notice::new(kind, cause).at(place),
        Error::Input { cause, .. } => Notice::new(kind, cause),
        Error::Io { cause, .. } => Notice::new(kind, cause.to_string()),
        other => Notice::new(kind, other.to_string()),
    };
    notice.in_file(path)
}
