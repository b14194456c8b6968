//! Ways to call `record` that work, but may not record what the user expects.

use std::ffi::OsString;
use std::path::Path;

/// These start processes on other machines, which cannot reach this one's socket.
const REMOTE_LAUNCHERS: [&str; 4] = ["srun", "sbatch", "mpirun", "mpiexec"];

pub(super) fn of(command: &[OsString]) -> Option<String> {
    let program = command.first().and_then(|program| Path::new(program).file_name()?.to_str());
    program.filter(|program| REMOTE_LAUNCHERS.contains(program)).map(|launcher| {
        format!("only ranks on this machine are recorded; for the others, write `{launcher} ... lagline record ...`")
    })
}
