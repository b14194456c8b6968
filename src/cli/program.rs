//! The process that the command runs in.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use crate::{Error, Result};

/// `mi_option_purge_delay`, which the bindings do not name.
const PURGE_DELAY_MS: libmimalloc_sys::mi_option_t = 15;

pub(super) enum Program {
    Binary,
    /// Python's `lagline`. `relaunch` is a program and the arguments that come before the command's own.
    Hosted {
        relaunch: Vec<OsString>,
        package_folder: PathBuf,
    },
}

impl Program {
    /// What makes a command that starts this program again.
    pub(super) fn launcher(&self) -> Result<impl Fn() -> Command + Send + Sync + use<>> {
        let (program, arguments) = match self {
            Self::Hosted { relaunch, .. } if !relaunch.is_empty() => {
                (relaunch[0].clone().into(), relaunch[1..].to_vec())
            }
            _ => (own_file()?, Vec::new()),
        };
        Ok(move || {
            let mut command = Command::new(&program);
            // Python finds its environment by that name.
            #[cfg(unix)]
            if arguments.is_empty() {
                std::os::unix::process::CommandExt::arg0(&mut command, "lagline");
            }
            command.args(&arguments);
            command
        })
    }

    /// Where the files that came with it are.
    #[cfg(target_os = "linux")]
    pub(super) fn folder(&self) -> Option<PathBuf> {
        match self {
            Self::Binary => Some(std::env::current_exe().ok()?.parent()?.into()),
            Self::Hosted { package_folder, .. } => Some(package_folder.clone()),
        }
    }
}

/// Linux's link still leads to the running version after an upgrade has replaced the file.
fn own_file() -> Result<PathBuf> {
    let running = Some(PathBuf::from("/proc/self/exe")).filter(|link| link.exists());
    let found = running.map_or_else(std::env::current_exe, Ok);
    found.map_err(|error| Error::other(format!("cannot find this program, to run queries with it: {error}")))
}

/// By default mimalloc keeps freed memory for a second, which is as long as most runs take.
#[allow(unsafe_code)]
pub(super) fn return_memory_soon() {
    // SAFETY: it only stores a number, before the command starts its threads.
    unsafe { libmimalloc_sys::mi_option_set_default(PURGE_DELAY_MS, 50) }
}

/// glibc reserves 64 MB of addresses for each thread that calls `malloc`, which soon exhausts a `ulimit -v`.
#[allow(unsafe_code)]
pub(super) fn spare_address_space() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        use nix::libc;

        let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
        // SAFETY: one call fills `limit`, and the other only stores a number.
        unsafe {
            if libc::getrlimit(libc::RLIMIT_AS, &mut limit) == 0 && limit.rlim_cur != libc::RLIM_INFINITY {
                libc::mallopt(libc::M_ARENA_MAX, 1);
            }
        }
    }
}
