//! Sinks for lagline: the Parquet store, and single files of JSON, CSV or Parquet.

mod blocking;
mod parquet_file;
mod store;
mod text;

use lagline_core::{Registry, Result};

pub use parquet_file::Parquet;
pub use store::Store;
#[doc(hidden)]
pub use store::{Draft, Editor, RowFilter};
pub use text::{Csv, Json, TextFormat, TextWriter};

/// Adds this crate's sinks to `registry`.
pub fn register(registry: &mut Registry) -> Result<()> {
    registry.add_sink::<Csv>()?.add_sink::<Json>()?.add_sink::<Parquet>()?.add_sink::<Store>()?;
    Ok(())
}
