//! Divides a table's files into shares of about the same size, from their commit records alone.

use std::collections::BTreeMap;

use lagline::store::DataFile;

use crate::step::{RankRange, Ranks, Share};

/// A file is cut only at multiples of this, as a row group is decoded whole.
const GROUP_ROWS: u64 = 128 << 10;
/// If shares by ranks would decode the rows more often than this, it is cheaper to read them once and exchange them.
const MAX_READS: f64 = 4.0;

/// A job and a rank.
type Key<'a> = (Option<&'a str>, i64);

/// From one to `count` shares, which hold each row once, and in order.
pub(super) fn by_rows(files: &[&DataFile], count: usize) -> Vec<Share> {
    let size = files.iter().map(|file| file.rows).fold(0, u64::saturating_add).div_ceil(count as u64).max(1);
    let (mut shares, mut before) = (BTreeMap::<u64, Share>::new(), 0_u64);
    for &file in files {
        let mut start = 0;
        while start < file.rows {
            let number = before.saturating_add(start) / size;
            let room = (number + 1).saturating_mul(size) - before.saturating_add(start);
            let end = start.saturating_add(room.div_ceil(GROUP_ROWS).max(1).saturating_mul(GROUP_ROWS)).min(file.rows);
            shares.entry(number).or_default().files.push((file.clone(), start..end));
            start = end;
        }
        before = before.saturating_add(file.rows);
    }
    if shares.is_empty() { vec![Share::default()] } else { shares.into_values().collect() }
}

/// From one to `count` shares, in the order of jobs and ranks, each with all the rows of its ranks.
///
/// `None` if the files mix too many ranks. Rows without a rank are in no share.
pub(super) fn by_ranks(files: &[&DataFile], count: usize) -> Option<Vec<Share>> {
    let cuts = cuts(files, count);
    let number = |key: Key<'_>| cuts.partition_point(|cut| *cut <= key);
    // For each share: its files by their place, and the ranks that it has of each job.
    let mut shares = vec![(BTreeMap::new(), BTreeMap::<Option<&str>, (i64, i64)>::new()); cuts.len() + 1];
    let (mut rows, mut rows_read) = (0.0, 0.0);
    for (place, &file) in files.iter().enumerate() {
        for (job, low, high, weight) in spans(file) {
            rows += weight;
            for number in number((job, low))..=number((job, high)) {
                let bound = |cut: Option<&Key<'_>>| cut.filter(|cut| cut.0 == job).map(|cut| cut.1);
                let low = bound(cuts[..number].last()).map_or(low, |first| first.max(low));
                let high = bound(cuts.get(number)).map_or(high, |next| high.min(next - 1));
                let (files, jobs) = &mut shares[number];
                files.insert(place, file);
                let range = jobs.entry(job).or_insert((low, high));
                *range = (range.0.min(low), range.1.max(high));
                rows_read += weight;
            }
        }
    }
    type RanksByJob<'a> = BTreeMap<Option<&'a str>, (i64, i64)>;
    let share = |(files, jobs): (BTreeMap<usize, &DataFile>, RanksByJob<'_>)| {
        let ranges = jobs.into_iter().map(|(job, (low, high))| RankRange { job: job.map(String::from), low, high });
        let files = files.into_values().map(|file| (file.clone(), 0..file.rows)).collect();
        Share { files, ranks: Ranks::Within(ranges.collect()) }
    };
    (rows_read <= rows * MAX_READS).then(|| shares.into_iter().map(share).collect())
}

/// The first key of each share but the first, on the guess that a file's rows lie evenly over its ranks.
fn cuts<'a>(files: &[&'a DataFile], count: usize) -> Vec<Key<'a>> {
    let mut weights = BTreeMap::<Key<'a>, f64>::new();
    for (job, low, high, weight) in files.iter().flat_map(|file| spans(file)) {
        let ranks = i128::from(high) - i128::from(low) + 1;
        let samples = ranks.min(count as i128);
        for sample in 0..samples {
            let rank = (i128::from(low) + ranks * sample / samples) as i64;
            *weights.entry((job, rank)).or_default() += weight / samples as f64;
        }
    }
    let size = weights.values().sum::<f64>() / count as f64;
    let (mut cuts, mut before, mut last) = (Vec::new(), 0.0, None);
    for (key, weight) in weights {
        let number = (((before + weight / 2.0) / size) as usize).min(count - 1);
        if last.replace(number).is_some_and(|last| last != number) {
            cuts.push(key);
        }
        before += weight;
    }
    cuts
}

/// Each job's lowest and highest rank, and about how many rows. The pieces of a compacted file can be read apart.
fn spans(file: &DataFile) -> impl Iterator<Item = (Option<&str>, i64, i64, f64)> {
    file.as_pieces().iter().flat_map(|piece| {
        piece.jobs.iter().filter_map(|span| {
            let (low, high) = span.ranks.filter(|(low, high)| low <= high)?;
            Some((span.job.as_deref(), low, high, piece.rows as f64 / piece.jobs.len() as f64))
        })
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn file(job: &str, ranks: (i64, i64), rows: u64) -> DataFile {
        let (name, span) = (format!("{job}{}", ranks.0), json!({"job": job, "ranks": ranks, "steps": null}));
        serde_json::from_value(json!({"name": name, "rows": rows, "bytes": 1, "jobs": [span]})).unwrap()
    }

    fn described(shares: &[Share]) -> Vec<String> {
        let describe = |share: &Share| {
            let mut words = Vec::from_iter(share.files.iter().map(|(file, _)| file.name.clone()));
            if let Ranks::Within(ranges) = &share.ranks {
                words.extend(ranges.iter().map(|it| format!("{}:{}-{}", it.job.as_ref().unwrap(), it.low, it.high)));
            }
            words.join(" ")
        };
        shares.iter().map(describe).collect()
    }

    #[test]
    fn a_large_file_is_cut_between_row_groups() {
        let files = [file("a", (0, 0), 10), file("a", (1, 1), 4 * GROUP_ROWS - 20), file("a", (2, 2), 10)];
        let shares = by_rows(&Vec::from_iter(&files), 2);
        let rows = |share: &Share| Vec::from_iter(share.files.iter().map(|(_, rows)| rows.clone()));
        assert_eq!(rows(&shares[0]), [0..10, 0..2 * GROUP_ROWS]);
        assert_eq!(rows(&shares[1]), [2 * GROUP_ROWS..4 * GROUP_ROWS - 20, 0..10]);
        assert_eq!((shares.len(), by_rows(&[], 2).len()), (2, 1));
    }

    #[test]
    fn each_rank_is_in_one_share_with_all_its_files() {
        let files = [file("a", (0, 7), 80), file("a", (6, 6), 1), file("b", (0, 0), 20), file("b", (1, 1), 20)];
        let shares = by_ranks(&Vec::from_iter(&files), 3).unwrap();
        assert_eq!(described(&shares), ["a0 a:0-4", "a0 a6 a:5-7", "b0 b1 b:0-1"]);
    }

    #[test]
    fn files_that_mix_all_ranks_are_not_divided_by_ranks() {
        let wide = file("a", (i64::MIN, i64::MAX), 1000);
        assert_eq!(by_ranks(&[&wide], 4).map(|shares| shares.len()), Some(4));
        assert!(by_ranks(&[&wide], 16).is_none());
    }
}
