//! Options that hold `NAME=VALUE` settings.

use lagline_core::{Error, Result};
use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

type Apply<'a> = dyn FnMut(&str, &str) -> Result<()> + 'a;

/// Applies settings that are separated by commas. `form` shows how to write one.
pub(crate) fn parse(text: &str, form: &str, apply: &mut Apply<'_>) -> Result<()> {
    text.split(',').filter(|setting| !setting.trim().is_empty()).try_for_each(|setting| {
        let malformed = || Error::config(format!("write {form}, not `{}`", setting.trim()));
        setting.split_once('=').ok_or_else(malformed).and_then(|(name, value)| apply(name.trim(), value.trim()))
    })
}

/// Takes such a text, a list of them, or a table. The keys of nested tables are joined by dots.
pub(crate) fn deserialize<'de, D: Deserializer<'de>>(
    from: D,
    form: &str,
    apply: &mut Apply<'_>,
) -> Result<(), D::Error> {
    visit("", &Value::deserialize(from)?, form, apply).map_err(de::Error::custom)
}

fn visit(path: &str, value: &Value, form: &str, apply: &mut Apply<'_>) -> Result<()> {
    let text = match value {
        Value::Object(table) => {
            return table.iter().try_for_each(|(key, it)| visit(&format!("{path}.{key}"), it, form, apply));
        }
        Value::Array(list) => return list.iter().try_for_each(|item| visit(path, item, form, apply)),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    match path.strip_prefix('.') {
        Some(name) => apply(name, &text),
        None => parse(&text, form, apply),
    }
}
