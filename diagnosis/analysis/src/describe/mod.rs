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
use crate::assessment::{Assessment, Costed};
use crate::job::Job;
use crate::report::{Finding, Report, Suspect};

pub(crate) fn finding(job: &Job, costed: &Costed) -> Finding {
    finding::Subject::new(job, costed).finding()
}

/// The words with which a finding's summary ends.
pub(crate) fn when(job: &Job, costed: &Costed) -> String {
    finding::Subject::new(job, costed).when()
}

pub(crate) fn report(job: &Job, assessment: &Assessment) -> Report {
    let findings = assessment.candidates.iter().filter(|costed| costed.is_finding);
    let findings = findings.map(|costed| finding(job, costed)).collect();
    Report::of_job(summary(job, assessment), findings, suspects(job, assessment), notes(job, assessment))
}

pub(crate) fn suspects(job: &Job, assessment: &Assessment) -> Vec<Suspect> {
    let suspects = assessment.candidates.iter().filter(|costed| costed.is_suspect);
    suspects.map(|costed| finding::Subject::new(job, costed).suspect()).collect()
}
