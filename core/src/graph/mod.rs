//! The graph: building it, running it, and looking into it while it runs.

mod builder;
mod derived;
mod fan_in;
mod file;
mod launch;
mod monitor;
mod operator_task;
mod partition;
mod queue;
mod recent;
mod reorder;
mod running;
mod sink_task;
mod source_task;

pub use builder::{Node, Pipeline};
pub use monitor::Monitor;
pub use running::{Running, Stopper};
