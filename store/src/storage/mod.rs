//! Access to a store's files, on a disk or in a bucket.

mod backend;
mod bucket;
mod clock;
mod disk;
mod folder;

pub use backend::Contents;
pub(crate) use clock::{age, is_own_name, now_ms, unique_name};
pub(crate) use folder::Folder;
pub use folder::is_store;
