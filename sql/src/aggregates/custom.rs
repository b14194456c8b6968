//! A plugin's aggregate of one number.

use std::fmt::Debug;
use std::hash::Hash;
use std::marker::PhantomData;
use std::sync::Arc;

use datafusion::common::not_impl_err;
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, GroupsAccumulator, Signature, Volatility};
use lagline_core::arrow::array::{ArrayRef, Float64Array};
use lagline_core::arrow::datatypes::{DataType, FieldRef, Float64Type};

use super::fold::{self, Fold, Groups, Moving, Whole};

/// The state of one group in a [`Function::aggregate`](crate::Function::aggregate).
///
/// It sees no nulls, and values may come in any order.
///
/// ```
/// /// The root of the sum of squares.
/// #[derive(Clone, Debug, Default)]
/// struct Norm(f64);
///
/// impl lagline_sql::Aggregate for Norm {
///     fn add(&mut self, value: f64) { self.0 += value * value; }
///     fn save(self) -> Vec<f64> { vec![self.0] }
///     fn merge(&mut self, saved: &[f64]) { self.0 += saved[0]; }
///     fn result(&self) -> Option<f64> { Some(self.0.sqrt()) }
/// }
///
/// let norm = lagline_sql::Function::aggregate::<Norm>("norm", "The Euclidean norm.");
/// ```
pub trait Aggregate: Clone + Debug + Default + Send + Sync + 'static {
    /// Takes one value.
    fn add(&mut self, value: f64);

    /// The state as numbers, so that it can be spilled to disk or sent across a cluster.
    fn save(self) -> Vec<f64>;

    /// Takes all the values of a state that was [saved](Self::save).
    fn merge(&mut self, saved: &[f64]);

    /// The result so far, or `None` for null.
    fn result(&self) -> Option<f64>;

    /// The bytes that it has allocated. They count against the memory limit.
    fn heap_bytes(&self) -> usize {
        0
    }
}

pub(crate) fn custom_function<A: Aggregate>(name: &str) -> AggregateUDF {
    let signature = Signature::exact(vec![DataType::Float64], Volatility::Immutable);
    Custom { name: name.into(), signature, fold: PhantomData::<A> }.into()
}

impl<A: Aggregate> Fold for PhantomData<A> {
    type Input = Float64Type;
    type Group = A;

    fn add(group: &mut A, value: f64) {
        group.add(value);
    }

    fn heap_bytes(group: &A) -> usize {
        group.heap_bytes()
    }

    fn save(group: A) -> Vec<f64> {
        group.save()
    }

    fn merge(group: &mut A, saved: &[f64]) {
        group.merge(saved);
    }

    fn finish(&self, groups: &mut [A]) -> Result<ArrayRef> {
        Ok(Arc::new(Float64Array::from_iter(groups.iter().map(A::result))))
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Custom<F> {
    name: String,
    signature: Signature,
    fold: F,
}

impl<F: Clone> Custom<F> {
    fn fold(&self, arguments: &AccumulatorArgs) -> Result<F> {
        if arguments.is_distinct { not_impl_err!("DISTINCT in `{}`", self.name) } else { Ok(self.fold.clone()) }
    }
}

impl<F: Fold + Eq + Hash> AggregateUDFImpl for Custom<F> {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Float64)
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn state_fields(&self, arguments: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(fold::state_fields(arguments.name, &DataType::Float64))
    }

    fn accumulator(&self, arguments: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Whole::new(self.fold(&arguments)?)))
    }

    fn create_sliding_accumulator(&self, arguments: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Moving::new(self.fold(&arguments)?)))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(&self, arguments: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(Groups::new(self.fold(&arguments)?)))
    }
}
