//! Puts what was found into words.

mod advice;
mod evidence;
mod finding;
mod logs;
mod notes;
mod queries;
mod rebalance;
mod summary;
pub(crate) mod words;

use crate::examination::Examination;
use crate::job::Job;
use crate::report::Report;

pub(crate) const SEEN_AS_A_WHOLE: &str = "times of the whole job, not of each rank";

pub(crate) fn report(job: &Job, examination: &Examination) -> Report {
    let findings = examination.signals.iter().filter(|weighed| weighed.is_finding);
    let findings = findings.map(|weighed| finding::Subject::new(job, weighed).finding()).collect();
    Report::of_job(summary::summary(job, examination), findings, notes::notes(job, examination))
}
