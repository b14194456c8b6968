//! One SQLite export. The survey [loads](load) its tables into compact records, and rows are [made](emit) from those
//! once its processes have their ranks.

mod copy;
mod database;
mod emit;
mod load;
mod names;
mod origin;
mod ranks;
mod record;
mod steps;

use lagline_core::{Error, Result};
use lagline_jobs::Capture;
use lagline_jobs::assign::numbering;

use self::database::Database;
use self::record::Record;
use crate::format::{Block, Input, Survey, Task};

struct Export {
    origin: origin::Origin,
    names: names::Names,
    ranks: ranks::Ranks,
    blocks: Vec<Block>,
}

impl Export {
    fn for_each(&self, task: &Task, mut visit: impl FnMut(&Record) -> Result<()>) -> Result<()> {
        for block in &self.blocks {
            task.check_running()?;
            record::read(&task.spill.get(block)?).try_for_each(|record| visit(&record))?;
        }
        Ok(())
    }
}

pub(super) fn has_tables(input: &Input) -> bool {
    Database::open(input).is_ok_and(|database| database.has("StringIds") || database.is_damaged())
}

pub(super) fn survey(input: &Input, task: &Task) -> Result<Survey> {
    let database = Database::open(input)?;
    let (export, time) = load::load(&database, task)?;
    let Some((start, end)) = time else {
        let cause = match database.is_damaged() {
            true => "the database is cut or damaged, and no event in it can be read",
            false => {
                "the export holds no CUDA activity and no NVTX range; record with `nsys profile --trace=cuda,nvtx`"
            }
        };
        return Err(Error::input(input.path(), cause));
    };
    database.notices().into_iter().for_each(|notice| task.context.report(notice));
    let steps = steps::Steps::new(&export, task)?;

    let (origin, mut capture) = (&export.origin, Capture::default());
    let (count, (pid, device)) = (export.ranks.count(), export.ranks.first());
    (capture.host, capture.pid, capture.steps) = (origin.host.clone(), Some(pid), steps.range());
    capture.time_ns = origin.base_ns.map(|base| (start.saturating_add(base), end.saturating_add(base)));
    // The environment is that of the command that nsys started. With several ranks, that is their launcher.
    match origin.rank.filter(|_| count == 1) {
        Some((rank, Some(world_size))) => numbering::claim(&mut capture, 1, rank, world_size),
        Some((rank, None)) => capture.ranks = Some((rank, rank)),
        None => numbering::request(&mut capture, count, device),
    }
    Ok(Survey::new(vec![capture], move |input, task, out| emit::emit(&export, steps, input, task, out)))
}
