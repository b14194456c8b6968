//! What the tests of the lagline crates share: the way to the real inputs in `../shared`.

use std::path::{Path, PathBuf};

/// A path inside the repository.
pub fn repository(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(relative)
}

/// A path inside `../shared`, such as `data/traces/dlrm-one-step`. Use it only inside [`needs_shared!`].
pub fn shared(relative: &str) -> PathBuf {
    repository("../shared").join(relative)
}

/// Wraps test functions that read `../shared`. Where it is absent, they are reported as ignored.
#[cfg(has_shared)]
#[macro_export]
macro_rules! needs_shared {
    ($($test:item)*) => { $($test)* };
}

/// Wraps test functions that read `../shared`. Where it is absent, they are reported as ignored.
#[cfg(not(has_shared))]
#[macro_export]
macro_rules! needs_shared {
    ($($test:item)*) => { $(#[ignore = "needs the real inputs in ../shared"] $test)* };
}
