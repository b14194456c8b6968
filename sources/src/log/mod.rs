//! To be written: a training log.

use lagline_core::Error;

use crate::files::format::Format;

pub(crate) const FORMAT: Format =
    Format { name: "a training log", sniff: |_, _, _| false, survey: |input, _| Err(Error::input(input.path(), "")) };

/// A reader for the log at `path`, which may be empty as yet.
pub(crate) fn reader(
    _path: &std::path::Path,
    _options: &crate::Files,
    _context: &lagline_core::Context,
) -> lagline_core::Result<Box<dyn crate::lines::LineReader>> {
    Err(Error::other("to be written"))
}
