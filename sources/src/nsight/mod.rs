//! To be written: an Nsight Systems export.

use lagline_core::Error;

use crate::files::format::Format;

pub(crate) const FORMAT: Format = Format {
    name: "an Nsight Systems export",
    sniff: |_, _, _| false,
    survey: |input, _| Err(Error::input(input.path(), "")),
};
