//! The labels of a series.

use lagline_jobs::{self as jobs, FIRST_RUN, JobId};

const MAX_LABEL_BYTES: usize = 200;

pub(super) type Labels = Vec<(&'static str, String)>;

/// A name as a label's value, of bounded length. prometheus-client writes it as it is, so it is escaped here.
fn label(text: &str) -> String {
    let mut value = String::new();
    for character in text[..text.floor_char_boundary(MAX_LABEL_BYTES)].chars() {
        match character {
            '\\' | '"' => value.extend(['\\', character]),
            '\n' => value.push_str("\\n"),
            _ if character.is_control() => value.push(char::REPLACEMENT_CHARACTER),
            _ => value.push(character),
        }
    }
    value
}

pub(super) fn one(name: &'static str, value: &str) -> Labels {
    vec![(name, label(value))]
}

/// A first run has no `job_run`, so a name that is used once gives the plainest series.
pub(super) fn job_labels(job: &JobId) -> Labels {
    let run = (job.run != FIRST_RUN).then(|| (jobs::RUN, job.run.to_string()));
    one(jobs::NAME, &job.name).into_iter().chain(run).collect()
}
