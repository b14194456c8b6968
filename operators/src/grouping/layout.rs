//! A grouping, checked against its input.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema, SchemaRef};
use lagline_core::{Error, Result, columns};

use super::codec::Codec;
use super::window::Windows;
use super::{Cell, Grouping};

/// A group's cells in the key columns, and then the start of its window if there are windows.
pub(super) type Key = Arc<[Cell]>;

pub(super) struct Layout {
    pub(super) options: Grouping,
    pub(super) windows: Option<Windows>,
    pub(super) label: Option<Codec>,
    /// One for each output column: the keys, the window's bounds, the results.
    pub(super) codecs: Vec<Codec>,
    pub(super) schema: SchemaRef,
}

impl Layout {
    pub(super) fn new(options: Grouping, input: &Schema, results: impl IntoIterator<Item = Field>) -> Result<Self> {
        for column in options.extras.iter().chain([&options.value]) {
            columns::number_field(input, column)?;
        }
        if options.window.is_none() && options.window_by.is_some() {
            return Err(Error::config("option `window_by` needs a `window`"));
        }
        if let Some(label) = options.label.as_ref().filter(|label| options.group_by.contains(label)) {
            let option = if options.is_ordered { "order_by" } else { "across" };
            return Err(Error::config(format!("column `{label}` cannot be both `{option}` and in `group_by`")));
        }
        let codec = |name: &String| Codec::new(columns::field(input, name)?);
        let windows = options.window.map(|size| Windows::new(size, options.window_by.as_deref(), input)).transpose()?;
        let bounds =
            windows.iter().flat_map(|of| options.bounds.map(|name| Field::new(name, of.bound_type.clone(), false)));
        let computed = bounds.chain(results).map(|field| Codec::new(&field));
        let codecs: Vec<Codec> = options.group_by.iter().map(codec).chain(computed).collect::<Result<_>>()?;
        let schema = output_schema(&codecs)?;
        Ok(Self { label: options.label.as_ref().map(codec).transpose()?, options, windows, codecs, schema })
    }

    pub(super) fn input_columns(&self) -> Vec<String> {
        let Grouping { value, extras, label, .. } = &self.options;
        let columns = extras.iter().chain([value]).chain(label).chain(self.windows.as_ref().map(|of| &of.column));
        columns.cloned().chain(self.options.reads_histograms.then(|| super::histograms::COUNTS.into())).collect()
    }

    /// The sort is stable, so the rows of one group stay as the statistic emitted them.
    pub(super) fn output_order(&self) -> Vec<String> {
        self.codecs[..self.key_len()].iter().map(|codec| codec.field.name().clone()).collect()
    }

    pub(super) fn key_len(&self) -> usize {
        self.options.group_by.len() + usize::from(self.windows.is_some())
    }

    pub(super) fn key_position(&self, column: &str) -> Option<usize> {
        self.options.group_by.iter().position(|key| key == column)
    }

    /// The column of `order_by`.
    pub(super) fn order(&self) -> Option<&Codec> {
        self.label.as_ref().filter(|_| self.options.is_ordered)
    }
}

fn output_schema(codecs: &[Codec]) -> Result<SchemaRef> {
    let fields: Vec<Field> = codecs.iter().map(|codec| codec.field.clone()).collect();
    for (position, field) in fields.iter().enumerate() {
        if fields[..position].iter().any(|earlier| earlier.name() == field.name()) {
            let name = field.name();
            return Err(Error::config(format!("the output would have two columns `{name}`; rename that of the input")));
        }
    }
    Ok(Arc::new(Schema::new(fields)))
}
