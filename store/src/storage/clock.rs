//! The time, and the writers' names that are made from it.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;
use std::sync::atomic::AtomicU16;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use crate::cloud::Stat;

static PROCESS_MARK: LazyLock<String> =
    LazyLock::new(|| format!("{:012x}", RandomState::new().hash_one((SystemTime::now(), std::process::id())) >> 16));

/// A name that no other writer has, and that sorts after those of earlier ones.
pub(crate) fn unique_name() -> String {
    static COUNT: AtomicU16 = AtomicU16::new(0);
    format!("{:011x}{:04x}{}", now_ms(), COUNT.fetch_add(1, Relaxed), *PROCESS_MARK)
}

/// Whether this process made the name.
pub(crate) fn is_own_name(name: &str) -> bool {
    name.ends_with(&*PROCESS_MARK)
}

pub(crate) fn now_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}

pub(crate) fn age(stat: &Stat) -> Duration {
    Duration::from_millis(now_ms().saturating_sub(stat.modified_ms))
}
