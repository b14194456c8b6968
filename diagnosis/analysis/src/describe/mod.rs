//! Puts what was found into words.

mod advice;
mod drift;
mod evidence;
mod finding;
mod logs;
mod notes;
mod queries;
mod rebalance;
mod summary;
mod verdict;
pub(crate) mod words;

pub(crate) use self::notes::{LEAST_NOTED_COST, MOST_SLIGHT_NOTES, notes};
pub(crate) use self::summary::summary;
use crate::examination::{Examination, Weighed};
use crate::job::Job;
use crate::report::{Finding, Report, Suspect};

pub(crate) const SEEN_AS_A_WHOLE: &str = "times of the whole job, not of each rank";

pub(crate) fn finding(job: &Job, weighed: &Weighed) -> Finding {
    finding::Subject::new(job, weighed).finding()
}

/// The words with which a finding's summary ends.
pub(crate) fn when(job: &Job, weighed: &Weighed) -> String {
    finding::Subject::new(job, weighed).when()
}

pub(crate) fn report(job: &Job, examination: &Examination) -> Report {
    let findings = examination.signals.iter().filter(|weighed| weighed.is_finding);
    let findings = findings.map(|weighed| finding(job, weighed)).collect();
    Report::of_job(summary(job, examination), findings, suspects(job, examination), notes(job, examination))
}

pub(crate) fn suspects(job: &Job, examination: &Examination) -> Vec<Suspect> {
    let suspects = examination.signals.iter().filter(|weighed| weighed.is_suspect);
    suspects.map(|weighed| finding::Subject::new(job, weighed).suspect()).collect()
}
