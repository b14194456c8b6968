//! The options that tune the diagnosis.

use crate::Result;
use crate::diagnosis::{Diagnose, Thresholds, Vocabulary, Watch};

#[derive(Debug, clap::Args)]
#[group(id = "tuning")]
pub(super) struct Tuning {
    /// Change a threshold of the diagnosis; `lagline thresholds` lists them. May be repeated
    #[arg(long, value_name = "NAME=VALUE")]
    threshold: Vec<String>,
    /// Say what a name means, as in loading=next_shard; `lagline vocabulary` lists the roles. May be repeated
    #[arg(long, value_name = "ROLE=WORDS")]
    vocabulary: Vec<String>,
}

impl Tuning {
    pub(super) fn diagnose(&self) -> Result<Diagnose> {
        Ok(Diagnose::default().thresholds(self.thresholds()?).vocabulary(self.vocabulary()?))
    }

    pub(super) fn watch(&self) -> Result<Watch> {
        Ok(Watch::default().thresholds(self.thresholds()?).vocabulary(self.vocabulary()?))
    }

    /// A node that sends its rows away only reduces them, so other thresholds would have no effect there.
    #[cfg(target_os = "linux")]
    pub(super) fn check_for_sender(&self) -> Result<()> {
        let mut thresholds = self.thresholds()?;
        thresholds.activity = Default::default();
        let refusal = || {
            crate::Error::config("with --to, only thresholds `activity.*` apply; give the others to `lagline serve`")
        };
        (thresholds == Default::default()).then_some(()).ok_or_else(refusal)
    }

    fn vocabulary(&self) -> Result<Vocabulary> {
        let mut vocabulary = Vocabulary::default();
        self.vocabulary.iter().try_for_each(|entry| vocabulary.set(entry)).map(|()| vocabulary)
    }

    fn thresholds(&self) -> Result<Thresholds> {
        let mut thresholds = Thresholds::default();
        self.threshold.iter().try_for_each(|setting| thresholds.set(setting)).map(|()| thresholds)
    }
}
