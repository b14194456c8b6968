//! One column of a table as the type that an event has for it.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, DictionaryArray, Int32Array, Int64Array, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type, Int32Type, Int64Type, TimeUnit};
use arrow::error::ArrowError;
use lagline_core::columns::text_type;

use super::spelling::{is_in, snake_case, unit};
use crate::number::{self, DecimalMark, NOT_WHOLE, Reason, TOO_LARGE};

/// Below this, a float scaled to nanoseconds is far closer than one to what its digits say.
const SAFE_FLOAT: f64 = (1_u64 << 44) as f64;

pub(super) type Texts = DictionaryArray<Int32Type>;

/// The rows whose value cannot be read, in order.
pub(super) type BadValues = Vec<(usize, Reason)>;

/// How to read numbers.
#[derive(Clone, Copy)]
pub(super) struct Reading {
    /// For a time, the power of ten that makes nanoseconds of it. Other numbers have to be whole.
    pub(super) power: Option<u32>,
    pub(super) mark: Option<DecimalMark>,
}

impl Reading {
    pub(super) fn integers(self, array: &ArrayRef, bad_values: &mut BadValues) -> Result<Int64Array, ArrowError> {
        match array.data_type() {
            DataType::Timestamp(unit, _) | DataType::Duration(unit) => {
                let power = match unit {
                    TimeUnit::Second => 9,
                    TimeUnit::Millisecond => 6,
                    TimeUnit::Microsecond => 3,
                    TimeUnit::Nanosecond => 0,
                };
                Self { power: Some(power), ..self }.integers(&cast(array, &DataType::Int64)?, bad_values)
            }
            integer if integer.is_signed_integer() => {
                let values = cast(array, &DataType::Int64)?.as_primitive::<Int64Type>().clone();
                Ok(match 10_i64.pow(self.power.unwrap_or(0)) {
                    1 => values,
                    factor => {
                        collect(&values, bad_values, |value| value.checked_mul(factor).map(Some).ok_or(TOO_LARGE))
                    }
                })
            }
            DataType::Float64 => {
                Ok(collect(array.as_primitive::<Float64Type>(), bad_values, |value| self.float(value)))
            }
            DataType::Utf8 => Ok(collect(array.as_string::<i32>(), bad_values, |text| self.parse(text))),
            // Decimals and short floats go by their digits too.
            _ => self.integers(&cast(array, &DataType::Utf8)?, bad_values),
        }
    }

    fn float(self, value: f64) -> Result<Option<i64>, Reason> {
        let scaled = value * 10_i64.pow(self.power.unwrap_or(0)) as f64;
        if scaled.abs() < SAFE_FLOAT && (self.power.is_some() || (scaled as i64) as f64 == scaled) {
            return Ok(Some((scaled + 0.5_f64.copysign(scaled)) as i64));
        }
        if value.is_nan() { Ok(None) } else { self.parse(&value.to_string()) }
    }

    fn parse(self, text: &str) -> Result<Option<i64>, Reason> {
        let text = text.trim();
        if number::is_missing(text) {
            return Ok(None);
        }
        let (text, power) = self.power.and_then(|_| with_unit(text)).unwrap_or((text, self.power.unwrap_or(0)));
        match number::scaled(&number::plain(text, self.mark)?, power)? {
            (value, is_exact) if is_exact || self.power.is_some() => Ok(Some(value)),
            _ => Err(NOT_WHOLE),
        }
    }
}

/// The number and the unit of a cell such as `1.5 ms`.
pub(super) fn with_unit(text: &str) -> Option<(&str, u32)> {
    let (number, word) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
    let power = Some(word).filter(|word| !word.is_empty()).and_then(|word| unit(&snake_case(word)))?;
    Some((number.trim_end(), power))
}

/// The number in `cuda:0`, `GPU 3` or `rank2`, as a value of the event's column `column`.
pub(super) fn numbered<'a>(column: &str, text: &'a str) -> Option<&'a str> {
    let prefixes = match column {
        "device" => "cuda gpu hip rocm xpu npu hpu tpu xla mps device",
        "rank" | "peer" => "rank",
        "stage" | "stream" => column,
        _ => return None,
    };
    let (prefix, number) = text.split_at(text.find(|c: char| c.is_ascii_digit())?);
    let prefix = prefix.trim_end_matches([':', ' ', '_', '-', '#']).trim_start_matches('/').to_ascii_lowercase();
    is_in(prefixes, &prefix).then_some(number)
}

/// `array` with only the number of each [`numbered`] value. `cpu` is no device.
pub(super) fn without_prefixes(column: &str, array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    if array.data_type().is_numeric() {
        return Ok(array.clone());
    }
    let texts = cast(array, &DataType::Utf8)?;
    if !texts.as_string::<i32>().value_data().iter().any(u8::is_ascii_alphabetic) {
        return Ok(texts);
    }
    let bare = texts.as_string::<i32>().iter().map(|text| match text?.trim() {
        "cpu" | "CPU" | "cuda" if column == "device" => None,
        text => numbered(column, text).or(Some(text)),
    });
    Ok(Arc::new(bare.collect::<StringArray>()))
}

fn collect<T>(
    values: impl IntoIterator<Item = Option<T>>,
    bad_values: &mut BadValues,
    convert: impl Fn(T) -> Result<Option<i64>, Reason>,
) -> Int64Array {
    let converted = values.into_iter().enumerate().map(|(row, value)| {
        convert(value?).unwrap_or_else(|reason| {
            bad_values.push((row, reason));
            None
        })
    });
    converted.collect()
}

pub(super) fn texts(array: &ArrayRef) -> Result<Texts, ArrowError> {
    let is_ready = *array.data_type() == text_type();
    let array = if is_ready { array.clone() } else { cast(&cast(array, &DataType::Utf8)?, &text_type())? };
    Ok(array.as_dictionary().clone())
}

pub(super) fn trimmed(texts: &Texts) -> Texts {
    let values = texts.values().as_string::<i32>().iter().map(|text| text.map(str::trim));
    texts.with_values(Arc::new(values.collect::<StringArray>()))
}

/// A column that may hold only these `words`, in any letter case. An empty cell has the word at `default`.
pub(super) fn words(
    given: &Texts,
    (words, default): (&[&str], Option<i32>),
    (bad_values, reason): (&mut BadValues, Reason),
) -> Result<Texts, ArrowError> {
    let code = |text: Option<&str>| match text.map_or("", str::trim) {
        "" => Some(default),
        text => words.iter().position(|word| word.eq_ignore_ascii_case(text)).map(|code| Some(code as i32)),
    };
    let codes: Vec<Option<Option<i32>>> = given.values().as_string::<i32>().iter().map(code).collect();
    let keys = given.keys().iter().enumerate().map(|(row, key)| {
        key.map_or(Some(default), |key| codes[key as usize]).unwrap_or_else(|| {
            bad_values.push((row, reason));
            default
        })
    });
    Texts::try_new(keys.collect::<Int32Array>(), Arc::new(StringArray::from(words.to_vec())))
}

/// `texts`, with the value of `fallback` where it has none.
pub(super) fn or_else(texts: Texts, fallback: &Texts) -> Texts {
    if texts.logical_null_count() == 0 {
        return texts;
    }
    std::iter::zip(strings(&texts), strings(fallback)).map(|(text, fallback)| text.or(fallback)).collect()
}

pub(super) fn strings(texts: &Texts) -> impl Iterator<Item = Option<&str>> {
    let values = texts.values().as_string::<i32>();
    texts.keys_iter().map(|key| key.filter(|key| values.is_valid(*key)).map(|key| values.value(key)))
}
