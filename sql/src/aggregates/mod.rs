//! Aggregates: those of plugins, and those that replace DataFusion's where these would give a wrong answer.

mod custom;
mod fold;
mod quantile;
mod sum;
mod text_keys;
mod wide_sum;

pub use custom::Aggregate;
pub(crate) use custom::custom_function;
pub(crate) use quantile::quantile_function;
pub(crate) use sum::{ExactSums, sum_functions};
pub(crate) use text_keys::NumberTextKeys;
