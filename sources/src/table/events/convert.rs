//! A chunk of a table as events.

use std::path::Path;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array, StringArray};
use arrow::error::ArrowError;
use lagline_core::blocking::Put;
use lagline_core::events::secrets;
use lagline_core::{Error, Result, Scan};

use super::attrs;
use super::conversion::{Conversion, Converted};
use super::header::Role;
use super::plan::Plan;
use super::wide::{self, Counts};
use crate::table::Chunk;

/// Turns the chunks of one table into events.
pub(super) struct Converter<'a> {
    pub(super) plan: &'a Plan,
    pub(super) scan: &'a Scan,
    pub(super) path: &'a Path,
    pub(super) counts: Counts,
    /// Those of the last chunk. Later ones have the same columns, or more.
    pub(super) roles: Vec<Role>,
}

impl Converter<'_> {
    /// The events have the columns that `scan` reads and the table has, and perhaps more.
    pub(super) fn convert(&mut self, chunk: &Chunk, put: Put<'_, Converted>) -> Result<()> {
        let Self { plan, scan, path, .. } = *self;
        if self.roles.len() != chunk.batch.num_columns() {
            self.roles = plan.roles(chunk.batch.schema_ref()).map_err(|cause| Error::input(path, cause))?;
        }
        let rows = chunk.batch.num_rows();
        let mut conversion = Conversion { chunk, columns: Vec::new(), is_kept: vec![true; rows], drops: Vec::new() };
        let (mut own_attrs, mut extras, mut times) = (None, Vec::new(), Vec::new());
        let reads = |column: &str| scan.reads(column) || plan.needs_all_columns();
        for (index, (role, array)) in self.roles.iter().zip(chunk.batch.columns()).enumerate() {
            let name = chunk.batch.schema_ref().field(index).name();
            let unreadable = |cause| Error::input(path, format!("column {name:?} cannot be read: {cause}"));
            match role {
                Role::Attrs => own_attrs = Some(array),
                Role::Extra if plan.wide.is_some() => extras.push((wide::shortened(name), shortened(array)?)),
                Role::Extra => extras.push((name.as_str(), array.clone())),
                Role::Measure(measure) if measure.rank.is_none() && array.null_count() == rows => {}
                Role::Measure(measure) => times.push(conversion.times(name, measure, array).map_err(unreadable)?),
                _ if role.can_fail(array.data_type()) || role.column().is_some_and(reads) => {
                    conversion.add(role, name, array).map_err(unreadable)?;
                }
                _ => {}
            }
        }
        if scan.reads("attrs") && (own_attrs.is_some() || !extras.is_empty()) {
            let attrs = attrs::gather(own_attrs, &extras, rows)
                .and_then(|attrs| secrets::remove(&attrs, |notice| conversion.drops.push(notice)))
                .map_err(|cause| Error::input(path, cause))?;
            conversion.columns.push(("attrs", attrs));
        }
        conversion.columns.extend(plan.rank.map(|rank| ("rank", Arc::new(Int64Array::from_value(rank, rows)) as _)));
        let Some(layout) = &plan.wide else { return put(conversion.finish()?) };
        conversion.leave_out_totals(layout)?;
        let Conversion { columns: shared, is_kept, mut drops, .. } = conversion;
        let rows = wide::Rows { table: &chunk.batch, shared, is_kept, times };
        rows.spread(layout, &mut self.counts, &mut |events| {
            put(Converted { events, drops: std::mem::take(&mut drops) })
        })
    }
}

fn shortened(array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    Ok(Arc::new(attrs::strings(array)?.iter().map(|text| text.map(wide::shortened)).collect::<StringArray>()))
}
