use std::sync::Arc;

/// One value of a key column, in a [`Watermark`](crate::Watermark)'s scope or a [`Filter`](crate::Filter).
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Scalar {
    /// No value.
    Null,
    /// A value of any integer column.
    Int(i64),
    /// A value of any string column.
    Text(Arc<str>),
}

impl From<i64> for Scalar {
    fn from(value: i64) -> Self {
        Self::Int(value)
    }
}

impl From<&str> for Scalar {
    fn from(value: &str) -> Self {
        Self::Text(value.into())
    }
}

impl<T: Into<Scalar>> From<Option<T>> for Scalar {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}
