//! lagline's steps in a plan: what they are on the wire, and how an executor runs them.

mod exec;
mod read;
mod share;
mod worker;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use datafusion_proto::protobuf;
use lagline::Options;
use lagline::arrow::datatypes::{Schema, SchemaRef};
use prost::Message;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

pub(crate) use exec::StepExec;
pub(crate) use share::{Hint, RankRange, Ranks, Share};
pub(crate) use worker::Worker;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// One step, which runs once for each partition of its input, or once over all of them.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Step {
    /// That of the client.
    version: String,
    action: Action,
    /// Those of its columns that the query reads.
    output: Columns,
}

impl Step {
    pub(crate) fn new(action: Action, output: SchemaRef) -> Arc<Self> {
        Arc::new(Self { version: VERSION.into(), action, output: Columns(output) })
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Action {
    /// Reads the [`Share`] that is its input, and puts the rows through an operator if there is one.
    Read { read: Read, then: Option<Call> },
    /// Runs an operator over each partition of its input by `keys`, or over all of it in order if there are none.
    Operator { call: Call, keys: Vec<String> },
    /// Runs a source that computes its rows. Its input only gives it a partition.
    Source { kind: String, options: Options },
}

/// What to read of a store.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Read {
    pub(crate) store: PathBuf,
    /// Tells one client's look at the store from another's.
    pub(crate) visit: u64,
    pub(crate) table: String,
    pub(crate) columns: Columns,
    pub(crate) hints: Vec<Hint>,
    /// The jobs whose rows are left out.
    pub(crate) skipped_jobs: Vec<lagline::jobs::JobId>,
}

/// A registered operator with its options.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Call {
    pub(crate) name: String,
    pub(crate) options: Options,
    /// The columns to plan it against, which may be more than it reads.
    pub(crate) offered: Columns,
}

/// A schema that serde can carry.
#[derive(Clone, Debug)]
pub(crate) struct Columns(pub(crate) SchemaRef);

impl Serialize for Columns {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        protobuf::Schema::try_from(&*self.0).map_err(ser::Error::custom)?.encode_to_vec().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Columns {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let message = protobuf::Schema::decode(&*Vec::<u8>::deserialize(deserializer)?).map_err(de::Error::custom)?;
        Ok(Self(Arc::new(Schema::try_from(&message).map_err(de::Error::custom)?)))
    }
}

/// As `EXPLAIN` shows it.
impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Read { read, then: Some(call) } => write!(f, "read {} by ranks, operator {}", read.table, call.name),
            Self::Read { read, then: None } => {
                let columns: Vec<&str> = read.columns.0.fields().iter().map(|field| field.name().as_str()).collect();
                let hints: Vec<String> = read.hints.iter().map(Hint::to_string).collect();
                write!(f, "read {}, columns=[{}], filters=[{}]", read.table, columns.join(", "), hints.join(", "))
            }
            Self::Operator { call, keys } => write!(f, "operator {}, keys=[{}]", call.name, keys.join(", ")),
            Self::Source { kind, .. } => write!(f, "source {kind}"),
        }
    }
}
