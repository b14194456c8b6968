//! Colour for reports and messages. anstream decides, by the terminal, `NO_COLOR` and `CLICOLOR_FORCE`.

use std::io;

use anstream::{AutoStream, ColorChoice};
use clap::builder::styling::{self, AnsiColor};

use crate::diagnosis::{Style, StyledText};

pub(super) fn for_stdout(text: &StyledText) -> String {
    paint(text.spans(), AutoStream::choice(&io::stdout()))
}

pub(super) fn for_stderr(spans: &[(Style, &str)]) -> String {
    paint(spans.iter().copied(), AutoStream::choice(&io::stderr()))
}

fn paint<'a>(spans: impl Iterator<Item = (Style, &'a str)>, choice: ColorChoice) -> String {
    let ansi = |style| match style {
        _ if choice == ColorChoice::Never => styling::Style::new(),
        Style::Bad => AnsiColor::Red.on_default().bold(),
        Style::Good => AnsiColor::Green.on_default().bold(),
        Style::Unsure => AnsiColor::Yellow.on_default().bold(),
        Style::Strong => styling::Style::new().bold(),
        Style::Label => AnsiColor::Cyan.on_default(),
        _ => styling::Style::new(),
    };
    spans.map(|(style, text)| format!("{0}{text}{0:#}", ansi(style))).collect()
}
