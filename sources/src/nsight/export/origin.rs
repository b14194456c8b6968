//! Where and when an export was recorded. Of the environment, only the rank and the world size are kept, as numbers.

use std::collections::HashMap;

use lagline_core::Result;
use lagline_jobs::assign::EARLIEST_DATE_NS;
use lagline_jobs::assign::numbering::MAX_RANKS;

use super::database::{Column, Database};

/// Rank and world size, the innermost launcher first: torchrun can run under mpirun, and that under Slurm.
const LAUNCHERS: [(&str, &str); 4] = [
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_NTASKS"),
];
const MAX_HOST_BYTES: usize = 255;

#[derive(Default)]
pub(super) struct Origin {
    /// What the events' times count from.
    pub(super) base_ns: Option<i64>,
    pub(super) host: Option<String>,
    /// The rank and the world size of the command that nsys started.
    pub(super) rank: Option<(i64, Option<i64>)>,
}

impl Origin {
    pub(super) fn read(database: &Database<'_>) -> Result<Self> {
        let mut origin = Self::default();
        database.scan("TARGET_INFO_SESSION_START_TIME", &[Column::Integer("utcEpochNs")], |row| {
            origin.base_ns = origin.base_ns.or(row.integer(0).filter(|base| *base >= EARLIEST_DATE_NS));
            Ok(())
        })?;
        let mut variables = Variables::default();
        for table in ["META_DATA_CAPTURE", "TARGET_INFO_SYSTEM_ENV"] {
            database.scan(table, &[Column::Text("name"), Column::Text("value")], |row| {
                let text = |column| row.text(column).ok().flatten().and_then(|text| str::from_utf8(text).ok());
                match text(0).zip(text(1)) {
                    Some(("Hostname", host)) if (1..=MAX_HOST_BYTES).contains(&host.len()) => {
                        origin.host = Some(host.into());
                    }
                    Some(("DeviceEnvironment", all)) => all.split(';').for_each(|variable| variables.add(variable)),
                    Some((name, variable)) if name.ends_with(":ENVIRONMENT_VARIABLE") => variables.add(variable),
                    _ => {}
                }
                Ok(())
            })?;
        }
        origin.rank = variables.rank();
        Ok(origin)
    }
}

/// The launchers' variables; `None` for one with two values.
#[derive(Default)]
struct Variables(HashMap<&'static str, Option<i64>>);

impl Variables {
    fn add(&mut self, variable: &str) {
        let Some((name, value)) = variable.split_once('=') else { return };
        if let Some(name) = LAUNCHERS.iter().flat_map(|(rank, size)| [*rank, *size]).find(|known| *known == name) {
            let number = value.trim_matches('"').parse().ok().filter(|number| (0..MAX_RANKS).contains(number));
            self.0.entry(name).or_insert(number).take_if(|known| Some(*known) != number);
        }
    }

    fn rank(&self) -> Option<(i64, Option<i64>)> {
        let (rank, size) = LAUNCHERS.iter().find(|(rank, _)| self.0.contains_key(rank))?;
        let (rank, size) = (self.0[rank]?, self.0.get(size).copied().flatten());
        size.is_none_or(|size| rank < size).then_some((rank, size))
    }
}
