//! The JSON lines of NCCL Inspector.
//!
//! A line's rank counts only in its communicator. So the survey [loads](load) a file into compact records and finds its
//! [processes](process), and rows are [made](emit) once those have their global ranks.

mod emit;
mod line;
mod load;
mod process;

use lagline_core::Result;

use crate::format::{FileFormat, Head, Input, Survey, Task};

pub(crate) struct InspectorFormat;

impl FileFormat for InspectorFormat {
    fn name(&self) -> &str {
        "NCCL Inspector output"
    }

    fn matches(&self, head: &Head<'_>) -> bool {
        let head = head.text.as_bytes();
        memchr::memmem::find(head, b"\"n_ranks\"").is_some()
            && head
                .split(|byte| *byte == b'\n')
                .any(|text| line::Line::parse(text).is_some_and(|line| line.has_content()))
    }

    fn survey(&self, input: &Input, task: &Task) -> Result<Survey> {
        let log = load::load(input, task)?;
        let captures = log.processes.iter().map(process::Process::capture).collect();
        Ok(Survey::new(captures, move |input, task, out| emit::emit(&log, input, task, out)))
    }

    fn header_lines(&self) -> Option<usize> {
        Some(0)
    }
}
