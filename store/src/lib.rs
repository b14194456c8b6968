//! lagline's store: Parquet files with a commit log, in a folder or in object storage.
//!
//! `docs/store.md` describes the format. A [`Snapshot`] is what a store holds at one moment, and a [`Writer`] commits
//! files to it. The source in [`read`] and the sink in [`mod@write`] are built on those two, and
//! [`upkeep`] keeps a store small.

mod checksums;
pub mod cloud;
mod input;
mod layout;
mod log;
pub mod parquet;
pub mod read;
mod storage;
pub mod upkeep;
pub mod write;

pub use input::{ALREADY_STORED, InputInfo, opening, position};
pub use layout::{VERSION_KEY, is_data_file, is_store_listing};
pub use log::{DataFile, Located, Members, Outcome, Roster, Snapshot, Span, Target, Writer};
pub use storage::{Contents, is_store};
