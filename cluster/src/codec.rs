//! Lets lagline's steps and functions travel in a plan.

use std::sync::Arc;

use ballista_core::serde::BallistaPhysicalExtensionCodec;
use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{AggregateUDF, ScalarUDF};
use datafusion::physical_plan::ExecutionPlan;
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use lagline::Registry;
use lagline::sql::cluster::functions;

use crate::step::StepExec;

/// Begins a step. No protobuf message, and so none of Ballista's nodes, begins with a zero.
const MARK: &[u8] = b"\0lagline";

#[derive(Debug)]
pub(crate) struct Codec {
    ballista: BallistaPhysicalExtensionCodec,
    scalars: Vec<Arc<ScalarUDF>>,
    aggregates: Vec<Arc<AggregateUDF>>,
}

impl Codec {
    pub(crate) fn new(registry: &Registry) -> Self {
        let (scalars, aggregates) = functions(registry);
        Self { ballista: BallistaPhysicalExtensionCodec::default(), scalars, aggregates }
    }
}

impl PhysicalExtensionCodec for Codec {
    fn try_encode(
        &self,
        node: Arc<dyn ExecutionPlan>,
        bytes: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let Some(node) = node.downcast_ref::<StepExec>() else {
            return self.ballista.try_encode(node, bytes, converter);
        };
        bytes.extend(MARK);
        serde_json::to_writer(bytes, node.step()).map_err(|cause| exec_datafusion_err!("{cause}"))
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Arc<dyn ExecutionPlan>],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let Some(step) = bytes.strip_prefix(MARK) else {
            return self.ballista.try_decode(bytes, inputs, context, converter);
        };
        match (serde_json::from_slice(step), inputs) {
            (Ok(step), [input]) => Ok(Arc::new(StepExec::new(step, input.clone()))),
            _ => exec_err!("the plan is from another version of lagline-cluster"),
        }
    }

    /// Marks lagline's functions. By name alone, an executor would take DataFusion's of the same name.
    fn try_encode_udf(&self, function: &ScalarUDF, bytes: &mut Vec<u8>) -> Result<()> {
        bytes.extend(self.scalars.iter().any(|own| **own == *function).then_some(1_u8));
        Ok(())
    }

    fn try_decode_udf(&self, name: &str, _: &[u8]) -> Result<Arc<ScalarUDF>> {
        self.scalars.iter().find(|own| own.name() == name).cloned().ok_or_else(|| unknown(name))
    }

    fn try_encode_udaf(&self, function: &AggregateUDF, bytes: &mut Vec<u8>) -> Result<()> {
        bytes.extend(self.aggregates.iter().position(|own| **own == *function).map(|index| index as u8));
        Ok(())
    }

    fn try_decode_udaf(&self, name: &str, bytes: &[u8]) -> Result<Arc<AggregateUDF>> {
        let own = bytes.first().and_then(|&index| self.aggregates.get(usize::from(index)));
        own.filter(|own| own.name() == name).cloned().ok_or_else(|| unknown(name))
    }
}

fn unknown(name: &str) -> DataFusionError {
    exec_datafusion_err!("unknown function `{name}`; the scheduler and the executors must run the client's binary")
}
