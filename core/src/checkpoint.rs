use std::any::Any;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// One input that a source has read whole. A sink can keep these, so that no input is written twice.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct InputRecord {
    /// The file's name, for people to read. Only the hash identifies an input.
    pub name: String,
    /// The hash of its first `offset` bytes.
    pub hash: String,
    /// How many bytes were read.
    pub offset: u64,
    /// The hash of a stored input that this one has grown from. This one's rows replace that one's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaces: Option<String>,
    /// More that the source wants back when it [resumes](crate::Source::resume). It is serialized with the record.
    #[serde(flatten)]
    pub details: serde_json::Map<String, serde_json::Value>,
    /// A value for a source or sink that knows its type. It is not serialized.
    #[serde(skip)]
    pub attachment: Attachment,
    /// The rows that the attachment stands for and that no batch has carried. They count as the sink's input.
    #[serde(skip)]
    pub attached_rows: u64,
}

impl InputRecord {
    /// The record of `offset` bytes with this `hash`.
    pub fn new(name: impl Into<String>, hash: impl Into<String>, offset: u64) -> Self {
        Self { name: name.into(), hash: hash.into(), offset, ..Self::default() }
    }
}

/// A value of any type, or none, that the engine passes between a source and a sink. Comparisons ignore it.
#[derive(Clone, Debug, Default)]
pub struct Attachment(Option<Arc<dyn Any + Send + Sync>>);

impl Attachment {
    /// Attaches `value`.
    pub fn new(value: impl Any + Send + Sync) -> Self {
        Self(Some(Arc::new(value)))
    }

    /// The value, if it is a `T`.
    pub fn get<T: Any>(&self) -> Option<&T> {
        self.0.as_ref()?.downcast_ref()
    }
}

impl PartialEq for Attachment {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Attachment {}
