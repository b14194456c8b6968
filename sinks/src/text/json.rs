//! Values as JSON: Arrow's encoders, and our own for the types that those refuse or get wrong.

use std::sync::{Arc, LazyLock};

use arrow::array::{Array, AsArray, MapArray};
use arrow::datatypes::{DataType, FieldRef};
use arrow::error::ArrowError;
use arrow::json::writer::{Encoder, EncoderFactory, EncoderOptions, NullableEncoder, make_encoder};
use arrow::util::display::{ArrayFormatter, FormatOptions};

static OPTIONS: LazyLock<EncoderOptions> =
    LazyLock::new(|| EncoderOptions::default().with_explicit_nulls(true).with_encoder_factory(Arc::new(OwnEncoders)));

/// The values of one array.
pub(super) struct Values<'a>(NullableEncoder<'a>);

impl<'a> Values<'a> {
    pub(super) fn new(field: &'a FieldRef, array: &'a dyn Array) -> Result<Self, ArrowError> {
        make_encoder(field, array, &OPTIONS).map(Self)
    }

    pub(super) fn write(&mut self, row: usize, out: &mut Vec<u8>) {
        if self.0.is_null(row) { out.extend(b"null") } else { self.0.encode(row, out) }
    }
}

#[derive(Debug)]
struct OwnEncoders;

impl EncoderFactory for OwnEncoders {
    fn make_default_encoder<'a>(
        &self,
        field: &'a FieldRef,
        array: &'a dyn Array,
        _: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        let encoder: Box<dyn Encoder + 'a> = match array.data_type() {
            DataType::Map(..) => {
                let map = array.as_map();
                Box::new(MapEncoder { map, keys: Strings::new(map.keys())?, values: Values::new(field, map.values())? })
            }
            DataType::Dictionary(..) if !array.as_any_dictionary().values().is_empty() => {
                let dictionary = array.as_any_dictionary();
                let values = Values::new(field, dictionary.values())?;
                Box::new(DictionaryEncoder { codes: dictionary.normalized_keys(), values })
            }
            DataType::Union(..) => Box::new(Strings::new(array)?),
            _ => return Ok(None),
        };
        Ok(Some(NullableEncoder::new(encoder, array.logical_nulls())))
    }
}

/// Values of any type, as JSON strings.
struct Strings<'a>(ArrayFormatter<'a>);

impl<'a> Strings<'a> {
    fn new(array: &'a dyn Array) -> Result<Self, ArrowError> {
        ArrayFormatter::try_new(array, &FormatOptions::new()).map(Self)
    }
}

impl Encoder for Strings<'_> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        // Writing a string to memory cannot fail.
        let _ = serde_json::to_writer(out, &self.0.value(row).to_string());
    }
}

/// Arrow's takes only string keys.
struct MapEncoder<'a> {
    map: &'a MapArray,
    keys: Strings<'a>,
    values: Values<'a>,
}

impl Encoder for MapEncoder<'_> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        let offsets = self.map.value_offsets();
        out.push(b'{');
        for entry in offsets[row]..offsets[row + 1] {
            if entry > offsets[row] {
                out.push(b',');
            }
            self.keys.encode(entry as usize, out);
            out.push(b':');
            self.values.write(entry as usize, out);
        }
        out.push(b'}');
    }
}

/// Arrow's overlooks nulls among the dictionary's values.
struct DictionaryEncoder<'a> {
    codes: Vec<usize>,
    values: Values<'a>,
}

impl Encoder for DictionaryEncoder<'_> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        self.values.write(self.codes[row], out);
    }
}
