//! Plain structs as Arrow tables.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BooleanArray, DictionaryArray, Float64Array, Int64Array, Int64Builder, ListBuilder, RecordBatch,
    StringArray, StringBuilder,
};
use arrow::datatypes::{Field, Int32Type, Schema, SchemaRef};
use lagline_core::Result;

/// A string that many rows share. It becomes a dictionary column.
pub type Text = Arc<str>;

/// A type that a table's column can have.
pub trait Column: Sized + 'static {
    /// The values as an array.
    fn array<'a>(values: impl Iterator<Item = &'a Self>) -> ArrayRef;
}

macro_rules! columns {
    ($($type:ty: |$values:ident| $array:expr;)*) => {$(
        impl Column for $type {
            fn array<'a>($values: impl Iterator<Item = &'a Self>) -> ArrayRef {
                Arc::new($array)
            }
        }
    )*};
}

columns! {
    i64: |values| Int64Array::from_iter_values(values.copied());
    Option<i64>: |values| values.copied().collect::<Int64Array>();
    f64: |values| Float64Array::from_iter_values(values.copied());
    Option<f64>: |values| values.copied().collect::<Float64Array>();
    bool: |values| values.map(|value| Some(*value)).collect::<BooleanArray>();
    String: |values| StringArray::from_iter_values(values);
    &'static str: |values| dictionary(values.map(|value| Some(*value)));
    Option<&'static str>: |values| dictionary(values.copied());
    Option<Text>: |values| dictionary(values.map(Option::as_deref));
    Vec<i64>: |values| {
        let mut lists = ListBuilder::new(Int64Builder::new());
        values.for_each(|list| lists.append_value(list.iter().copied().map(Some)));
        lists.finish()
    };
    Vec<String>: |values| {
        let mut lists = ListBuilder::new(StringBuilder::new());
        values.for_each(|list| lists.append_value(list.iter().map(Some)));
        lists.finish()
    };
}

/// Shared strings are told apart by address, so that long kernel names are not hashed for every row.
fn dictionary<'a>(values: impl Iterator<Item = Option<&'a str>>) -> DictionaryArray<Int32Type> {
    let mut codes = foldhash::HashMap::default();
    let mut distinct = Vec::new();
    let mut code_of = |text: &'a str| {
        *codes.entry((text.as_ptr(), text.len())).or_insert_with(|| {
            distinct.push(text);
            distinct.len() as i32 - 1
        })
    };
    let keys = values.map(|text| text.map(&mut code_of)).collect();
    DictionaryArray::new(keys, Arc::new(StringArray::from(distinct)))
}

/// A struct whose fields are the columns of a table. Made by [`table!`].
pub trait Row: Sized {
    /// Each column, with its name.
    fn arrays(rows: &[Self]) -> Vec<(&'static str, ArrayRef)>;

    /// The table's columns.
    fn schema() -> SchemaRef {
        let field = |(name, array): (&str, ArrayRef)| Field::new(name, array.data_type().clone(), true);
        Arc::new(Schema::new(Self::arrays(&[]).into_iter().map(field).collect::<Vec<_>>()))
    }

    /// The rows as a batch.
    fn batch(rows: &[Self]) -> Result<RecordBatch> {
        Ok(RecordBatch::try_new(Self::schema(), Self::arrays(rows).into_iter().map(|(_, array)| array).collect())?)
    }
}

/// Declares a struct and makes it a [`Row`]. Given inputs, and a value for each field, it also declares `new`.
#[macro_export]
macro_rules! declare_table {
    (struct $name:ident($($input:ident: $input_type:ty),*) { $($field:ident: $type:ty = $value:expr,)* }) => {
        $crate::declare_table! { struct $name { $($field: $type,)* } }

        impl $name {
            pub(crate) fn new($($input: $input_type),*) -> Self {
                Self { $($field: $value,)* }
            }
        }
    };
    ($(#[$attribute:meta])* struct $name:ident { $($(#[$doc:meta])* $field:ident: $type:ty,)* }) => {
        $(#[$attribute])*
        pub(crate) struct $name {
            $($(#[$doc])* pub(crate) $field: $type,)*
        }

        impl $crate::table::Row for $name {
            fn arrays(rows: &[Self]) -> Vec<(&'static str, arrow::array::ArrayRef)> {
                vec![$((stringify!($field), $crate::table::Column::array(rows.iter().map(|row| &row.$field))),)*]
            }
        }
    };
}
pub use declare_table as table;

/// The strings of a column that [`Column`] made from `String`s.
pub fn strings<'a>(batch: &'a RecordBatch, name: &str) -> Result<impl Iterator<Item = &'a str>> {
    Ok(lagline_core::columns::array(batch, name)?.as_string_opt::<i32>().into_iter().flatten().flatten())
}
