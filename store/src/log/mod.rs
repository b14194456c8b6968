//! A store's layout and commit log.
//!
//! `docs/store.md` describes the format.

mod bucket;
mod change;
mod checksums;
mod commit;
mod disk;
mod folder;
mod groups;
mod layout;
mod lease;
mod losses;
mod pieces;
mod recovery;
mod renumber;
mod roster;
mod saved;
mod seen;
mod snapshot;
mod stretch;
mod summarized;
mod sweeper;
mod writer;

use std::path::Path;

pub use change::Change;
pub use checksums::Checksums;
pub use commit::{DataFile, Span};
pub use folder::Contents;
pub use groups::{Group, Import, Target};
use lagline_core::{Error, Result};
pub use layout::is_data_file;
pub use roster::{Members, Roster};
pub use seen::{SeenRows, add_range};
pub use snapshot::Snapshot;
pub use stretch::{Cursor, Located, Stretch, check_checksum};
pub use writer::{Outcome, Writer};

/// The format version that this build writes, and the newest that it reads.
pub const VERSION: u32 = 2;
/// The key of the format version in a Parquet file's metadata.
pub const VERSION_KEY: &str = "lagline.format_version";
/// The reason in the notice with which a source or a sink leaves out an input that the store holds.
pub const ALREADY_STORED: &str = "already in the store";

/// Whether `path` is a store.
pub fn is_store(path: &Path) -> bool {
    folder::Folder::new(path).is_ok_and(|folder| folder.has_folder(layout::COMMITS))
}

/// Whether the prefix with this listing is a store.
pub fn is_store_listing(listing: &crate::cloud::Listing) -> bool {
    listing.iter().any(|(name, stat)| name == layout::COMMITS && stat.is_none())
}

/// Refuses the file at `path` if its format is newer than this build's.
pub fn check_version(path: &Path, version: u64) -> Result<()> {
    if version <= VERSION.into() {
        return Ok(());
    }
    let cause = format!("it has store format version {version}, newer than this lagline's {VERSION}; upgrade lagline");
    Err(Error::input(path, cause))
}

/// Refuses a name that cannot be a table's folder.
pub fn check_table_name(table: &str) -> Result<()> {
    if table.starts_with(|first: char| first.is_ascii_alphabetic())
        && table.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    {
        return Ok(());
    }
    Err(Error::config(format!("option `table`: {table:?} must be a letter followed by letters, digits or `_`")))
}
