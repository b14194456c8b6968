//! To be written: a Flight Recorder dump.

use lagline_core::Error;

use crate::files::format::Format;

pub(crate) const FORMAT: Format = Format {
    name: "a Flight Recorder dump",
    sniff: |_, _, _| false,
    survey: |input, _| Err(Error::input(input.path(), "")),
};
