//! The JSON lines of NCCL Inspector.
//!
//! A line's rank counts only in its communicator. So the survey [loads](load) a file into compact records and finds its
//! [processes](process), and rows are [made](emit) once those have their global ranks.

mod emit;
mod line;
mod load;
mod process;

use lagline_core::Result;

use crate::files::format::{Format, Input, Survey, Task};
use crate::trace::unicode::decode_head;

pub(crate) const FORMAT: Format = Format { name: "NCCL Inspector output", sniff, survey };

fn sniff(_: &Input, head: &[u8], _: &crate::Files) -> bool {
    let head = decode_head(head);
    memchr::memmem::find(&head, b"\"n_ranks\"").is_some()
        && head.split(|byte| *byte == b'\n').any(|text| line::Line::parse(text).is_some_and(|line| line.has_content()))
}

fn survey(input: &Input, task: &Task) -> Result<Survey> {
    let log = load::load(input, task)?;
    let captures = log.processes.iter().map(process::Process::capture).collect();
    Ok(Survey::new(captures, move |input, task, out| emit::emit(&log, input, task, out)))
}
