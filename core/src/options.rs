//! The options of a source, operator or sink, as they come from a pipeline file or a query.

use serde::de::{self, DeserializeOwned, Deserializer, Visitor};
use serde::{Deserialize, forward_to_deserialize_any};

use crate::{Error, Result};

/// Named options, not yet checked.
pub type Options = serde_json::Map<String, serde_json::Value>;

/// Reads `options` into a part's own type. A key that the type does not have is an error.
pub(crate) fn parse<T: DeserializeOwned>(options: &Options) -> Result<T> {
    if let Some(known) = field_names::<T>()
        && let Some(key) = options.keys().find(|key| !known.contains(&key.as_str()))
    {
        return Err(unknown("option", key, known.iter().copied()));
    }
    serde_path_to_error::deserialize(serde_json::Value::Object(options.clone())).map_err(|error| {
        match error.path().iter().next() {
            Some(_) => Error::config(format!("option `{}`: {}", error.path(), error.inner())),
            None => Error::config(error.inner().to_string().replace("missing field", "missing option")),
        }
    })
}

/// The error for a `name` that is not among the `known` ones, with the nearest as a suggestion.
///
/// ```
/// let error = lagline_core::options::unknown("column", "rnak", ["rank", "step"]);
/// assert_eq!(error.to_string(), "unknown column `rnak`; did you mean `rank`? The columns are: rank, step");
/// ```
pub fn unknown<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Error {
    let known: Vec<&str> = known.into_iter().collect();
    if known.is_empty() {
        return Error::config(format!("unknown {what} `{name}`; there are no {what}s"));
    }
    let lower = name.to_lowercase();
    let nearest = known
        .iter()
        .map(|candidate| (strsim::jaro(&lower, &candidate.to_lowercase()), candidate))
        .filter(|(likeness, _)| *likeness > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0));
    let hint = nearest.map_or(".".into(), |(_, candidate)| format!("; did you mean `{candidate}`?"));
    Error::config(format!("unknown {what} `{name}`{hint} The {what}s are: {}", known.join(", ")))
}

/// For `#[serde(deserialize_with)]`: takes one string where a list of strings is expected.
pub fn one_or_many<'de, D: Deserializer<'de>, T: From<String>>(deserializer: D) -> Result<Vec<T>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a string or a list of strings")]
    enum OneOrMany {
        One(String),
        Many(Vec<String>),
    }
    Ok(match OneOrMany::deserialize(deserializer)? {
        OneOrMany::One(one) => vec![one.into()],
        OneOrMany::Many(many) => many.into_iter().map(T::from).collect(),
    })
}

/// The fields of a struct, as serde names them. `None` where serde does not tell, as with `flatten`.
pub(crate) fn field_names<T: DeserializeOwned>() -> Option<&'static [&'static str]> {
    struct Probe<'a>(&'a mut Option<&'static [&'static str]>);

    impl<'de> Deserializer<'de> for Probe<'_> {
        type Error = de::value::Error;

        fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
            Err(de::Error::custom("only the field names are wanted"))
        }

        fn deserialize_struct<V: Visitor<'de>>(
            self,
            _: &'static str,
            fields: &'static [&'static str],
            visitor: V,
        ) -> Result<V::Value, Self::Error> {
            *self.0 = Some(fields);
            self.deserialize_any(visitor)
        }

        forward_to_deserialize_any! {
            bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
            unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
        }
    }

    let mut fields = None;
    // The probe always fails, once it has seen the names.
    let _ = T::deserialize(Probe(&mut fields));
    fields
}
