//! To be written.

use lagline_core::{Context, Error, Result, Source};

pub(super) fn source(_options: super::Files, _context: &Context) -> Result<Box<dyn Source>> {
    Err(Error::other("to be written"))
}
