//! The options that choose and rename jobs.

use std::path::Path;

use lagline_core::{Error, Message, Result};
use lagline_jobs::{self as jobs, Capture, JobId};

/// Which jobs are read, and under which name.
#[derive(Clone, Debug, Default)]
pub struct JobChoice {
    /// Overrides the rows' own jobs.
    pub job: Option<String>,
    /// Leaves the other jobs out.
    pub only_job: Option<String>,
}

impl JobChoice {
    /// Whether `job` is read.
    pub fn takes(&self, job: &JobId) -> bool {
        self.only_job.as_ref().is_none_or(|wanted| job.is_called(wanted))
    }

    /// Whether a store is given the input at `path`, which has these `captures`. It takes an input whole or not at all.
    pub fn stores<'a>(&self, path: &Path, captures: impl Iterator<Item = &'a Capture>) -> Result<bool> {
        let (taken, others): (Vec<_>, Vec<_>) = captures.map(Capture::id).partition(|job| self.takes(job));
        match taken.first().zip(others.first()) {
            Some((job, other)) => {
                Err(Error::input(path, format!("one input holds `{job}` and `{other}`, and is stored only as a whole")))
            }
            None => Ok(others.is_empty()),
        }
    }

    /// `message` without the rows of other jobs.
    pub fn filter(&self, message: Message) -> Result<Message> {
        match message {
            Message::Batch(batch) if self.only_job.is_some() => {
                jobs::filter(&batch, |job| self.takes(job)).map(Message::Batch)
            }
            message => Ok(message),
        }
    }
}
