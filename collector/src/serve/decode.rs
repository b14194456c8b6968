//! The messages of one stream as batches, within limits on memory.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::buffer::Buffer;
use arrow::datatypes::SchemaRef;
use arrow::ipc::{self, convert, reader};
use arrow_flight::FlightData;
use lagline_core::{Error, Result};

/// The most bytes in one message, and in all the dictionaries of a stream.
pub(super) const MAX_MESSAGE_BYTES: usize = 64 << 20;
/// The most values in one column. A column of nulls takes no bytes, however long it is.
const MAX_ROWS: i64 = 4 << 20;

/// Arrow's own decoder would take any number of dictionary deltas, and believe the size that compressed data claims.
#[derive(Default)]
pub(super) struct Decoder {
    schema: Option<SchemaRef>,
    dictionaries: HashMap<i64, ArrayRef>,
    dictionary_bytes: HashMap<i64, usize>,
}

impl Decoder {
    /// `None` for a message that only prepares for batches.
    pub(super) fn decode(&mut self, data: &FlightData) -> Result<Option<RecordBatch>> {
        // Arrow panics on a buffer that lies outside its message.
        let decoded = catch_unwind(AssertUnwindSafe(|| self.read(data)));
        decoded.unwrap_or_else(|_| Err(Error::other("a message is damaged")))
    }

    fn read(&mut self, data: &FlightData) -> Result<Option<RecordBatch>> {
        if data.data_header.is_empty() {
            return Ok(None);
        }
        let message = ipc::root_as_message(&data.data_header).map_err(|_| Error::other("a message is not Arrow"))?;
        let Some(schema) = &self.schema else {
            let schema = message.header_as_schema().ok_or_else(|| Error::other("the stream begins with no schema"))?;
            self.schema = Some(Arc::new(convert::fb_to_schema(schema)));
            return Ok(None);
        };
        // The copy aligns the body, and frees the connection's buffer.
        let (body, version) = (Buffer::from(&data.data_body[..]), message.version());
        if let Some(dictionary) = message.header_as_dictionary_batch() {
            dictionary.data().map_or(Ok(()), check)?;
            let bytes = self.dictionary_bytes.entry(dictionary.id()).or_default();
            *bytes = body.len() + if dictionary.isDelta() { *bytes } else { 0 };
            if self.dictionary_bytes.values().sum::<usize>() > MAX_MESSAGE_BYTES {
                return Err(Error::other(format!("the dictionaries have more than {} MiB", MAX_MESSAGE_BYTES >> 20)));
            }
            reader::read_dictionary(&body, dictionary, schema, &mut self.dictionaries, &version)?;
            return Ok(None);
        }
        let rows =
            message.header_as_record_batch().ok_or_else(|| Error::other("a message after the schema is no batch"))?;
        check(rows)?;
        Ok(Some(reader::read_record_batch(&body, rows, schema.clone(), &self.dictionaries, None, &version)?))
    }
}

fn check(rows: ipc::RecordBatch<'_>) -> Result<()> {
    if rows.compression().is_some() {
        return Err(Error::other("compressed batches are not taken; send them uncompressed"));
    }
    let lengths = rows.nodes().into_iter().flatten().map(|column| column.length());
    match lengths.chain([rows.length()]).find(|length| !(0..=MAX_ROWS).contains(length)) {
        Some(length) => Err(Error::other(format!("a batch has {length} rows, where {MAX_ROWS} is the most"))),
        None => Ok(()),
    }
}
