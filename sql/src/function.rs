//! Scalar and aggregate functions, and how a registry carries them.

use std::sync::Arc;

use datafusion::logical_expr::{AggregateUDF, ColumnarValue, ScalarUDF, Volatility, create_udf};
use lagline_core::arrow::array::{Array, ArrayRef, AsArray, Float64Array};
use lagline_core::arrow::datatypes::{DataType, Float64Type};
use lagline_core::{Error, Registry, Result};

use crate::aggregates::{Aggregate, custom_function};
use crate::error::to_engine;

/// A scalar or aggregate SQL function. Once [registered](Functions::add_function), it works in every query.
///
/// Each constructor takes `about`, a sentence or two that `lagline functions` prints.
///
/// ```
/// use lagline_sql::{Function, Functions, Session};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> lagline_core::Result<()> {
/// let mut registry = lagline_core::Registry::new();
/// registry.add_function(Function::of_numbers("gbps", "Gigabits a second.", |[bytes, ns]| 8.0 * bytes / ns))?;
/// Session::new(registry, Default::default())?.collect("SELECT gbps(1000, 20)").await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Function {
    about: String,
    pub(crate) udf: Udf,
}

#[derive(Clone, Debug)]
pub(crate) enum Udf {
    Scalar(ScalarUDF),
    Aggregate(AggregateUDF),
}

impl Function {
    /// A scalar function of `N` numbers. Its result is null where any argument is.
    pub fn of_numbers<const N: usize>(
        name: &str,
        about: &str,
        compute: impl Fn([f64; N]) -> f64 + Send + Sync + 'static,
    ) -> Self {
        const { assert!(N > 0, "a function needs an argument") };
        Self::scalar(name, about, vec![DataType::Float64; N], DataType::Float64, move |columns| {
            let columns: [_; N] = std::array::from_fn(|index| columns[index].as_primitive::<Float64Type>());
            let is_valid = |row| columns.iter().all(|column| column.is_valid(row));
            let value = |row| is_valid(row).then(|| compute(columns.map(|column| column.value(row))));
            Ok(Arc::new(Float64Array::from_iter((0..columns[0].len()).map(value))))
        })
    }

    /// A scalar function of whole columns, which are cast to `arguments`. `compute` returns a value for each row.
    ///
    /// Equal arguments must give equal results, since a call on constants is computed once.
    pub fn scalar(
        name: &str,
        about: &str,
        arguments: impl Into<Vec<DataType>>,
        result: DataType,
        compute: impl Fn(&[ArrayRef]) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        let (own_name, declared) = (name.to_owned(), result.clone());
        let call = move |arguments: &[ColumnarValue]| {
            let values = compute(&ColumnarValue::values_to_arrays(arguments)?).map_err(to_engine)?;
            if *values.data_type() != declared {
                let cause = format!("`{own_name}` returned {}, but declares {declared}", values.data_type());
                return Err(to_engine(Error::other(cause)));
            }
            Ok(ColumnarValue::Array(values))
        };
        Self::scalar_udf(create_udf(name, arguments.into(), result, Volatility::Immutable, Arc::new(call)), about)
    }

    /// An aggregate of one number, with an `A` for each group. It works over a window too.
    pub fn aggregate<A: Aggregate>(name: &str, about: &str) -> Self {
        Self::aggregate_udf(custom_function::<A>(name), about)
    }

    /// Any scalar function that is written for [`datafusion`].
    pub fn scalar_udf(udf: impl Into<ScalarUDF>, about: &str) -> Self {
        Self { about: about.into(), udf: Udf::Scalar(udf.into()) }
    }

    /// Any aggregate that is written for [`datafusion`].
    pub fn aggregate_udf(udf: impl Into<AggregateUDF>, about: &str) -> Self {
        Self { about: about.into(), udf: Udf::Aggregate(udf.into()) }
    }

    /// Its name in a query.
    pub fn name(&self) -> &str {
        match &self.udf {
            Udf::Scalar(udf) => udf.name(),
            Udf::Aggregate(udf) => udf.name(),
        }
    }

    /// Its other names.
    pub fn aliases(&self) -> &[String] {
        match &self.udf {
            Udf::Scalar(udf) => udf.aliases(),
            Udf::Aggregate(udf) => udf.aliases(),
        }
    }

    /// What it does.
    pub fn about(&self) -> &str {
        &self.about
    }

    /// Whether it gives one value for a group of rows.
    pub fn is_aggregate(&self) -> bool {
        matches!(self.udf, Udf::Aggregate(_))
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.aliases().iter().map(String::as_str).chain([self.name()])
    }
}

/// The scalar and aggregate functions of a [`Registry`].
pub trait Functions {
    /// Adds a function. It replaces one of DataFusion's with the same name and kind.
    ///
    /// A name that is registered already is an error, as is one with capitals, which SQL would fold to lower case.
    fn add_function(&mut self, function: Function) -> Result<&mut Self>;

    /// The functions, in the order in which they were added.
    fn functions(&self) -> impl Iterator<Item = &Function>;
}

impl Functions for Registry {
    fn add_function(&mut self, function: Function) -> Result<&mut Self> {
        for name in function.names() {
            if name.is_empty() || name != name.to_lowercase() {
                return Err(Error::config(format!("a function needs a name in lower case, not `{name}`")));
            }
            if self.functions().flat_map(Function::names).any(|taken| taken == name) {
                return Err(Error::config(format!("the function `{name}` is already registered")));
            }
        }
        let name = function.name().to_owned();
        self.extensions_mut().add("function", &name, function)?;
        Ok(self)
    }

    fn functions(&self) -> impl Iterator<Item = &Function> {
        self.extensions().all()
    }
}
