//! Which columns of a wide table say what a row has timed.

use std::hash::BuildHasher;

use foldhash::HashSet;
use foldhash::fast::FixedState;

use super::sample::Sample;
use super::spelling::is_in;

/// Names for what a benchmark compares, the surest first.
pub(super) const VARIANTS: &str = "variant variant_name benchmark benchmark_name bench case test_case impl \
    implementation test test_name";
/// Names for what was timed, in a benchmark or in a step.
pub(super) const PARTS: &str = "name phase op op_name operation kernel kernel_name function func timer section region";
/// In a table of steps these tend to describe the whole run.
const SETTINGS: &str = "label method algorithm algo backend provider strategy config configuration scenario workload \
    mode model";
const MAX_LABELS: usize = 8;
/// A column of numbers with more values than this is a result, not a parameter.
const MAX_PARAMETER_VALUES: usize = 64;

/// A column whose value is part of an event's name.
#[derive(Clone, Debug)]
pub(super) struct Label {
    pub(super) column: String,
    /// What stands before a value that would mean nothing alone, such as `size=`.
    pub(super) prefix: String,
}

/// What tells a wide table's rows apart beside their labels.
pub(super) struct Keys<'a> {
    pub(super) step: Option<&'a Sample<'a>>,
    pub(super) places: Vec<&'a Sample<'a>>,
    /// Whether its steps or ranks look like those of a training job.
    pub(super) is_training: bool,
}

/// The column that is named like a label, and as many of the other `spare` ones as it takes to tell the rows apart.
pub(super) fn choose(spare: &[&Sample<'_>], keys: &Keys<'_>, rows: usize) -> Vec<Label> {
    let lists = [VARIANTS, PARTS, if keys.is_training { "" } else { SETTINGS }];
    let mut names = lists.iter().flat_map(|list| list.split_whitespace());
    let named = names.find_map(|name| spare.iter().find(|column| column.spelled == name)).copied();

    let mut identities = vec![0; rows];
    for column in keys.step.iter().chain(&keys.places).chain(&named) {
        identities = refined(&identities, column);
    }
    let mut labels = Vec::from_iter(named.map(|column| Label { column: column.name().clone(), prefix: String::new() }));
    let (words, numbers): (Vec<&Sample<'_>>, Vec<_>) = spare.iter().partition(|column| column.is_words());
    // Without rounds, rows that differ only in a number may as well be repeats.
    let has_parameters = keys.step.is_some() && (named.is_some() || !keys.is_training);
    let parameters = numbers.into_iter().filter(|column| has_parameters && column.is_whole());
    for column in words.into_iter().chain(parameters) {
        let known = distinct(identities.iter());
        if known == rows || labels.len() == MAX_LABELS {
            break;
        }
        let (finer, values) = (refined(&identities, column), distinct(column.cells()));
        let is_label = match column.is_words() {
            // Remarks and identifiers differ in every row, or are missing in most.
            true if column.values().count() * 2 <= rows => false,
            true => values * 2 <= rows || (labels.is_empty() && !keys.is_training) || is_in(SETTINGS, &column.spelled),
            false => values <= MAX_PARAMETER_VALUES,
        };
        // A column that sets only a few rows apart, as after a restart, is no label.
        if is_label && distinct(finer.iter()) * 2 >= known * 3 {
            let is_flag = column.values().all(|text| is_in("true false", &text.to_lowercase()));
            let prefix = if column.is_words() && !is_flag { String::new() } else { format!("{}=", column.spelled) };
            labels.push(Label { column: column.name().clone(), prefix });
            identities = finer;
        }
    }
    labels
}

fn refined(identities: &[u64], column: &Sample<'_>) -> Vec<u64> {
    identities.iter().zip(column.cells()).map(|pair| FixedState::default().hash_one(pair)).collect()
}

fn distinct<T: Eq + std::hash::Hash>(values: impl Iterator<Item = T>) -> usize {
    values.collect::<HashSet<T>>().len()
}
