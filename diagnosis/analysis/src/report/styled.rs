//! Text for a terminal, with its styles as data.

use std::fmt::{self, Display, Formatter};

use lagline_core::printable;

pub(super) const LINE_WIDTH: usize = 110;
const LABEL_WIDTH: usize = 7;

/// The role of a piece of text. The caller chooses its colour.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Style {
    /// Ordinary text.
    Plain,
    /// The word before a paragraph, such as `Why`.
    Label,
    /// What to read first.
    Strong,
    /// A headline with good news.
    Good,
    /// A headline with bad news.
    Bad,
    /// A headline that is neither.
    Unsure,
}

/// Text in pieces that each have a [`Style`]. Its `Display` is the plain text.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StyledText(Vec<(Style, String)>);

impl StyledText {
    /// The pieces, in order.
    pub fn spans(&self) -> impl Iterator<Item = (Style, &str)> {
        self.0.iter().map(|(style, text)| (*style, text.as_str()))
    }

    /// Adds a line.
    pub fn line(&mut self, style: Style, text: impl Into<String>) {
        self.0.extend([(style, text.into()), (Style::Plain, "\n".into())]);
    }

    /// One line of any length, after its label.
    pub(crate) fn labelled_line(&mut self, label: &str, style: Style, text: impl Into<String>) {
        self.0.extend((!label.is_empty()).then(|| (Style::Label, label.into())));
        self.0.push((Style::Plain, " ".repeat(LABEL_WIDTH.saturating_sub(label.len()))));
        self.line(style, text);
    }

    /// Wrapped paragraphs under one label.
    pub fn field(&mut self, mut label: &str, style: Style, paragraphs: impl IntoIterator<Item: AsRef<str>>) {
        for paragraph in paragraphs {
            let mut line = String::new();
            // A command or a name in backticks stays on one line, so that it can be copied.
            let mut is_quoted = false;
            let is_break = |letter: char| {
                is_quoted ^= letter == '`';
                letter == ' ' && !is_quoted
            };
            for word in printable(paragraph.as_ref()).split(is_break) {
                if !line.is_empty() && LABEL_WIDTH + line.chars().count() + word.chars().count() >= LINE_WIDTH {
                    self.labelled_line(std::mem::take(&mut label), style, std::mem::replace(&mut line, " ".into()));
                }
                line.extend((!line.is_empty()).then_some(" ").into_iter().chain([word]));
            }
            self.labelled_line(std::mem::take(&mut label), style, line);
        }
    }
}

impl From<String> for StyledText {
    fn from(plain: String) -> Self {
        Self(vec![(Style::Plain, plain)])
    }
}

impl Display for StyledText {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.spans().try_for_each(|(_, text)| f.write_str(text))
    }
}
