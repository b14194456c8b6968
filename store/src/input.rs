//! What a store records of each input, and the checkpoints that carry it from a source.

use lagline_core::{Attachment, InputRecord};
use lagline_jobs::Capture;
use serde::{Deserialize, Serialize};

/// The reason in the notice with which a source or a sink leaves out an input that the store holds.
pub const ALREADY_STORED: &str = "already in the store";
/// Stands for the hash in a [`position`].
const POSITION: &str = "position";

/// An [`InputRecord`] with the details by which a store recognises later versions of the input, and its jobs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct InputInfo {
    /// The file's name, for people to read.
    pub name: String,
    /// The hash of its first `offset` bytes.
    pub hash: String,
    /// How many bytes were read.
    pub offset: u64,
    /// The hash of a stored input that this one has grown from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaces: Option<String>,
    /// Short hashes of its beginnings, at fixed lengths. Those of an input that has grown from it begin with these.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub prefixes: String,
    /// Whether it ends within a line, so that its last events may be misread.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_cut: bool,
    /// Whose events it holds, so that inputs stored later can join the same jobs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub captures: Vec<Capture>,
}

impl InputInfo {
    /// An input of `offset` bytes with this `hash`.
    pub fn new(name: impl Into<String>, hash: impl Into<String>, offset: u64) -> Self {
        Self { name: name.into(), hash: hash.into(), offset, ..Self::default() }
    }

    /// Its record for any sink, which keeps the details if it serializes the record.
    pub fn into_checkpoint(self) -> InputRecord {
        let serialized = serde_json::to_value(&self).and_then(serde_json::from_value::<InputRecord>);
        let mut record = self.into_record();
        record.details = serialized.map(|record| record.details).unwrap_or_default();
        record
    }

    /// Its record for a source in this process.
    pub fn into_record(self) -> InputRecord {
        let mut record = InputRecord::new(&self.name, &self.hash, self.offset);
        record.replaces.clone_from(&self.replaces);
        record.attachment = Attachment::new(self);
        record
    }
}

impl From<&InputRecord> for InputInfo {
    /// A record from another kind of source has no details that a store could use.
    fn from(record: &InputRecord) -> Self {
        let serialized = || serde_json::to_value(record).and_then(serde_json::from_value).ok();
        let details = record.attachment.get().cloned().or_else(serialized).unwrap_or_default();
        let InputRecord { name, hash, offset, replaces, .. } = record;
        Self { name: name.clone(), hash: hash.clone(), offset: *offset, replaces: replaces.clone(), ..details }
    }
}

/// The checkpoint with which a live source begins an input's rows, so that a store commits none before the next one.
///
/// The rows add to those of the `extended` input, if there is one. Then the next checkpoint `replaces` that input.
pub fn opening(extended: Option<&InputInfo>) -> InputInfo {
    InputInfo { replaces: extended.map(|input| input.hash.clone()), ..InputInfo::default() }
}

/// Whether a checkpoint is an [`opening`], and so no input.
pub(crate) fn is_opening(checkpoint: &InputInfo) -> bool {
    checkpoint.hash.is_empty()
}

/// The checkpoint which says that, with this commit, the table has the first `rows` rows of a live `sender`.
pub fn position(sender: &str, rows: u64) -> InputRecord {
    InputRecord::new(sender, POSITION, rows)
}

/// Whether a checkpoint is a [`position`], and so no input.
pub(crate) fn is_position(checkpoint: &InputInfo) -> bool {
    checkpoint.hash == POSITION
}
