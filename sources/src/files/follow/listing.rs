//! The files that the paths lead to at one moment.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::{self, Metadata};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use lagline_core::{Context, Notice, NoticeKind};
use lagline_store as store;

use crate::files::discover::{as_glob, expand, is_hidden};

/// The device and the inode, where the system has them.
pub(super) type FileId = Option<(u64, u64)>;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Stat {
    pub(super) id: FileId,
    pub(super) size: u64,
    modified: Option<SystemTime>,
    pub(super) is_deleted: bool,
}

impl Stat {
    pub(super) fn of(metadata: &Metadata) -> Self {
        #[cfg(unix)]
        let (id, is_deleted) = {
            use std::os::unix::fs::MetadataExt;
            (Some((metadata.dev(), metadata.ino())), metadata.nlink() == 0)
        };
        #[cfg(not(unix))]
        let (id, is_deleted) = (None, false);
        Self { id, size: metadata.len(), modified: metadata.modified().ok(), is_deleted }
    }

    /// How long ago it was written, by a clock that may be another machine's.
    pub(super) fn age(&self) -> Duration {
        self.modified.and_then(|time| time.elapsed().ok()).unwrap_or_default()
    }
}

#[derive(Default)]
pub(super) struct Listing {
    pub(super) files: BTreeMap<PathBuf, Stat>,
    pub(super) by_id: HashMap<(u64, u64), PathBuf>,
    /// The real paths of the folders, as links can form a circle.
    folders: HashSet<PathBuf>,
    /// What was left out, and why.
    remarks: HashMap<PathBuf, (NoticeKind, String)>,
}

impl Listing {
    /// Lists `paths`, and reports what is left out, unless the `last` listing did.
    pub(super) fn new(paths: &[PathBuf], last: Option<&Self>, context: &Context) -> Self {
        let mut listing = Self::default();
        let was_remarked = |path: &PathBuf| last.is_some_and(|last| last.remarks.contains_key(path));
        for path in paths {
            let found = match as_glob(path).filter(|_| !path.exists()).map(expand) {
                Some(matches) => matches.unwrap_or_default(),
                None => Vec::from_iter(path.exists().then(|| path.clone())),
            };
            // A file that has been there is being rotated.
            if found.is_empty() && (last.is_none() || was_remarked(path)) {
                listing.remark(path, NoticeKind::Silent, "it is not there yet; waiting for it");
            }
            found.iter().for_each(|path| listing.add(path));
        }
        for (path, (kind, reason)) in listing.remarks.iter().filter(|(path, _)| !was_remarked(path)) {
            context.report(Notice::new(*kind, reason).in_file(path));
        }
        listing
    }

    fn add(&mut self, path: &Path) {
        let outcome = fs::metadata(path).and_then(|metadata| match metadata {
            _ if metadata.is_dir() => self.add_folder(path),
            _ if metadata.is_file() => {
                let stat = Stat::of(&metadata);
                self.by_id.extend(stat.id.map(|id| (id, path.into())));
                self.files.insert(path.into(), stat);
                Ok(())
            }
            _ => {
                self.remark(path, NoticeKind::Skipped, "not a regular file");
                Ok(())
            }
        });
        match outcome {
            Err(error) if error.kind() != ErrorKind::NotFound => self.remark(path, NoticeKind::Dropped, error),
            _ => {}
        }
    }

    fn add_folder(&mut self, folder: &Path) -> std::io::Result<()> {
        if store::is_store(folder) {
            self.remark(folder, NoticeKind::Skipped, "a store is not followed");
        } else if self.folders.insert(fs::canonicalize(folder)?) {
            let members = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
            for member in members {
                match is_hidden(&member) {
                    true => self.remark(&member, NoticeKind::Skipped, "a hidden file or folder"),
                    false => self.add(&member),
                }
            }
        }
        Ok(())
    }

    fn remark(&mut self, path: &Path, kind: NoticeKind, reason: impl ToString) {
        self.remarks.insert(path.into(), (kind, reason.to_string()));
    }
}
