//! The collector of lagline: live events in; findings, a store, Flight SQL and metrics out.

mod alerts;

pub use alerts::Alerts;
