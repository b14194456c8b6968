//! Finds the jobs that may have lost a rank with a file that could not be read.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use lagline_jobs::{Capture, JobId};

use crate::table::events::rank_in_name;

/// A file that gave no events.
pub(super) struct Unread {
    pub(super) path: PathBuf,
    /// If not, it is empty or of no known format, as the logs of most ranks are.
    pub(super) is_damaged: bool,
}

/// For each such job one of its files, by its place in `read`, with the file that the job lacks.
pub(super) fn lacking_jobs<'a>(unread: &'a [Unread], read: &[(&Path, &[Capture])]) -> HashMap<usize, &'a Path> {
    let mut lacking = HashMap::<_, Vec<&Unread>>::new();
    unread.iter().for_each(|file| lacking.entry(pattern(&file.path)).or_default().push(file));
    let mut siblings = BTreeMap::<(String, JobId), Vec<usize>>::new();
    for (place, (path, captures)) in read.iter().enumerate().filter(|_| !unread.is_empty()) {
        if let Some(capture) = captures.first() {
            siblings.entry((pattern(path), capture.id())).or_default().push(place);
        }
    }
    let lacks = |((pattern, _), places): ((String, JobId), Vec<usize>)| {
        let files = lacking.get(&pattern)?;
        let ranks = HashSet::<_>::from_iter(places.iter().filter_map(|place| read[*place].1[0].ranks));
        let is_a_rank = |file: &&&Unread| file.is_damaged && rank_in_name(&file.path).is_some();
        let file = files.iter().find(is_a_rank).or(files.first().filter(|_| ranks.len() > files.len()))?;
        Some((places[0], file.path.as_path()))
    };
    siblings.into_iter().filter_map(lacks).collect()
}

/// What the paths of a job's files have in common: all but their numbers and their compression.
fn pattern(path: &Path) -> String {
    let is_compressed =
        path.extension().is_some_and(|it| ["gz", "zst", "xz", "bz2"].iter().any(|compressed| it == *compressed));
    let path = if is_compressed { path.with_extension("") } else { path.into() };
    path.to_string_lossy().replace(|it: char| it.is_ascii_digit(), "")
}
