//! An operator that emits more at its end than should be in memory at once.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use futures::TryStreamExt;
use lagline_core::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use lagline_core::{BatchSource, Operator, OperatorPlan, Output, Pipeline, Result, columns};

const BATCHES: usize = 200;

fn megabyte(value: i64) -> RecordBatch {
    RecordBatch::try_from_iter([("n", Arc::new(Int64Array::from_value(value, 1 << 17)) as ArrayRef)]).unwrap()
}

struct Flood(Arc<AtomicUsize>);

impl Operator for Flood {
    fn push(&mut self, _: RecordBatch, _: &mut Output) -> Result<()> {
        Ok(())
    }

    fn finish(&mut self, out: &mut Output) -> Result<()> {
        while self.0.load(SeqCst) < BATCHES && !out.pauses() {
            out.batch(megabyte(self.0.fetch_add(1, SeqCst) as i64));
        }
        Ok(())
    }
}

#[tokio::test]
async fn a_paused_call_is_made_again_once_its_rows_have_gone_on() {
    let (mut pipeline, made, schema) = (Pipeline::new(), Arc::new(AtomicUsize::new(0)), megabyte(0).schema());
    let source = pipeline.source_instance("nothing", BatchSource::new(schema.clone(), [])).unwrap();
    let counter = made.clone();
    let flood =
        pipeline.operator_instance("flood", &[source], OperatorPlan::new(schema, move || Flood(counter.clone())));
    let (mut batches, mut taken) = (pipeline.stream(flood.unwrap()).unwrap(), 0);
    while let Some(batch) = batches.try_next().await.unwrap() {
        assert_eq!(columns::integers(&batch, "n").unwrap().value(0), taken as i64);
        assert!(made.load(SeqCst) < taken + BATCHES / 4);
        taken += 1;
    }
    assert_eq!(taken, BATCHES);
}
