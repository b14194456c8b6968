//! The order in which files are read, and the watermarks that follow each.

use std::collections::{HashMap, HashSet};

use lagline_core::Watermark;
use lagline_jobs::Capture;

/// A file with more ranks than this gets no watermark for each.
const MAX_RANK_WATERMARKS: i64 = 1024;

/// One file's turn.
pub(super) struct Turn {
    pub(super) file: usize,
    /// When its job began.
    pub(super) job_start_ns: Option<i64>,
    /// What is complete once it has been read.
    pub(super) watermarks: Vec<Watermark>,
}

/// Job by job, rank by rank, and then by time. `files` has the captures of each file.
pub(super) fn turns(files: &[&[Capture]], stored: &[Capture]) -> Vec<Turn> {
    let mut starts = HashMap::<&str, i64>::new();
    for capture in files.iter().copied().flatten().chain(stored) {
        if let Some((start, _)) = capture.time_ns {
            starts.entry(&capture.job).and_modify(|first| *first = start.min(*first)).or_insert(start);
        }
    }
    let start_of = |capture: &Capture| starts.get(capture.job.as_str()).copied();
    let mut order: Vec<usize> = (0..files.len()).collect();
    order.sort_by_key(|file| files[*file].first().map(|c| (start_of(c), &c.job, c.ranks, c.time_ns, c.steps)));

    let mut later = Later::default();
    let turn = |file: usize| Turn {
        file,
        job_start_ns: files[file].first().and_then(start_of),
        watermarks: later.add(files[file]),
    };
    let mut turns: Vec<Turn> = order.into_iter().rev().map(turn).collect();
    turns.reverse();
    turns
}

/// What the files after the current one hold.
#[derive(Default)]
struct Later<'a> {
    jobs: HashSet<&'a str>,
    ranks: HashSet<(&'a str, i64)>,
    /// Ranges too wide to list.
    ranges: Vec<(&'a str, i64, i64)>,
}

impl<'a> Later<'a> {
    /// Adds the file before them, and returns the watermarks for what it is the last to hold.
    fn add(&mut self, captures: &'a [Capture]) -> Vec<Watermark> {
        let complete = |job: &str| Watermark::complete().within("job", job);
        let mut watermarks = Vec::new();
        for (job, (low, high)) in captures.iter().filter_map(|capture| Some((capture.job.as_str(), capture.ranks?))) {
            if high.saturating_sub(low) >= MAX_RANK_WATERMARKS {
                self.ranges.push((job, low, high));
                continue;
            }
            for rank in low..=high {
                let is_in_range = self.ranges.iter().any(|range| range.0 == job && (range.1..=range.2).contains(&rank));
                if self.ranks.insert((job, rank)) && !is_in_range {
                    watermarks.push(complete(job).within("rank", rank));
                }
            }
        }
        watermarks.extend(captures.iter().filter(|capture| self.jobs.insert(&capture.job)).map(|c| complete(&c.job)));
        watermarks
    }
}
