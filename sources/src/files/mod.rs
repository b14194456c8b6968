//! The `files` source: finds the inputs, gives each a job, and reads them job by job and rank by rank.

mod dedup;
mod discover;
mod driver;
mod follow;
mod growth;
mod hashes;
mod identity;
mod order;
mod outlet;
mod source;
mod unread;

use lagline_core::{Context, Extensions, Result, Source, SourceFactory};

use self::discover::Found;
use self::source::FileSource;
use crate::{Files, log};

impl SourceFactory for Files {
    const NAME: &'static str = "files";
    const ABOUT: &'static str = "Timing events from profiler traces, logs, tables and stores.";

    fn with_extensions(self, extensions: &Extensions) -> Self {
        Self { extensions: extensions.clone(), ..self }
    }

    fn build(self, context: &Context) -> Result<Box<dyn Source>> {
        self.check()?;
        log::check(&self)?;
        if self.follow {
            follow::check_paths(&self, context)?;
            return Ok(Box::new(FileSource::new(self, Found::default(), context.clone())));
        }
        let found = discover::discover(&self, context)?;
        self.job.iter().try_for_each(|_| found.stores.check_single_jobs())?;
        found.files.iter().try_for_each(|file| context.claim_input(file.input.path()))?;
        Ok(Box::new(FileSource::new(self, found, context.clone())))
    }
}
