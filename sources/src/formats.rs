//! The formats that the `files` source tries, and how a plugin adds to them.

use std::sync::{Arc, LazyLock};

use lagline_core::{Error, Registry, Result, decode};

use crate::flight_recorder::FlightRecorderFormat;
use crate::format::{FileFormat, Head};
use crate::inspector::InspectorFormat;
use crate::log::grammar::LogGrammar;
use crate::log::{LogFormat, StackFormat};
use crate::metrics::MetricsFormat;
use crate::nsight::NsightFormat;
use crate::table::events::TableFormat;
use crate::timeline::TimelineFormat;
use crate::trace::TraceFormat;
use crate::trace::xplane::XplaneFormat;
use crate::{Files, log, unreadable};

const EMPTY: &str = "the file is empty";

/// In the order in which they are tried: the most specific first.
static BUILT_IN: LazyLock<[Arc<dyn FileFormat>; 10]> = LazyLock::new(|| {
    [
        Arc::new(NsightFormat),
        Arc::new(XplaneFormat),
        Arc::new(TimelineFormat),
        Arc::new(FlightRecorderFormat),
        Arc::new(InspectorFormat),
        Arc::new(TraceFormat),
        Arc::new(MetricsFormat),
        Arc::new(StackFormat),
        Arc::new(TableFormat),
        Arc::new(LogFormat),
    ]
});

/// Adds file formats and log grammars to a [`Registry`], for every [`Files`] source that it makes.
///
/// Each is tried before the built-in ones, in the order in which they were added.
pub trait RegisterFormats {
    /// Adds a format. It is an error if its name is taken.
    fn add_format(&mut self, format: impl FileFormat) -> Result<&mut Self>;

    /// Adds a grammar. It is an error if its name is taken, or a pattern does not fit its kind of line.
    fn add_grammar(&mut self, grammar: LogGrammar) -> Result<&mut Self>;
}

impl RegisterFormats for Registry {
    fn add_format(&mut self, format: impl FileFormat) -> Result<&mut Self> {
        let name = format.name().to_owned();
        if BUILT_IN.iter().any(|other| other.name() == name) {
            return Err(Error::config(format!("the format `{name}` is built in")));
        }
        self.extensions_mut().add::<Arc<dyn FileFormat>>("format", &name, Arc::new(format))?;
        Ok(self)
    }

    fn add_grammar(&mut self, grammar: LogGrammar) -> Result<&mut Self> {
        grammar.check()?;
        self.extensions_mut().add("log grammar", &grammar.name.clone(), Arc::new(grammar))?;
        Ok(self)
    }
}

fn all(options: &Files) -> impl Iterator<Item = &Arc<dyn FileFormat>> {
    options.extensions.all().chain(&*BUILT_IN)
}

/// The format of the file with this head, or the error that says why it has none.
pub(crate) fn find(head: &Head<'_>) -> Result<Arc<dyn FileFormat>> {
    let format = all(head.options).find(|format| format.matches(head));
    format.cloned().ok_or_else(|| Error::input(head.input.path(), refusal(head)))
}

/// The most helpful thing to say of a file that has none of the formats.
fn refusal(head: &Head<'_>) -> String {
    let known = unreadable::advice(head.input.path(), &head.bytes);
    // A training log can begin with the output of another program.
    let suggestion = log::suggestion(head, known.is_some() || !head.is_named());
    suggestion.map(|it| format!("holds no timings that can be read. {it}")).or(known).unwrap_or_else(|| {
        match &*head.text {
            "" => EMPTY.into(),
            text if text.contains('\0') => {
                format!("{}; if it is a table or a log, {}", unknown(head.options), decode::NOT_TEXT)
            }
            _ => unknown(head.options),
        }
    })
}

/// How much a file's refusal says, besides that it is empty or has none of the formats.
pub(crate) fn detail(refusal: &Error, options: &Files) -> usize {
    match refusal {
        Error::Input { cause, .. } if cause == EMPTY || cause.starts_with(&unknown(options)) => 0,
        Error::Input { cause, .. } => cause.len(),
        other => other.to_string().len(),
    }
}

/// What to say of a file that has none of the formats.
pub(crate) fn unknown(options: &Files) -> String {
    let mut names = Vec::from_iter(all(options).map(|format| format.name()));
    let last = names.pop().unwrap_or_default();
    format!("holds no timings: it is not {} or {last}", names.join(", "))
}
