//! The fault tracker: it makes one finding of each fault, however often that is observed.
//!
//! - `signature` has the rule for whether two observations are of the same fault.
//! - `candidates` applies it to what the detectors propose in one evaluation, before costs are known. A job that is
//!   judged whole needs no more.
//! - `record` holds a fault's steps and lost time over several evaluations, and merges them.
//! - `chunks` keeps those records for a long job. The watch keeps them for a running one.

pub(crate) mod candidates;
mod chunks;
mod record;
mod signature;

pub(crate) use self::chunks::ChunkFaults;
pub(crate) use self::record::FaultRecord;
pub(crate) use self::signature::{Match, Signature, pair};
