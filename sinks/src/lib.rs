//! Sinks for lagline: the Parquet store, and single files of JSON, CSV or Parquet.

mod folder;
mod parquet_file;
mod text;

use lagline_core::{Registry, Result};
pub use lagline_store::write::Store;
pub use parquet_file::Parquet;
pub use text::{Csv, Json, TextFormat, TextWriter};

/// Adds this crate's sinks to `registry`.
pub fn register(registry: &mut Registry) -> Result<()> {
    registry.add_sink::<Csv>()?.add_sink::<Json>()?.add_sink::<Parquet>()?.add_sink::<Store>()?;
    Ok(())
}
