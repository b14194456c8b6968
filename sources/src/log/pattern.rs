//! What the lines of a log are matched against: the user's patterns, or else the grammars.

use std::sync::{Arc, LazyLock};

use lagline_core::{Error, Result, printable};

use super::grammar::{LineKind, LogGrammar, Rule};
use super::keywords::Keywords;
use super::search::Pattern;
use super::trainers;
use super::values::time_unit;
use crate::Files;

#[derive(Default)]
pub(super) struct Patterns {
    /// The `pattern` option, checked.
    pub(super) custom: Vec<Pattern>,
    /// The nanoseconds in the unit of a `duration` group.
    pub(super) unit: Option<f64>,
    /// Absent where there are `custom` patterns.
    rules: Option<Arc<Rules>>,
}

/// The rules of the registered grammars, and then those of the built-in ones.
struct Rules {
    /// Each with its place in its grammar.
    all: Vec<(Arc<LogGrammar>, usize)>,
    keywords: Keywords,
}

impl Rules {
    fn new<'a>(grammars: impl Iterator<Item = &'a Arc<LogGrammar>>) -> Arc<Self> {
        let all = Vec::from_iter(grammars.flat_map(|it| (0..it.rules.len()).map(|rule| (it.clone(), rule))));
        Arc::new(Self {
            keywords: Keywords::new(all.iter().map(|(grammar, rule)| &grammar.rules[*rule].keywords)),
            all,
        })
    }
}

impl Patterns {
    pub(super) fn new(options: &Files) -> Result<Self> {
        static BUILT_IN: LazyLock<Vec<Arc<LogGrammar>>> =
            LazyLock::new(|| trainers::built_in().into_iter().map(Arc::new).collect());
        static BUILT_IN_RULES: LazyLock<Arc<Rules>> = LazyLock::new(|| Rules::new(BUILT_IN.iter()));
        let unit = options.unit.as_deref().map(|unit| {
            let refusal = format!("option `unit` is `{}`; it must be ns, us, ms, s or min", printable(unit));
            time_unit(unit).ok_or_else(|| Error::config(refusal))
        });
        let unit = unit.transpose()?;
        let custom = options.pattern.iter().map(|pattern| {
            let refuse = |cause| Error::config(format!("pattern `{}` {cause}", printable(pattern)));
            LineKind::Event.compile(pattern, unit).map(Pattern::from).map_err(refuse)
        });
        let mut registered = options.extensions.all::<Arc<LogGrammar>>().peekable();
        let rules = options.pattern.is_empty().then(|| match registered.peek() {
            Some(_) => Rules::new(registered.chain(&*BUILT_IN)),
            None => BUILT_IN_RULES.clone(),
        });
        Ok(Self { custom: custom.collect::<Result<_>>()?, unit, rules })
    }

    /// The rules that `line` has a keyword of, in their order.
    pub(super) fn rules_for(&self, line: &str) -> impl Iterator<Item = (&LogGrammar, &Rule)> {
        let found = self.rules.iter().flat_map(move |rules| rules.keywords.find(line).map(|at| &rules.all[at]));
        found.map(|(grammar, rule)| (&**grammar, &grammar.rules[*rule]))
    }
}
