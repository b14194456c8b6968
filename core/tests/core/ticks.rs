//! An operator that asks to be told how time passes.

use std::time::Duration;

use futures::TryStreamExt;
use lagline_core::arrow::array::{RecordBatch, new_null_array};
use lagline_core::{Operator, OperatorPlan, Output, Pipeline, Result};

use crate::support::{fed, schema};

/// Emits a row at each tick.
struct Ticking;

impl Operator for Ticking {
    fn push(&mut self, _: RecordBatch, _: &mut Output) -> Result<()> {
        Ok(())
    }

    fn tick(&mut self, out: &mut Output) -> Result<()> {
        out.batch(row());
        Ok(())
    }
}

fn row() -> RecordBatch {
    RecordBatch::try_from_iter([("tick", new_null_array(schema().field(0).data_type(), 1))]).unwrap()
}

#[tokio::test]
async fn ticks_come_without_rows_but_only_after_a_live_source() {
    let [(live, mut ticked), (finite, mut unticked)] = [true, false].map(|is_live| {
        let (mut pipeline, (feed, source)) = (Pipeline::new(), fed(is_live));
        let source = pipeline.source_instance("source", source).unwrap();
        let plan = OperatorPlan::new(row().schema(), || Ticking).ticks_every(Duration::from_millis(1));
        let ticking = pipeline.operator_instance("ticking", &[source], plan).unwrap();
        (feed, pipeline.stream(ticking).unwrap())
    });
    let both = async {
        for _ in 0..10 {
            assert!(ticked.try_next().await.unwrap().is_some());
        }
        drop((live, finite));
    };
    assert_eq!(tokio::join!(both, unticked.try_next()).1.unwrap(), None);
}
