use std::sync::Arc;

use crate::Scalar;

/// A promise that certain rows will not come any more. It travels in order with the batches.
///
/// ```
/// use lagline_core::Watermark;
///
/// let steps = Watermark::before("step", 20);
/// assert_eq!(steps.bound(), Some(("step", 20)));
///
/// // Trace files hold one rank each, in no order: all that can be promised is that a rank is whole.
/// let rank = Watermark::complete().within("job", "run-1").within("rank", 3);
/// assert_eq!((rank.bound(), rank.scope().len()), (None, 2));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Watermark {
    pub(crate) scope: Vec<(Arc<str>, Scalar)>,
    pub(crate) bound: Option<(Arc<str>, i64)>,
}

impl Watermark {
    /// No more rows whose `column` is below `value`. Timestamps count in nanoseconds since the epoch.
    pub fn before(column: &str, value: i64) -> Self {
        Self { scope: Vec::new(), bound: Some((column.into(), value)) }
    }

    /// No more rows at all. Narrow it with [`within`](Self::within).
    pub fn complete() -> Self {
        Self { scope: Vec::new(), bound: None }
    }

    /// Limits the promise to rows whose `column` equals `value`.
    #[must_use]
    pub fn within(mut self, column: &str, value: impl Into<Scalar>) -> Self {
        self.scope.push((column.into(), value.into()));
        self.scope.sort();
        self
    }

    /// The rows that the promise is about, as column values sorted by column; empty for all rows.
    pub fn scope(&self) -> &[(Arc<str>, Scalar)] {
        &self.scope
    }

    /// The column and the least value that may still come; `None` where the scope is complete.
    pub fn bound(&self) -> Option<(&str, i64)> {
        self.bound.as_ref().map(|(column, value)| (&**column, *value))
    }
}
