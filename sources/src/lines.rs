//! Formats whose events depend on earlier lines, and which can be read as their lines come.

use std::path::Path;

use lagline_core::events::Event;
use lagline_core::{Context, Result};

/// Takes an event, with no job yet, and the run that it belongs to. Runs count from 0, and each restart begins one.
pub(crate) type Put<'a> = dyn FnMut(usize, &Event<'_>) -> Result<()> + 'a;

/// Reads one file, line by line, in bounded memory.
pub(crate) trait LineReader: Send {
    /// Takes the next whole line, without its line break. `number` counts from 1.
    fn line(&mut self, number: u64, text: &str, put: &mut Put<'_>) -> Result<()>;

    /// Gives up what it holds back in case later lines add to it: at the end of the file, or when it has gone quiet.
    /// More lines may follow, and must not give the same events again.
    fn flush(&mut self, put: &mut Put<'_>) -> Result<()>;

    /// Whether the next few lines may show that it has misread all so far.
    fn is_unsure(&self) -> bool;

    /// If later lines have shown that it misread earlier ones, a new reader that would read them right.
    fn corrected(&self, path: &Path, context: &Context) -> Option<Box<dyn LineReader>>;
}
