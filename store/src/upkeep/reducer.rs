//! Turns events into rows of a store's derived tables.
//!
//! It drives the operators itself, as a graph passes no checkpoints through an operator.

use arrow::array::RecordBatch;
use lagline_core::{Context, Error, Message, Operator, OperatorPlan, Output, Result, Watermark};

use crate::write::{Draft, Editor};

/// The name of a derived table, and the operator that computes it from events.
pub type DerivedPlan = (&'static str, OperatorPlan);

pub(super) struct Reducer {
    operators: Vec<Box<dyn Operator>>,
    /// What each operator has emitted since the last commit.
    pub(super) drafts: Vec<Draft>,
    /// The columns of events that it needs.
    pub(super) columns: Vec<String>,
    pub(super) context: Context,
    pub(super) editor: Editor,
}

impl Reducer {
    pub(super) fn new(mut editor: Editor, plans: &[DerivedPlan], context: Context) -> Result<Self> {
        Ok(Self {
            operators: plans.iter().map(|(_, plan)| plan.instance()).collect(),
            drafts: plans.iter().map(|(table, plan)| editor.draft(table, plan.schema())).collect::<Result<_>>()?,
            columns: plans.iter().flat_map(|(_, plan)| plan.input_columns()).flatten().collect(),
            context,
            editor,
        })
    }

    pub(super) fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        self.call(|operator, out| operator.push(batch.clone(), out))?;
        let held: usize = self.operators.iter().map(|operator| operator.state_bytes()).sum();
        match self.context.settings().memory_limit.filter(|limit| held > *limit) {
            Some(limit) => {
                Err(Error::other(format!("the open ranks take {held} bytes, and the memory limit is {limit}")))
            }
            None => Ok(()),
        }
    }

    pub(super) fn advance(&mut self, watermark: &Watermark) -> Result<()> {
        self.call(|operator, out| operator.advance(watermark, out))
    }

    pub(super) fn finish(&mut self) -> Result<()> {
        self.call(|operator, out| operator.finish(out))
    }

    fn call(&mut self, work: impl Fn(&mut dyn Operator, &mut Output) -> Result<()>) -> Result<()> {
        let share = self.context.settings().memory_limit.map(|limit| limit / 4);
        for (operator, draft) in self.operators.iter_mut().zip(&mut self.drafts) {
            let mut has_paused = true;
            while has_paused {
                let mut out = Output::pausing().with_memory_share(share);
                work(operator.as_mut(), &mut out)?;
                out.notices().iter().for_each(|notice| self.context.report(notice.clone()));
                for message in out.take_messages() {
                    if let Message::Batch(batch) = message {
                        self.editor.write(draft, &batch)?;
                    }
                }
                has_paused = out.has_paused();
            }
        }
        Ok(())
    }
}
