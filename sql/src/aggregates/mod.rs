//! Aggregates that take the place of DataFusion's, where those would give a slightly or silently wrong answer.

mod fold;
mod quantile;
mod sum;
mod text_keys;
mod wide_sum;

pub(crate) use quantile::quantile_function;
pub(crate) use sum::{ExactSums, sum_functions};
pub(crate) use text_keys::NumberTextKeys;
