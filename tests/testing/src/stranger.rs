//! Runs a test's programs as another user. Use it only inside `needs_root!`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use tempfile::TempDir;

/// A user and group that own nothing.
const ID: u32 = 54_321;

/// Has `command` run as the other user.
pub fn as_stranger(command: &mut Command) -> &mut Command {
    command.uid(ID).gid(ID).current_dir("/")
}

/// Another user with a program of the build, whose folder that user may not be allowed into.
#[derive(Debug)]
pub struct Stranger(TempDir);

impl Stranger {
    /// Puts `program` where all can run it.
    pub fn with(program: &str) -> Self {
        let folder = TempDir::new().expect("a temporary folder");
        fs::set_permissions(&folder, Permissions::from_mode(0o755)).expect("it is ours");
        let link = folder.path().join("program");
        // A copy is made by another process: one that this one forks meanwhile would keep the file busy.
        if fs::hard_link(program, &link).is_err() {
            crate::output_of(Command::new("cp").arg(program).arg(link));
        }
        Self(folder)
    }

    /// The program, not yet started.
    pub fn command(&self) -> Command {
        let mut command = Command::new(self.0.path().join("program"));
        as_stranger(&mut command);
        command
    }
}
