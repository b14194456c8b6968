//! DataFusion, as a session sets it up.

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::disk_manager::{DiskManagerBuilder, DiskManagerMode};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::{SessionConfig, SessionContext};
use lagline_core::{Registry, Settings};

use crate::aggregates::{ExactSums, NumberTextKeys};
use crate::arithmetic::CheckOverflow;
use crate::call::CallPlanner;
use crate::function::{Functions, Udf};
use crate::memory::{WeighTextKeys, WeighWindows, pool};

pub(crate) const CATALOG: &str = "lagline";
pub(crate) const SCHEMA: &str = "public";
/// A merge of spilled files takes all the memory that it can use, and would leave none for the step that reads it.
/// So it reads few files at once, in batches that are small beside the limit.
const MERGED_FILES: usize = 8;
const LIMIT_BYTES_PER_BATCH_ROW: usize = 8 << 10;

pub(crate) fn engine(registry: &Arc<Registry>, settings: &Settings, is_confined: bool) -> Result<SessionContext> {
    // Sources and operators use all threads. The steps between them keep to one partition, so that
    // the order of rows, and with it LIMIT, ties and `first_value`, does not depend on the thread count.
    let mut config = SessionConfig::new()
        .with_target_partitions(1)
        .with_information_schema(true)
        .with_default_catalog_and_schema(CATALOG, SCHEMA);
    config.options_mut().sql_parser.map_string_types_to_utf8view = false;
    let mut runtime = RuntimeEnvBuilder::new();
    if let Some(limit) = settings.memory_limit {
        runtime = runtime.with_memory_pool(pool(limit)).with_max_spill_merge_fan_in(MERGED_FILES);
        let batch_rows = (limit / LIMIT_BYTES_PER_BATCH_ROW).clamp(1, config.batch_size());
        config = config.with_batch_size(batch_rows);
        let reserved = &mut config.options_mut().execution.sort_spill_reservation_bytes;
        *reserved = (*reserved).min(limit / 4);
    }
    if is_confined {
        runtime = runtime.with_disk_manager_builder(DiskManagerBuilder::default().with_mode(DiskManagerMode::Disabled));
    }
    let calls = CallPlanner { registry: registry.clone(), settings: settings.clone(), is_confined };
    let state = SessionStateBuilder::new()
        .with_config(config)
        .with_runtime_env(runtime.build_arc()?)
        .with_default_features()
        .with_relation_planners(vec![Arc::new(calls)])
        .with_physical_optimizer_rule(Arc::new(WeighTextKeys))
        .with_physical_optimizer_rule(Arc::new(WeighWindows));
    let engine = SessionContext::new_with_state(state.build());
    for function in registry.functions() {
        match function.udf.clone() {
            Udf::Scalar(udf) => engine.register_udf(udf),
            Udf::Aggregate(udf) => engine.register_udaf(udf),
        }
    }
    engine.add_analyzer_rule(Arc::new(ExactSums));
    engine.add_analyzer_rule(Arc::new(CheckOverflow));
    engine.add_optimizer_rule(Arc::new(NumberTextKeys));
    Ok(engine)
}
