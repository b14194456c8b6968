//! Which job, ranks and steps are wanted.

use std::fmt;
use std::ops::RangeInclusive;

use lagline_jobs::JobId;

#[derive(Clone, Debug, Default)]
pub(super) struct Selection {
    pub(super) job: Option<String>,
    pub(super) ranks: Numbers,
    pub(super) steps: Numbers,
}

impl Selection {
    pub(super) fn has_job(&self, job: &JobId) -> bool {
        self.job.as_deref().is_none_or(|wanted| job.is_called(wanted))
    }

    pub(super) fn has_rank(&self, rank: Option<i64>) -> bool {
        rank.map_or(self.ranks.is_all(), |rank| self.ranks.has(rank))
    }
}

/// With no range, all numbers.
#[derive(Clone, Debug, Default)]
pub(super) struct Numbers(pub(super) Vec<RangeInclusive<i64>>);

impl Numbers {
    pub(super) fn is_all(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn has(&self, number: i64) -> bool {
        self.is_all() || self.0.iter().any(|range| range.contains(&number))
    }
}

impl fmt::Display for Numbers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spell = |range: &RangeInclusive<i64>| match (range.start(), range.end()) {
            (first, last) if first == last => first.to_string(),
            (first, last) => format!("{first}-{last}"),
        };
        f.write_str(&Vec::from_iter(self.0.iter().map(spell)).join(","))
    }
}
