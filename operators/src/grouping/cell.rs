use std::sync::Arc;

use lagline_core::Scalar;

/// One value of a column of any type. Cells of one column sort as their values do, with null last.
///
/// Make one with `into()`, from an integer, a float, a boolean, a string, or an `Option` of them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cell(pub(super) Content);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Content {
    Int(i64),
    /// An unsigned integer too large for `Int`.
    Large(u64),
    /// A float's bits, after [`sortable`].
    Float(i64),
    Bool(bool),
    Text(Arc<str>),
    /// A value of any other type, in Arrow's row format.
    Encoded(Arc<[u8]>),
    Null,
}

/// Makes a float's bits sort as the float does. It is its own inverse.
fn sortable(bits: i64) -> i64 {
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

impl Cell {
    /// No value.
    pub const NULL: Self = Self(Content::Null);

    /// The value of an integer column. Timestamps count in nanoseconds.
    pub fn as_i64(&self) -> Option<i64> {
        if let Content::Int(value) = self.0 { Some(value) } else { None }
    }

    /// The value of a float or integer column.
    pub fn as_f64(&self) -> Option<f64> {
        match self.0 {
            Content::Float(bits) => Some(f64::from_bits(sortable(bits) as u64)),
            Content::Int(value) => Some(value as f64),
            Content::Large(value) => Some(value as f64),
            _ => None,
        }
    }

    /// The value of a string column.
    pub fn as_str(&self) -> Option<&str> {
        if let Content::Text(text) = &self.0 { Some(text) } else { None }
    }

    pub(super) fn as_u64(&self) -> Option<u64> {
        if let Content::Large(value) = self.0 { Some(value) } else { self.as_i64()?.try_into().ok() }
    }

    pub(super) fn as_bool(&self) -> Option<bool> {
        if let Content::Bool(value) = self.0 { Some(value) } else { None }
    }

    pub(super) fn as_encoded(&self) -> Option<&[u8]> {
        if let Content::Encoded(bytes) = &self.0 { Some(bytes) } else { None }
    }

    pub(super) fn from_scalar(scalar: &Scalar) -> Option<Self> {
        match scalar {
            Scalar::Null => Some(Self::NULL),
            Scalar::Int(value) => Some((*value).into()),
            Scalar::Text(text) => Some(Self(Content::Text(text.clone()))),
            _ => None,
        }
    }

    /// Its own size and that of what it points to.
    pub(crate) fn bytes(&self) -> usize {
        size_of::<Self>() + self.as_str().map_or(0, str::len) + self.as_encoded().map_or(0, <[u8]>::len)
    }
}

impl From<i64> for Cell {
    fn from(value: i64) -> Self {
        Self(Content::Int(value))
    }
}

impl From<u64> for Cell {
    fn from(value: u64) -> Self {
        Self(value.try_into().map_or(Content::Large(value), Content::Int))
    }
}

impl From<f64> for Cell {
    fn from(value: f64) -> Self {
        Self(Content::Float(sortable(value.to_bits() as i64)))
    }
}

impl From<bool> for Cell {
    fn from(value: bool) -> Self {
        Self(Content::Bool(value))
    }
}

impl From<&str> for Cell {
    fn from(value: &str) -> Self {
        Self(Content::Text(value.into()))
    }
}

impl<T: Into<Cell>> From<Option<T>> for Cell {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::NULL, Into::into)
    }
}
