//! The collector of lagline: live events in; findings, a store, Flight SQL and metrics out.

pub mod access;
mod alerts;
mod clock;
pub mod flight;
pub mod flight_sql;
mod metrics;
#[cfg(unix)]
mod recorder;
pub mod reduce;
mod runs;
pub mod serve;

pub use alerts::Alerts;
pub use clock::WallClock;
pub use metrics::Metrics;
#[cfg(unix)]
pub use recorder::Recorder;
