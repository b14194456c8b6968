//! The operators, through pipelines and driven by hand.
#![allow(clippy::unwrap_used)]

mod reference;
mod support;
