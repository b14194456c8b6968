//! The options that all operators here share.

use lagline_core::{Error, Result};

/// The sentences of the SQL reference on options that several operators have.
pub(crate) mod docs {
    type Doc = (&'static str, &'static str);

    pub(crate) const VALUE: Doc = ("value", "The column of numbers to read; by default `'duration_ns'`.");
    pub(crate) const GROUP_BY: Doc =
        ("group_by", "A column or a list of them, which come back first; by default all rows are one group.");
    pub(crate) const WINDOW: Doc = (
        "window",
        "A number of steps, or a duration such as `'10s'`, whose bounds come back; by default the whole input.",
    );
    pub(crate) const WINDOW_BY: Doc =
        ("window_by", "The column that windows divide; by default `'step'`, or `'start_ns'` for a duration.");
    pub(crate) const ORDER_BY: Doc = ("order_by", "The column that orders the series; by default `'step'`.");
    pub(crate) const ACROSS: Doc = ("across", "The column that tells the members apart; by default `'rank'`.");
    pub(crate) const PEER_RATIO: Doc =
        ("ratio", "The least ratio of a flagged member's mean to that of the faster half; by default 1.08.");
}

/// Declares an operator's struct, with the options `value`, `group_by`, `window` and `window_by`, and `grouping()`.
///
/// Each option of its own is written `name(the setter's argument): type = default`.
macro_rules! grouping_options {
    (
        $(#[$doc:meta])*
        pub struct $operator:ident {
            $($(#[$about:meta])* $option:ident($argument:ident: $given:ty): $kept:ty = $default:expr,)*
        }
    ) => {
        $(#[$doc])*
        #[derive(Clone, Debug, serde::Deserialize)]
        #[serde(default)]
        pub struct $operator {
            value: Option<String>,
            #[serde(deserialize_with = "lagline_core::options::one_or_many")]
            group_by: Vec<String>,
            window: Option<$crate::Window>,
            window_by: Option<String>,
            $($option: $kept,)*
        }

        impl Default for $operator {
            fn default() -> Self {
                Self { value: None, group_by: Vec::new(), window: None, window_by: None, $($option: $default,)* }
            }
        }

        impl $operator {
            $(
                $(#[$about])*
                #[must_use]
                pub fn $option(mut self, $argument: $given) -> Self {
                    self.$option = $argument.into();
                    self
                }
            )*

            /// The column of numbers to read; by default `duration_ns`.
            #[must_use]
            pub fn value(mut self, column: impl Into<String>) -> Self {
                self.value = Some(column.into());
                self
            }

            /// Works on each combination of these columns apart. They come back in the output.
            #[must_use]
            pub fn group_by(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
                self.group_by = columns.into_iter().map(Into::into).collect();
                self
            }

            /// Works on each window of so many steps, or so long a time, apart; by default on the whole input.
            #[must_use]
            pub fn window(mut self, window: impl Into<$crate::Window>) -> Self {
                self.window = Some(window.into());
                self
            }

            /// The column that windows divide; by default `step`, or `start_ns` for a duration.
            #[must_use]
            pub fn window_by(mut self, column: impl Into<String>) -> Self {
                self.window_by = Some(column.into());
                self
            }

            fn grouping(&self) -> $crate::Grouping {
                $crate::Grouping::new(self.value.as_deref().unwrap_or("duration_ns"))
                    .group_by(&self.group_by)
                    .window(self.window)
                    .window_by(self.window_by.clone())
            }
        }
    };
}
pub(crate) use grouping_options;

pub(crate) fn check_ratio(ratio: f64) -> Result<()> {
    if ratio > 1.0 && ratio.is_finite() {
        return Ok(());
    }
    Err(Error::config(format!("option `ratio` must be above 1, such as 1.2 for 20% more, but is {ratio}")))
}
