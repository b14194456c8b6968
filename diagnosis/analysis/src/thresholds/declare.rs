//! The macros that declare thresholds, and the values that each kind of threshold may take.

/// What a threshold measures. That gives it a type and a range.
#[derive(Clone, Copy)]
pub(super) enum Unit {
    /// An `f64` from 0 to 1.
    Share,
    /// An `f64` of 1 or more.
    Ratio,
    /// An `f64` of 0 or more.
    Number,
    /// A `usize` of 1 or more.
    Count,
    /// An `i64` of 0 or more.
    Integer,
}

impl Unit {
    /// The upper limits keep arithmetic on a threshold from overflowing.
    pub(super) fn check(self, value: f64) -> Result<f64, &'static str> {
        let (range, is_whole, expected) = match self {
            Self::Share => (0.0..=1.0, false, "a share from 0 to 1"),
            Self::Ratio => (1.0..=1e6, false, "a ratio from 1 to 1e6"),
            Self::Number => (0.0..=1e15, false, "a number from 0 to 1e15"),
            Self::Count => (1.0..=1e6, true, "a whole number from 1 to 1e6"),
            Self::Integer => (0.0..=1e15, true, "a whole number from 0 to 1e15"),
        };
        (range.contains(&value) && (!is_whole || value.fract() == 0.0)).then_some(value).ok_or(expected)
    }
}

/// One threshold of a section.
pub(super) struct Field<'a> {
    pub(super) name: &'static str,
    pub(super) doc: &'static str,
    pub(super) unit: Unit,
    pub(super) value: f64,
    pub(super) set: Box<dyn FnOnce(f64) + 'a>,
}

macro_rules! type_of {
    (Count) => {
        usize
    };
    (Integer) => {
        i64
    };
    ($other:ident) => {
        f64
    };
}

/// Declares sections: structs whose fields each have a doc comment, a [`Unit`] and a default.
macro_rules! sections {
    ($($(#[$about:meta])+ $section:ident { $($(#[doc = $doc:literal])+ $name:ident: $unit:ident = $default:expr,)+ })+) => {$(
        $(#[$about])+
        #[derive(Clone, Debug, PartialEq)]
        #[non_exhaustive]
        pub struct $section {
            $($(#[doc = $doc])+ #[doc = concat!("\n\nBy default ", stringify!($default), ".")]
            pub $name: super::declare::type_of!($unit),)+
        }

        impl Default for $section {
            fn default() -> Self {
                Self { $($name: $default,)+ }
            }
        }

        impl $section {
            pub(super) fn fields(&mut self) -> Vec<super::declare::Field<'_>> {
                vec![$(super::declare::Field {
                    name: stringify!($name),
                    doc: concat!($($doc),+),
                    unit: super::declare::Unit::$unit,
                    value: self.$name as f64,
                    set: Box::new(|value| self.$name = value as _),
                },)+]
            }
        }
    )+};
}

/// Declares `Thresholds`, with a field for each section.
macro_rules! thresholds {
    ($(#[$about:meta])+ pub struct Thresholds { $($name:ident: $section:ty,)+ }) => {
        $(#[$about])+
        #[derive(Clone, Debug, Default, PartialEq)]
        #[non_exhaustive]
        pub struct Thresholds {
            $(#[doc = concat!("The thresholds named `", stringify!($name), ".*`.")] pub $name: $section,)+
        }

        impl Thresholds {
            /// Every threshold, with its full name.
            fn fields(&mut self) -> Vec<(String, declare::Field<'_>)> {
                let sections = [$((stringify!($name), self.$name.fields()),)+].into_iter();
                let named = sections.flat_map(|(section, fields)| {
                    fields.into_iter().map(move |field| (format!("{section}.{}", field.name), field))
                });
                named.collect()
            }
        }
    };
}

pub(super) use {sections, thresholds, type_of};
