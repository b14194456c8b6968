//! Lets other crates see each job while it is diagnosed, to draw it.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use lagline_core::Result;

use crate::model::JobModel;
use crate::report::{Finding, Report};

/// Sees one job while its report is made.
pub trait Observer: Send {
    /// Takes the job, or the next chunk of a long one, whose `own` steps no other chunk has.
    fn observe(&mut self, job: JobModel<'_>, own: Range<usize>, findings: &[Finding]) -> Result<()>;

    /// The column `charts` of the table `pages`, once the job's report is complete.
    fn charts(&self, _report: &Report) -> String {
        String::new()
    }
}

/// Makes an [`Observer`] for each job.
#[derive(Clone)]
pub struct Observers(pub Arc<dyn Fn() -> Box<dyn Observer> + Send + Sync>);

impl fmt::Debug for Observers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Observers")
    }
}
