//! The `attrs` column, from a table's own and from the columns that events do not have.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, MapArray, StringArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use lagline_core::events;

use crate::table::text;

/// After a row with far more keys, clearing their set would slow all the later rows.
const KEYS_AS_A_RULE: usize = 64;

enum Part<'a> {
    Map { map: &'a MapArray, keys: StringArray, values: StringArray },
    Json(StringArray),
    Column(&'a str, StringArray),
}

pub(super) fn gather(own: Option<&ArrayRef>, extras: &[(&str, ArrayRef)], rows: usize) -> Result<ArrayRef, ArrowError> {
    if let Some(own) = own.filter(|_| extras.is_empty())
        && own.as_map_opt().is_some()
        && let Ok(attrs) = cast(own, events::schema().field_with_name("attrs")?.data_type())
    {
        return Ok(attrs);
    }
    let mut parts = own.map_or(Ok(Vec::new()), own_parts)?;
    for (name, array) in extras {
        parts.push(Part::Column(name, strings(array)?));
    }
    let mut attrs = events::attrs_builder();
    let mut seen = foldhash::HashSet::default();
    for row in 0..rows {
        seen.clear();
        seen.shrink_to(parts.len().max(KEYS_AS_A_RULE));
        for part in &parts {
            part.for_each(row, |key, value| {
                // Other programs refuse a map that has a key twice.
                if seen.insert(xxhash_rust::xxh3::xxh3_64(key.as_bytes())) {
                    attrs.keys().append_value(key);
                    attrs.values().append_option(value);
                }
            });
        }
        attrs.append(!seen.is_empty())?;
    }
    Ok(Arc::new(attrs.finish()))
}

fn own_parts(own: &ArrayRef) -> Result<Vec<Part<'_>>, ArrowError> {
    if let Some(map) = own.as_map_opt() {
        return Ok(vec![Part::Map { map, keys: strings(map.keys())?, values: strings(map.values())? }]);
    }
    let Some(members) = own.as_struct_opt() else { return Ok(vec![Part::Json(strings(own)?)]) };
    let named = std::iter::zip(members.column_names(), members.columns());
    named.map(|(name, array)| Ok(Part::Column(name, strings(array)?))).collect()
}

impl Part<'_> {
    fn for_each(&self, row: usize, mut add: impl FnMut(&str, Option<&str>)) {
        match self {
            Self::Map { map, keys, values } if map.is_valid(row) => {
                for entry in map.value_offsets()[row] as usize..map.value_offsets()[row + 1] as usize {
                    add(keys.value(entry), values.is_valid(entry).then(|| values.value(entry)));
                }
            }
            Self::Json(texts) if texts.is_valid(row) => match text::pairs(texts.value(row)) {
                Some(pairs) => pairs.for_each(|(key, value)| add(&key, value.as_deref())),
                None => add("attrs", Some(texts.value(row))),
            },
            Self::Column(name, texts) if texts.is_valid(row) => add(name, Some(texts.value(row))),
            _ => {}
        }
    }
}

/// Any column as text.
pub(super) fn strings(array: &ArrayRef) -> Result<StringArray, ArrowError> {
    if let Ok(texts) = cast(array, &DataType::Utf8)
        && texts.logical_null_count() == array.logical_null_count()
    {
        return Ok(texts.as_string().clone());
    }
    let formatter = ArrayFormatter::try_new(array, &FormatOptions::new())?;
    Ok((0..array.len()).map(|row| array.is_valid(row).then(|| formatter.value(row).to_string())).collect())
}
