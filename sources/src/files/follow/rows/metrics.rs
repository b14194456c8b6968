//! A table of metrics, whose steps are timed by the rows before them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use lagline_core::Result;
use lagline_core::events::EventBuilder;
use lagline_jobs::Capture;

use crate::files::follow::output::Part;
use crate::format::{Input, Task};
use crate::metrics::{MetricsFile, Put, extend, name_capture};

pub(in crate::files::follow) struct Metrics {
    path: PathBuf,
    file: MetricsFile,
}

impl Metrics {
    pub(in crate::files::follow) fn new(path: &Path, file: MetricsFile) -> Self {
        Self { path: path.into(), file }
    }

    pub(in crate::files::follow) fn pools_steps(&self) -> bool {
        self.file.pools_steps()
    }

    pub(super) fn read(&mut self, input: &Input, task: &Task, parts: &mut Vec<Part>) -> Result<()> {
        gather(&self.path, parts, |put| {
            self.file.read(input, Some(&task.context), put)?;
            self.file.start(&self.path, &task.context, put)
        })
    }

    pub(in crate::files::follow) fn flush(&mut self, is_end: bool, task: &Task, parts: &mut Vec<Part>) -> Result<()> {
        gather(&self.path, parts, |put| self.file.flush(&self.path, is_end, &task.context, put))
    }
}

/// The events before a failure are kept.
fn gather(path: &Path, parts: &mut Vec<Part>, read: impl FnOnce(Put<'_>) -> Result<()>) -> Result<()> {
    let mut runs = BTreeMap::<(String, usize), (Capture, EventBuilder)>::new();
    let outcome = read(&mut |(name, run), event| {
        let (capture, events) = runs.entry((name.into(), run)).or_default();
        extend(capture, event);
        events.push(event)
    });
    for ((name, run), (mut capture, mut events)) in runs {
        name_capture(&mut capture, (&name, run), run > 0, path);
        parts.push(Part { capture, run, batches: vec![events.finish()?] });
    }
    outcome
}
