//! To be written: NCCL Inspector output.

use lagline_core::Error;

use crate::files::format::Format;

pub(crate) const FORMAT: Format = Format {
    name: "NCCL Inspector output",
    sniff: |_, _, _| false,
    survey: |input, _| Err(Error::input(input.path(), "")),
};
