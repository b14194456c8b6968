//! The commit log: its records, the state that they add up to, and the writer that adds to it.

mod change;
mod commit;
mod cursor;
mod data_file;
mod groups;
mod lease;
mod load;
mod locate;
mod losses;
mod pieces;
mod recovery;
mod renumber;
mod roster;
mod row_numbers;
mod saved;
mod seen;
mod snapshot;
mod summarized;
mod sweeper;
mod writer;

pub(crate) use change::Change;
pub(crate) use cursor::Cursor;
pub use data_file::{DataFile, Span};
pub use groups::Target;
pub(crate) use groups::{Group, Import};
pub use locate::Located;
pub use roster::{Members, Roster};
pub(crate) use row_numbers::RowNumbers;
pub(crate) use seen::{SeenRows, add_range};
pub use snapshot::Snapshot;
pub use writer::{Outcome, Writer};
