//! A job is diagnosed from its events or from its summaries, so all its inputs must be stored the same way.

use lagline_core::{Error, Result, events};
use lagline_jobs::JobId;

use super::change::Change;
use super::data_file::Span;
use super::snapshot::Snapshot;
use crate::input::{InputInfo, is_position};

impl Snapshot {
    /// The inputs of which only derived tables were kept.
    pub fn summarized_inputs(&self) -> Vec<InputInfo> {
        let table = self.tables.iter().find(|(_, state)| state.is_derived && !state.inputs.is_empty());
        let mut inputs = table.map(|(name, _)| self.inputs(name)).unwrap_or_default();
        if let Some(events) = self.tables.get(events::TABLE) {
            inputs.retain(|input| !events.inputs.contains_key(&input.hash));
        }
        inputs
    }

    /// Whether `job` has derived rows that no live writer made: those of an ingest, or of a compaction.
    pub(crate) fn is_summarized(&self, job: &JobId) -> bool {
        let files = self.tables.values().filter(|state| state.is_derived).flat_map(|state| state.files.values());
        files.flat_map(|(_, file)| file.as_pieces()).any(|piece| piece.row_numbers.is_none() && piece.has_job(job))
    }

    /// Refuses inputs that the diagnosis would pass over, or count twice.
    pub(super) fn check_one_way(&self, change: &Change) -> Result<()> {
        let Some(input) = change.inputs.iter().find(|input| !is_position(input)) else { return Ok(()) };
        let new = change.files.iter().filter(|file| file.pieces.is_empty());
        let mut jobs = new.flat_map(|file| &file.jobs).filter_map(Span::id);
        let has_grown_from = |table: &str| {
            let known = |hash: &String| self.tables.get(table).is_some_and(|state| state.inputs.contains_key(hash));
            change.inputs.iter().find(|input| input.replaces.as_ref().is_some_and(known))
        };
        let has_events = |job: &JobId| {
            let mut files = self.tables.get(events::TABLE).into_iter().flat_map(|state| state.files.values());
            files.any(|(_, file)| file.has_job(job))
        };
        let (input, cause) = if change.is_derived {
            match (jobs.find(|job| has_events(job) && !self.is_summarized(job)), has_grown_from(events::TABLE)) {
                (Some(job), _) => (input, format!("job `{job}` has its events here; leave out --summaries-only")),
                (_, Some(grown)) => (grown, "it has grown since its job was summed up; use another store".into()),
                _ => return Ok(()),
            }
        } else if change.table == events::TABLE {
            match (
                jobs.find(|job| self.is_summarized(job)),
                self.tables().filter(|it| self.is_derived(it)).find_map(has_grown_from),
            ) {
                (Some(job), _) => (input, format!("job `{job}` is kept as summaries here; add --summaries-only")),
                (_, Some(grown)) => (grown, "its beginning is kept as summaries here; add --summaries-only".into()),
                _ => return Ok(()),
            }
        } else {
            return Ok(());
        };
        Err(Error::input(self.root(), format!("cannot store {}: {cause}", input.name)))
    }
}
