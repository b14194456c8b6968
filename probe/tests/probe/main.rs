//! The built library, loaded by C programs that play the job.
#![cfg(target_os = "linux")]

mod support;
