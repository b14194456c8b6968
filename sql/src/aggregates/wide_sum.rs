//! Sums in 256 bits, for decimals, unsigned integers, durations and DISTINCT.

use std::collections::HashSet;
use std::marker::PhantomData;
use std::sync::Arc;

use datafusion::common::exec_datafusion_err;
use datafusion::error::Result;
use lagline_core::arrow::array::{ArrayRef, Decimal256Array};
use lagline_core::arrow::compute::{CastOptions, cast_with_options};
use lagline_core::arrow::datatypes::{DECIMAL256_MAX_PRECISION, DataType, Decimal256Type, i256};

use super::fold::Fold;

/// A group's terms, as far as they have to be kept.
pub(super) trait Terms: Clone + std::fmt::Debug + Default + Send + Sync + 'static {
    fn add(&mut self, term: i256);

    /// Returns whether it can.
    fn remove(&mut self, _term: i256) -> bool {
        false
    }

    fn save(self) -> Vec<i256>;

    fn merge(&mut self, saved: &[i256]);

    fn total(&self) -> Total;

    fn heap_bytes(&self) -> usize {
        0
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Total {
    sum: i256,
    count: i64,
    has_overflowed: bool,
}

impl Total {
    fn change(&mut self, sum: Option<i256>, count: i64) {
        self.has_overflowed |= sum.is_none();
        (self.sum, self.count) = (sum.unwrap_or_default(), self.count + count);
    }
}

impl Terms for Total {
    fn add(&mut self, term: i256) {
        self.change(self.sum.checked_add(term), 1);
    }

    fn remove(&mut self, term: i256) -> bool {
        self.change(self.sum.checked_sub(term), -1);
        !self.has_overflowed
    }

    fn save(self) -> Vec<i256> {
        vec![self.sum, self.count.into(), i64::from(self.has_overflowed).into()]
    }

    fn merge(&mut self, saved: &[i256]) {
        if let &[sum, count, has_overflowed] = saved {
            self.change(self.sum.checked_add(sum).filter(|_| has_overflowed == i256::ZERO), count.as_i128() as i64);
        }
    }

    fn total(&self) -> Total {
        *self
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Distinct {
    seen: HashSet<i256>,
    total: Total,
}

impl Terms for Distinct {
    fn add(&mut self, term: i256) {
        if self.seen.insert(term) {
            self.total.add(term);
        }
    }

    fn save(self) -> Vec<i256> {
        self.seen.into_iter().collect()
    }

    fn merge(&mut self, saved: &[i256]) {
        saved.iter().for_each(|term| self.add(*term));
    }

    fn total(&self) -> Total {
        self.total
    }

    fn heap_bytes(&self) -> usize {
        self.seen.capacity() * size_of::<i256>()
    }
}

#[derive(Clone, Debug)]
pub(super) struct WideSum<T> {
    result: DataType,
    is_mean: bool,
    terms: PhantomData<T>,
}

impl<T> WideSum<T> {
    /// The `result` has the unit and the scale of the terms.
    pub(super) fn new(result: &DataType, is_mean: bool) -> Self {
        Self { result: result.clone(), is_mean, terms: PhantomData }
    }

    fn wide_type(&self) -> DataType {
        use DataType::{Decimal32, Decimal64, Decimal128, Decimal256};
        let scale = match self.result {
            Decimal32(_, scale) | Decimal64(_, scale) | Decimal128(_, scale) | Decimal256(_, scale) => scale,
            _ => 0,
        };
        Decimal256(DECIMAL256_MAX_PRECISION, scale)
    }

    /// Casts to the wide type or from it, and fails where a value does not fit.
    fn cast(&self, values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        let options = CastOptions { safe: false, ..CastOptions::default() };
        let values = match self.result {
            DataType::Duration(_) => &cast_with_options(values, &DataType::Int64, &options)?,
            _ => values,
        };
        Ok(cast_with_options(values, to, &options)?)
    }
}

impl<T: Terms> Fold for WideSum<T> {
    type Input = Decimal256Type;
    type Group = T;

    fn input(&self, column: &ArrayRef) -> Result<ArrayRef> {
        self.cast(column, &self.wide_type())
    }

    fn add(terms: &mut T, value: i256) {
        terms.add(value);
    }

    fn remove(terms: &mut T, value: i256) -> bool {
        terms.remove(value)
    }

    fn save(terms: T) -> Vec<i256> {
        terms.save()
    }

    fn merge(terms: &mut T, saved: &[i256]) {
        terms.merge(saved);
    }

    fn heap_bytes(terms: &T) -> usize {
        terms.heap_bytes()
    }

    fn finish(&self, groups: &mut [T]) -> Result<ArrayRef> {
        let result =
            |Total { sum, count, .. }| (count > 0).then(|| if self.is_mean { sum / i256::from(count) } else { sum });
        let wide = Decimal256Array::from_iter(groups.iter().map(T::total).map(result)).with_data_type(self.wide_type());
        let fits = !groups.iter().any(|terms| terms.total().has_overflowed)
            && wide.validate_decimal_precision(DECIMAL256_MAX_PRECISION).is_ok();
        let narrow = self.cast(&(Arc::new(wide) as ArrayRef), &self.result);
        narrow.ok().filter(|_| fits).ok_or_else(|| too_large(&self.result))
    }
}

pub(super) fn too_large(result: &DataType) -> datafusion::error::DataFusionError {
    match result {
        DataType::Int64 | DataType::UInt64 => {
            exec_datafusion_err!("a sum does not fit in 64 bits; cast its argument to DOUBLE or DECIMAL(38, 0)")
        }
        DataType::Duration(_) => exec_datafusion_err!("a sum of durations does not fit in 64 bits"),
        _ => exec_datafusion_err!("a sum does not fit in {result}; cast its argument to DOUBLE"),
    }
}
