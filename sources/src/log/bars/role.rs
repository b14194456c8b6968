//! What a bar counts, by its description, unit and postfix.

use std::sync::LazyLock;

use xxhash_rust::xxh3::xxh3_64;

use crate::log::matcher::Pattern;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Role {
    Training,
    /// The loop over the epochs, around a bar of steps if there is one.
    Epochs,
    /// It has no description, as in Hugging Face's Trainer.
    #[default]
    Unnamed,
    /// Its description has no word that is known.
    Unknown,
    Evaluation,
    /// An evaluation of Lightning, whose batches also move the training bar before version 2.
    Validation,
    Checkpoint,
    /// Downloads, datasets, loading and generation.
    Other,
}

/// How words of a description begin. The first that is found decides.
const WORDS: [(Role, &str); 7] = [
    (Role::Other, "(?:train|val): +(?:scanning|caching)"),
    (Role::Validation, "validating|validation dataloader"),
    (
        Role::Evaluation,
        r"eval(?:uat|\b)|val(?:id|\b)|dev\b|test|sanity|predict|infer|sampl(?:ing|er)|ddim|class +images",
    ),
    (Role::Checkpoint, "saving|writing model"),
    (Role::Training, r"train|pre-?train|fine-?tun|fitting|(?:[a-z]+_)?loss"),
    (Role::Other, "download|upload|fetch|load|preload|reading|writing|scan|cach|extract|resolv|convert|copy|finding"),
    (Role::Other, r"map\b|filter|tokeniz|pars|(?:pre)?process|prepar|format|pack|generat|encod|embed|captur|batches"),
];
/// A description of only these words says no more than none.
const EMPTY_WORDS: [&str; 10] =
    ["step", "steps", "iter", "iters", "iteration", "iterations", "batch", "progress", "rank", "global"];
const STEP_UNITS: [&str; 7] = ["it", "iter", "step", "steps", "batch", "batches", "update"];

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Label {
    pub(crate) role: Role,
    pub(crate) epoch: Option<i64>,
    /// The same for all draws of a bar, and for all epochs.
    pub(super) name: u64,
    /// Whether the name tells it from other bars, whatever its length.
    pub(super) is_distinct: bool,
}

impl Label {
    pub(super) fn of_epoch(epoch: Option<i64>) -> Self {
        Self { role: Role::Training, epoch, name: xxh3_64(b"epoch"), is_distinct: true }
    }

    pub(super) fn of(description: &str, unit: &str, postfix: &str) -> Self {
        static WORD: LazyLock<Pattern> = LazyLock::new(|| {
            Pattern::new(&format!(r"(?i)\b(?:{})", WORDS.map(|(_, words)| format!("({words})")).join("|")))
        });
        // `Epoch 3`, YOLO's `3/100 2.5G` and torchtune's `3|120|Loss`. Without a number, it counts epochs.
        static EPOCH: LazyLock<Pattern> = LazyLock::new(|| {
            Pattern::new(concat!(
                r"(?i)\b(?:epoch|ep\b)[ :=#.\[(]*({int})|({int})/{int} +[0-9.]+G |({int})\|{int}\|loss",
                r"|\bepochs?\b"
            ))
        });
        // The percentage and the bar itself.
        let description = match description.rfind('%') {
            Some(at) => description[..at].trim_end_matches(|c: char| c.is_ascii_digit()),
            None => description.trim_end_matches(|c: char| !c.is_ascii_alphanumeric()),
        };
        let mention = EPOCH.find(description);
        let epoch = mention.as_ref().and_then(|groups| (1..=3).find_map(|at| groups.get(at))?.as_str().parse().ok());
        let word = WORD.find(description).and_then(|groups| (0..WORDS.len()).find(|at| groups.get(at + 1).is_some()));
        let mut words = description.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty());
        let first = words.find(|word| !EMPTY_WORDS.iter().any(|empty| empty.eq_ignore_ascii_case(word)));
        let role = match word.map(|at| WORDS[at].0) {
            Some(role @ (Role::Evaluation | Role::Validation | Role::Checkpoint)) => role,
            _ if unit.ends_with('B') => Role::Other,
            _ if (mention.is_some() && epoch.is_none()) || unit.starts_with("ep") => Role::Epochs,
            _ if postfix.contains("loss") || postfix.contains("Loss") => Role::Training,
            _ if epoch.is_some() => Role::Training,
            Some(role) => role,
            None if !STEP_UNITS.contains(&unit) => Role::Other,
            None if first.is_some() => Role::Unknown,
            None => Role::Unnamed,
        };
        match role {
            Role::Training if epoch.is_some() => Self::of_epoch(epoch),
            Role::Training if description.contains("rain") => Self { name: xxh3_64(b"train"), ..Self::of_epoch(None) },
            _ => Self { role, epoch, name: xxh3_64(first.unwrap_or_default().as_bytes()), is_distinct: false },
        }
    }
}
