//! Puts what was found into words.

mod advice;
mod drift;
mod evidence;
mod finding;
mod logs;
mod notes;
mod pace;
mod queries;
mod rebalance;
mod summary;
mod verdict;
pub(crate) mod words;

pub(crate) use self::finding::Draft;
pub(crate) use self::notes::{MAX_MINOR_NOTES, notes};
pub(crate) use self::summary::summary;
use crate::assessment::{Assessment, Costed};
use crate::job::Job;
use crate::report::{Report, Suspect};

pub(crate) fn draft(job: &Job, costed: &Costed) -> Draft {
    finding::Subject::new(job, costed).draft()
}

pub(crate) fn report(job: &Job, assessment: &Assessment) -> Report {
    let findings = assessment.candidates.iter().filter(|costed| costed.is_finding);
    let findings = findings.map(|costed| finding::Subject::new(job, costed).finding()).collect();
    Report::of_job(summary(job, assessment), findings, suspects(job, assessment), notes(job, assessment))
}

pub(crate) fn suspects(job: &Job, assessment: &Assessment) -> Vec<Suspect> {
    let suspects = assessment.candidates.iter().filter(|costed| costed.is_suspect);
    suspects.map(|costed| finding::Subject::new(job, costed).suspect()).collect()
}
