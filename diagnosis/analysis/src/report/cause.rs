//! [`Cause`], which a detector can extend.

use std::collections::BTreeSet;
use std::sync::Mutex;

use lagline_core::lock;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

const MAX_NAME_BYTES: usize = 64;
/// The names that have been read stay in memory, so there is a limit to them.
const MAX_NAMES_READ: usize = 4096;

/// Why a job is slow, or has stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Cause {
    /// A device takes longer over the same work.
    Compute,
    /// Transfers are slow once all members have arrived.
    Communication,
    /// A CPU keeps its device waiting.
    Host,
    /// A pipeline stage has more work than the others.
    StageImbalance,
    /// Ranks or microbatches get unequal work.
    DataImbalance,
    /// The job has stopped, as when a rank never arrives at a collective.
    Hang,
    /// The job has died of a fault.
    Crash,
    /// The data shows when, or who, but not why.
    Slowdown,
    /// A detector's own cause. Its name is up to 64 lower-case letters, digits and underscores, and no other cause's.
    Custom(&'static str),
}

impl Cause {
    /// Whether it ends the job, and so has no cost by steps.
    pub fn ends_job(self) -> bool {
        matches!(self, Self::Hang | Self::Crash)
    }

    /// Its spelling in JSON and SQL.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Compute => "compute",
            Self::Communication => "communication",
            Self::Host => "host",
            Self::StageImbalance => "stage_imbalance",
            Self::DataImbalance => "data_imbalance",
            Self::Hang => "hang",
            Self::Crash => "crash",
            Self::Slowdown => "slowdown",
            Self::Custom(name) => name,
        }
    }

    /// The built-in cause with this spelling.
    pub fn parse(word: &str) -> Option<Self> {
        use Cause::{Communication, Compute, Crash, DataImbalance, Hang, Host, Slowdown, StageImbalance};
        let built_in = [Compute, Communication, Host, StageImbalance, DataImbalance, Hang, Crash, Slowdown];
        built_in.into_iter().find(|cause| cause.as_str() == word)
    }

    /// The cause with this spelling, built-in or custom, for a name that is known only at run time.
    pub fn named(name: &str) -> lagline_core::Result<Self> {
        static READ: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
        let refusal = |why: String| Err(lagline_core::Error::config(why));
        if let Some(built_in) = Self::parse(name) {
            return Ok(built_in);
        }
        let is_allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_';
        if !(1..=MAX_NAME_BYTES).contains(&name.len()) || !name.bytes().all(is_allowed) {
            return refusal(format!(
                "the cause {name:?} is not 1 to {MAX_NAME_BYTES} lower-case letters, digits and underscores"
            ));
        }
        let mut read = lock(&READ);
        match read.get(name).copied() {
            Some(known) => Ok(Self::Custom(known)),
            None if read.len() >= MAX_NAMES_READ => refusal(format!("there are more than {MAX_NAMES_READ} causes")),
            None => {
                let name: &'static str = name.to_owned().leak();
                read.insert(name);
                Ok(Self::Custom(name))
            }
        }
    }
}

impl Serialize for Cause {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl<'de> Deserialize<'de> for Cause {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::named(&String::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}
