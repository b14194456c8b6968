//! The values of `--keep`.

use crate::collector::reduce::Keep;

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub(super) enum KeepOption {
    /// Steps and phases, and all events of the first steps and around findings
    #[default]
    Findings,
    /// Every event
    All,
}

impl From<KeepOption> for Keep {
    fn from(option: KeepOption) -> Self {
        match option {
            KeepOption::Findings => Self::Findings,
            KeepOption::All => Self::All,
        }
    }
}
