//! Ways to call `record` that work, but may not record what the user expects.

use std::ffi::OsString;
use std::path::Path;

use crate::store::Snapshot;

/// These start processes on other machines, which cannot reach this one's socket.
const REMOTE_LAUNCHERS: [&str; 4] = ["srun", "sbatch", "mpirun", "mpiexec"];

pub(super) fn of(command: &[OsString], store: Option<&Path>, job: Option<&str>) -> impl Iterator<Item = String> {
    let program = command.first().and_then(|program| Path::new(program).file_name()?.to_str());
    let remote = program.filter(|program| REMOTE_LAUNCHERS.contains(program)).map(|launcher| {
        format!("only ranks on this machine are recorded; for the others, write `{launcher} ... lagline record ...`")
    });
    let is_stored = |job: &&str| {
        let snapshot = store.and_then(|store| Snapshot::read(store).ok());
        snapshot.is_some_and(|snapshot| snapshot.recorded_jobs().into_iter().any(|known| known == *job))
    };
    let merged = job.filter(|_| !command.is_empty()).filter(is_stored).map(|job| {
        format!(
            "the store has a job `{job}`. Unless this is another of its nodes, give a new name: steps are stored once"
        )
    });
    remote.into_iter().chain(merged)
}
