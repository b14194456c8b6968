//! Numbers, ranks and names as they read in a sentence.

use itertools::Itertools;

use crate::job::Job;
use crate::names::Name;
use crate::report::Pattern;

const MAX_RANGES: usize = 8;
const MAX_NAME_CHARS: usize = 72;

/// As in `1 rank` or `2 ranks`.
pub fn counted(count: impl ToString, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

/// Three significant digits, in the unit that fits.
pub fn duration(ns: f64) -> String {
    let units = [(1e9, "s"), (1e6, "ms"), (1e3, "µs")];
    let (scale, unit) = units.into_iter().find(|(scale, _)| ns >= 0.9995 * scale).unwrap_or((1.0, "ns"));
    let value = ns / scale;
    let decimals = if value >= 99.95 || scale == 1.0 { 0 } else { 1 + usize::from(value < 9.995) };
    format!("{value:.decimals$} {unit}")
}

/// A share, with a decimal if it is small.
pub fn percent(share: f64) -> String {
    match 100.0 * share {
        small if 0.0 < small && small < 0.05 => "under 0.1%".into(),
        small if 0.0 < small && small < 2.95 => format!("{small:.1}%"),
        percent => format!("{:.0}%", percent.abs()),
    }
}

/// `a`, `a and b`, or `a, b and c`.
pub fn listed(items: impl IntoIterator<Item = String>) -> String {
    let mut items: Vec<String> = items.into_iter().collect();
    match items.pop() {
        Some(last) if !items.is_empty() => format!("{} and {last}", items.join(", ")),
        last => last.unwrap_or_default(),
    }
}

/// Sorted numbers after a noun, as in `rank 2` or `ranks 0, 1 and 4-7`.
pub fn numbered(noun: &str, numbers: &[i64]) -> String {
    let mut parts = Vec::new();
    let mut runs = numbers.chunk_by(|a, b| a.checked_add(1) == Some(*b));
    for run in runs.by_ref().take(MAX_RANGES) {
        match run {
            [first, _, .., last] => parts.push(format!("{first}-{last}")),
            few => parts.extend(few.iter().map(i64::to_string)),
        }
    }
    let more: usize = runs.map(<[i64]>::len).sum();
    parts.extend((more > 0).then(|| format!("{more} more")));
    format!("{noun}{} {}", if numbers.len() == 1 { "" } else { "s" }, listed(parts))
}

/// When a fault holds. `ranges` spells its `steps`, and `goes_on` is whether the last of them is the job's last.
pub(crate) fn when(pattern: Pattern, first: i64, steps: &[i64], ranges: &str, goes_on: bool) -> String {
    match pattern {
        Pattern::Intermittent if steps.len() > 1 => format!("in each of {ranges}"),
        Pattern::Intermittent => format!("in {ranges}"),
        Pattern::Drift if goes_on => format!("from step {first} on"),
        Pattern::Drift => format!("in steps {first} to {}", steps.last().unwrap_or(&first)),
        _ if !goes_on => format!("in each of steps {first} to {}", steps.last().unwrap_or(&first)),
        Pattern::Persistent => "in every step".into(),
        Pattern::Onset => format!("in every step from step {first} on"),
    }
}

/// A kernel's name without its return type, template arguments and parameters.
pub(crate) fn short_name(name: &str) -> String {
    let name = lagline_jobs::demangled(name).replace("(anonymous namespace)::", "").replace('`', "'");
    let is_signature = name.starts_with("void ") || (name.ends_with(')') && !name.contains(".py"));
    let name = name.trim_start_matches("void ");
    let stem = name.find(['<', '(']).filter(|&end| is_signature && end > 0).map_or(name, |end| name[..end].trim_end());
    match stem.char_indices().nth(MAX_NAME_CHARS) {
        Some((end, _)) => format!("`{}...`", &stem[..end]),
        None => format!("`{stem}`"),
    }
}

impl Job<'_> {
    pub(crate) fn rank_numbers(&self, ranks: &[usize]) -> Vec<i64> {
        ranks.iter().filter_map(|&rank| self.ranks[rank].number).collect()
    }

    pub(crate) fn step_numbers(&self, steps: &[usize]) -> Vec<i64> {
        steps.iter().map(|&step| self.steps[step]).collect()
    }

    pub(crate) fn hosts_of(&self, ranks: &[usize]) -> Vec<String> {
        let hosts = ranks.iter().filter_map(|&rank| self.ranks[rank].host).unique();
        hosts.map(|host| self.names.text(host).to_string()).collect()
    }

    pub(crate) fn devices_of(&self, ranks: &[usize]) -> Vec<i64> {
        ranks.iter().map(|&rank| self.ranks[rank].device).collect::<Option<_>>().unwrap_or_default()
    }

    pub(crate) fn short_name(&self, name: Name) -> String {
        short_name(self.names.text(name))
    }

    /// As in `rank 2 (node1, GPU 2)`.
    pub(crate) fn ranks_with_places(&self, ranks: &[usize]) -> String {
        let (numbers, mut places, devices) = (self.rank_numbers(ranks), self.hosts_of(ranks), self.devices_of(ranks));
        if numbers.is_empty() {
            return "the recorded process".into();
        }
        if places.len() > 4 {
            places = vec![counted(places.len(), "host")];
        } else if !devices.is_empty() && (places.len() == 1 || ranks.len() == 1) {
            places.push(numbered("GPU", &devices.into_iter().sorted_unstable().dedup().collect_vec()));
        }
        let ranks = numbered("rank", &numbers);
        if places.is_empty() { ranks } else { format!("{ranks} ({})", places.join(", ")) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_of_numbers_become_ranges() {
        assert_eq!(numbered("rank", &[2]), "rank 2");
        assert_eq!(numbered("rank", &[0, 1, 3]), "ranks 0, 1 and 3");
        assert_eq!(numbered("step", &[1, 4, 5, 6, 7]), "steps 1 and 4-7");
        assert!(numbered("rank", &(0..100).step_by(2).collect::<Vec<_>>()).ends_with("14 and 42 more"));
    }

    #[test]
    fn durations_keep_three_digits() {
        assert_eq!(
            [1.0564e9, 999.7e6, 41.83e6, 250e3, 12.0].map(duration),
            ["1.06 s", "1.00 s", "41.8 ms", "250 µs", "12 ns"]
        );
    }

    #[test]
    fn signatures_lose_their_arguments_and_python_frames_keep_their_lines() {
        assert_eq!(
            short_name("void at::native::(anonymous namespace)::cat<float, 4>(float*, int)"),
            "`at::native::cat`"
        );
        assert_eq!(short_name("train.py(31): load"), "`train.py(31): load`");
    }
}
