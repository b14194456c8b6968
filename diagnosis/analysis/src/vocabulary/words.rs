//! A name as a list of words.

/// A name in lower case, split at punctuation and at the humps of camel case.
#[derive(Default)]
pub(super) struct Words {
    /// The words with nothing between them.
    pub(super) joined: String,
    /// Where each word starts in `joined`.
    starts: Vec<usize>,
}

impl Words {
    pub(super) fn of(name: &str) -> Self {
        const MAX_LETTERS: usize = 256;
        let (mut words, mut before) = (Self::default(), ' ');
        let mut letters = name.chars().take(MAX_LETTERS).peekable();
        while let Some(letter) = letters.next() {
            // The second case is the `F` of `DDPForward`.
            let is_hump =
                letter.is_uppercase() && (before.is_lowercase() || letters.peek().is_some_and(|it| it.is_lowercase()));
            if letter.is_alphanumeric() {
                words.starts.extend((is_hump || !before.is_alphanumeric()).then_some(words.joined.len()));
                words.joined.extend(letter.to_lowercase());
            }
            before = letter;
        }
        words
    }

    /// Whether `entry` is one of the words, or several in a row. A number may follow it, as in `layer2`.
    pub(super) fn has(&self, entry: &str) -> bool {
        self.joined.match_indices(entry).any(|(start, _)| {
            let end = start + entry.len();
            let word_end = self.starts.iter().copied().find(|next| *next >= end).unwrap_or(self.joined.len());
            self.starts.contains(&start) && self.joined[end..word_end].chars().all(char::is_numeric)
        })
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &str> {
        let ends = self.starts.iter().copied().skip(1).chain([self.joined.len()]);
        std::iter::zip(&self.starts, ends).map(|(start, end)| &self.joined[*start..end])
    }
}
