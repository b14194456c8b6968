use crate::Scalar;

/// What the readers of a source need of it, so that it can skip the rest.
///
/// Both parts are hints. Whoever sets them still picks the columns and applies the filters.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Scan {
    /// The columns that will be read; `None` for all.
    pub columns: Option<Vec<String>>,
    /// Conditions that every wanted row meets.
    pub filters: Vec<Filter>,
}

impl Scan {
    /// A scan of these columns, and of the rows that pass all the filters.
    pub fn new(columns: Option<Vec<String>>, filters: Vec<Filter>) -> Self {
        Self { columns, filters }
    }

    /// Whether `column` will be read.
    pub fn reads(&self, column: &str) -> bool {
        self.columns.as_ref().is_none_or(|columns| columns.iter().any(|name| name == column))
    }

    /// Whether a row with this value in `column` can be wanted.
    pub fn admits(&self, column: &str, value: impl Into<Scalar>) -> bool {
        let value = value.into();
        self.filters.iter().all(|filter| match filter {
            Filter::OneOf(name, values) => name != column || values.contains(&value),
            Filter::NoneOf(name, values) => name != column || !values.contains(&value),
            Filter::Between(name, min, max) => {
                name != column || matches!(value, Scalar::Int(value) if (*min..=*max).contains(&value))
            }
        })
    }

    /// Whether rows whose integer `column` lies from `low` to `high`, inclusive, can hold a wanted one.
    pub fn admits_range(&self, column: &str, low: i64, high: i64) -> bool {
        // A column of numbers can be read as text, of which its range says nothing.
        let inside = |value: &Scalar| !matches!(value, Scalar::Int(value) if !(low..=high).contains(value));
        self.filters.iter().all(|filter| match filter {
            Filter::OneOf(name, values) => name != column || values.iter().any(inside),
            Filter::NoneOf(..) => true,
            Filter::Between(name, min, max) => name != column || (*min <= high && low <= *max),
        })
    }
}

/// A condition on one column. As in SQL, a null meets none.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Filter {
    /// The column equals one of these values, none of which is null.
    OneOf(String, Vec<Scalar>),
    /// The column equals none of these values.
    NoneOf(String, Vec<Scalar>),
    /// The integer column lies between these bounds, inclusive.
    Between(String, i64, i64),
}

impl Filter {
    /// The column that it is about.
    pub fn column(&self) -> &str {
        let (Self::OneOf(column, _) | Self::NoneOf(column, _) | Self::Between(column, ..)) = self;
        column
    }
}
