//! Adapters for sources and sinks whose calls block, such as those that read or write files.

mod ordered;
mod sink;
mod source;

pub use ordered::{Put, for_each_ordered};
pub use sink::{BlockingSink, paced_sink, sink, unblock, unblock_on};
pub use source::{Request, source};
