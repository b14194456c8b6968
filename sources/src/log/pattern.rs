//! What the lines of a log are matched against: the user's patterns, or else the grammars.

use std::sync::{Arc, LazyLock};

use lagline_core::{Error, Result, printable};
use regex::Regex;

use super::grammar::{LineKind, LogGrammar};
use super::trainers;
use super::values::time_unit;
use crate::Files;

#[derive(Default)]
pub(super) struct Patterns {
    /// The `pattern` option, checked.
    pub(super) custom: Vec<Regex>,
    /// The nanoseconds in the unit of a `duration` group.
    pub(super) unit: Option<f64>,
    /// The registered ones, and then the built-in ones.
    pub(super) grammars: Vec<Arc<LogGrammar>>,
}

impl Patterns {
    pub(super) fn new(options: &Files) -> Result<Self> {
        static BUILT_IN: LazyLock<Vec<Arc<LogGrammar>>> =
            LazyLock::new(|| trainers::built_in().into_iter().map(Arc::new).collect());
        let unit = options.unit.as_deref().map(|unit| {
            let refusal = format!("option `unit` is `{}`; it must be ns, us, ms, s or min", printable(unit));
            time_unit(unit).ok_or_else(|| Error::config(refusal))
        });
        let unit = unit.transpose()?;
        if unit.is_some() && options.pattern.is_empty() {
            return Err(Error::config("option `unit` is the unit of a `pattern`, and there is none"));
        }
        let custom = options.pattern.iter().map(|pattern| {
            let refuse = |cause| Error::config(format!("pattern `{}` {cause}", printable(pattern)));
            LineKind::Event.compile(pattern, unit).map_err(refuse)
        });
        let grammars = options.extensions.all::<Arc<LogGrammar>>().chain(&*BUILT_IN).cloned().collect();
        Ok(Self { custom: custom.collect::<Result<_>>()?, unit, grammars })
    }
}
