//! The operation tables of ByteDance's StragglerAnalysis: a row for each operation of each worker in sampled steps.

use std::collections::{BTreeMap, HashMap};

use arrow::array::{Array, RecordBatch};
use arrow::datatypes::Schema;
use lagline_core::events::{Clock, Event, Kind};
use lagline_core::{Error, Result, Scan, columns};
use lagline_jobs::Capture;
use lagline_store::parquet::ParquetFile;

use super::values::{BadValues, Reading};
use super::{CHUNK_ROWS, open_parquet};
use crate::format::{Emitter, Survey};

const REQUIRED: [&str; 8] = ["step", "rank", "dp_rank", "stage", "seq_id", "optype", "start_ts", "duration"];
/// What the tables have for "does not apply".
const NONE: i64 = -1;

pub(super) fn is_operations(schema: &Schema) -> bool {
    REQUIRED.iter().all(|name| schema.index_of(name).is_ok())
}

pub(super) fn survey(file: &ParquetFile) -> Result<Survey> {
    let mut run = Run::default();
    for_each_operation(file, |operation| {
        run.add(operation);
        Ok(())
    })?;
    let mut capture = Capture::default();
    capture.ranks = run.workers.values().min().copied().zip(run.workers.values().max().copied());
    capture.steps = run.steps.keys().next().copied().zip(run.steps.keys().next_back().copied());
    run.lay_out_steps();
    Ok(Survey::new(vec![capture], move |input, _, emitter| run.emit(&open_parquet(input)?, emitter)))
}

struct Operation<'a> {
    optype: &'a str,
    step: i64,
    rank: i64,
    dp_rank: i64,
    stage: i64,
    seq: i64,
    microbatch: i64,
    chunk: i64,
    global_chunk: i64,
    /// From the start of its step.
    start_ns: i64,
    duration_ns: i64,
}

fn for_each_operation(file: &ParquetFile, mut visit: impl FnMut(&Operation<'_>) -> Result<()>) -> Result<()> {
    let all: Vec<usize> = (0..file.schema().fields().len()).collect();
    let mut before = 0;
    let mut read = |batch: RecordBatch| {
        let bad = |row: usize, name: &str, reason: &str| {
            Error::input_at(file.path(), format_args!("row {}", before + row + 1), format!("its {name:?} {reason}"))
        };
        let integers = |name: &str, power: Option<u32>| -> Result<Vec<i64>> {
            let Some(array) = batch.column_by_name(name) else { return Ok(vec![NONE; batch.num_rows()]) };
            let values = Reading { power, mark: None }.integers(array, &mut BadValues::new())?;
            match (0..values.len()).find(|&row| values.is_null(row)) {
                Some(row) => Err(bad(row, name, "is missing, or not a number")),
                None => Ok(values.values().to_vec()),
            }
        };
        let (starts, durations) = (integers("start_ts", Some(9))?, integers("duration", Some(9))?);
        let names = ["step", "rank", "dp_rank", "stage", "seq_id", "mb_id", "mc", "gmc"];
        let numbers = names.iter().map(|name| integers(name, None)).collect::<Result<Vec<_>>>()?;
        let optypes = columns::texts(&batch, "optype")?;
        for (row, (start_ns, duration_ns)) in starts.into_iter().zip(durations).enumerate() {
            let optype = optypes.get(row).ok_or_else(|| bad(row, "optype", "is missing"))?;
            let [step, rank, dp_rank, stage, seq, microbatch, chunk, global_chunk] =
                std::array::from_fn(|column| numbers[column][row]);
            visit(&Operation {
                optype,
                step,
                rank,
                dp_rank,
                stage,
                seq,
                microbatch,
                chunk,
                global_chunk,
                start_ns,
                duration_ns,
            })?;
        }
        before += batch.num_rows();
        Ok(())
    };
    file.row_groups(&Scan::default()).into_iter().try_for_each(|group| file.read(group, &all, CHUNK_ROWS, &mut read))
}

/// What only the whole table tells.
#[derive(Default)]
struct Run {
    /// The rank of each data-parallel rank and stage.
    workers: HashMap<(i64, i64), i64>,
    last_stage: i64,
    /// Whether a stage holds several chunks of the model, so that the last stage sends to the first.
    is_interleaved: bool,
    steps: BTreeMap<i64, Step>,
}

#[derive(Default)]
struct Step {
    start_ns: i64,
    duration_ns: i64,
    /// The data-parallel rank and the stage of each rank in it.
    ranks: BTreeMap<i64, (i64, i64)>,
}

impl Run {
    fn add(&mut self, operation: &Operation<'_>) {
        let worker = (operation.dp_rank, operation.stage);
        self.workers.insert(worker, operation.rank);
        self.last_stage = self.last_stage.max(operation.stage);
        self.is_interleaved |= operation.chunk > 0;
        let step = self.steps.entry(operation.step).or_default();
        step.duration_ns = step.duration_ns.max(operation.start_ns.saturating_add(operation.duration_ns));
        step.ranks.insert(operation.rank, worker);
    }

    /// The table's times start anew in each step, so the steps are laid end to end.
    fn lay_out_steps(&mut self) {
        let mut end_ns = 0;
        for step in self.steps.values_mut() {
            step.start_ns = end_ns;
            end_ns = end_ns.saturating_add(step.duration_ns);
        }
    }

    fn emit(&self, file: &ParquetFile, emitter: &mut Emitter<'_>) -> Result<()> {
        let mut push = |mut event: Event<'_>, attrs: &[(&str, i64)]| {
            let texts: Vec<_> =
                attrs.iter().filter(|attr| attr.1 != NONE).map(|(key, value)| (*key, value.to_string())).collect();
            let attrs: Vec<_> = texts.iter().map(|(key, value)| (*key, value.as_str())).collect();
            event.clock = Some(Clock::Device);
            let mut event = event;
            event.attrs = &attrs;
            emitter.push(&event)
        };
        for (number, step) in &self.steps {
            for (rank, (dp_rank, stage)) in &step.ranks {
                let mut event = Event::new(Kind::Step, Kind::Step.as_str());
                (event.rank, event.stage, event.step) = (Some(*rank), Some(*stage), Some(*number));
                (event.start_ns, event.duration_ns) = (Some(step.start_ns), Some(step.duration_ns));
                push(event, &[("dp_rank", *dp_rank)])?;
            }
        }
        for_each_operation(file, |operation| {
            let attrs = [("dp_rank", operation.dp_rank), ("mc", operation.chunk), ("gmc", operation.global_chunk)];
            push(self.event(operation, group(operation).as_deref()), &attrs)
        })
    }

    fn event<'a>(&self, operation: &Operation<'a>, comm: Option<&'a str>) -> Event<'a> {
        let direction = match operation.optype {
            "forward-send" | "backward-recv" => Some(1),
            "forward-recv" | "backward-send" => Some(-1),
            _ => None,
        };
        let kind = direction.map(|_| Kind::P2p).or(comm.map(|_| Kind::Collective)).unwrap_or(Kind::Phase);
        let step_start_ns = self.steps.get(&operation.step).map(|step| step.start_ns);
        let mut event = Event::new(kind, operation.optype);
        (event.rank, event.stage, event.step) = (Some(operation.rank), Some(operation.stage), Some(operation.step));
        event.microbatch = Some(operation.microbatch).filter(|microbatch| *microbatch != NONE);
        event.start_ns = step_start_ns.map(|start_ns| start_ns.saturating_add(operation.start_ns));
        event.duration_ns = Some(operation.duration_ns);
        event.comm = comm;
        event.seq = Some(operation.seq).filter(|seq| kind != Kind::Phase && *seq != NONE);
        event.peer = direction.and_then(|direction| self.neighbour(operation, direction));
        event
    }

    fn neighbour(&self, operation: &Operation<'_>, direction: i64) -> Option<i64> {
        let stage = operation.stage.saturating_add(direction);
        let stage = if self.is_interleaved { stage.rem_euclid(self.last_stage.saturating_add(1)) } else { stage };
        self.workers.get(&(operation.dp_rank, stage)).copied()
    }
}

/// The communicator of a collective. `seq_id` counts each type apart, so the type is part of the name.
fn group(operation: &Operation<'_>) -> Option<String> {
    let Operation { optype, stage, dp_rank, .. } = operation;
    match *optype {
        "params-all-gather" | "grads-reduce-scatter" | "separate-grads-all-reduce" => {
            Some(format!("{optype}/stage-{stage}"))
        }
        "embedding-grads-all-reduce" => Some(format!("{optype}/dp-{dp_rank}")),
        "optimizer-clip-main-grad" => Some(format!("{optype}/all")),
        _ => None,
    }
}
