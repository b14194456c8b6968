//! What the name of a wide table's column says about the time in it.

use lagline_core::events::Clock;

use super::spelling::{is_digits, is_in, snake_case, take_rank, unit};

/// A longer name is prose.
const MAX_NAME_BYTES: usize = 256;

const TIME: &str = "time times timing duration dur latency elapsed runtime walltime dt took";
const STEP: &str = "step iter iteration it batch steptime itertime";
const PHASES: &str = "forward fwd backward bwd optimizer compute comm allreduce wait";
/// What can stand beside a word of `STEP` or `TIME` without making it a part of the step.
const WHOLE: &str = "total per train training perf metrics e2e overall full clock avg mean in t";
const STATISTIC: &str = "mean avg average median med min max total sum";
/// Rates, moments, settings and spreads.
const NO_DURATION: &str = "throughput bandwidth bw busbw algbw rate speed timestamp ts unix unixtime start started \
    begin end ended stop finish finished at since now date offset eta remaining uptime cumulative cum timeout deadline \
    budget limit threshold ttl std stddev stdev sd sem var variance err error iqr mad ci";
/// Before `_s` these make a rate, as in `tokens_s`.
const COUNTED: &str = "tokens token toks tok samples sample images imgs img examples items seqs words frames rows \
    requests req queries steps iters it batches ops flop flops gflop gflops tflop tflops bytes b kb mb gb tb kib mib \
    gib gbit mbit m km";
const ON_HOST: &str = "host cpu wall walltime launch enqueue python";
const ON_DEVICE: &str = "device dev gpu cuda hip tpu xpu npu kernel kernels event events cupti";

/// A column of durations.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Measure {
    /// The column's name without its unit.
    pub(super) name: String,
    /// The power of ten that makes nanoseconds of its values.
    pub(super) power: u32,
    pub(super) clock: Clock,
    /// Where each rank has a column of its own.
    pub(super) rank: Option<i64>,
    pub(super) extent: Extent,
}

/// What a column times, the likeliest to be a whole step first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Extent {
    /// As in `step_time_ms`.
    Step,
    /// As in `time_ms`: whatever its row stands for.
    Row,
    /// As in `forward_ms`.
    Part,
}

impl Measure {
    pub(super) fn named(column: &str) -> Option<Self> {
        if column.len() > MAX_NAME_BYTES || column.contains([':', '=', '"']) {
            return None;
        }
        let spelled = snake_case(column).replace("end_to_end", "e2e");
        let mut words: Vec<&str> = spelled.split('_').collect();
        let (at, power) = words.iter().enumerate().rev().find_map(|(at, word)| Some((at, unit(word)?)))?;
        if !is_unit_of_duration(column, &words, at, power) {
            return None;
        }
        words.remove(at);
        words.retain(|word| *word != "/");
        let rank = take_rank(&mut words);
        let name = match words[..] {
            [] => "time".into(),
            ["per", ref rest @ ..] | [ref rest @ .., "in"] | ref rest => rest.join("_"),
        };
        let has = |list| words.iter().any(|word| is_in(list, word));
        let clock = if has(ON_DEVICE) && !has(ON_HOST) { Clock::Device } else { Clock::Host };
        Some(Self { name, power, clock, rank, extent: extent(&words) })
    }

    /// The same of a column that [lacks its unit](lacks_unit), in the one with this power.
    pub(super) fn in_unit(column: &str, power: u32) -> Option<Self> {
        let measure = lacks_unit(column).then(|| Self::named(&format!("{column} (ms)")))??;
        Some(Self { power, ..measure })
    }

    /// Whether the name alone shows that this is a time. `sales_us` and `size_s` need more to go on.
    pub(super) fn is_plainly_time(&self) -> bool {
        let is_telling = |word| [TIME, STEP, PHASES, ON_HOST, ON_DEVICE].iter().any(|list| is_in(list, word));
        matches!(self.power, 0 | 6) || self.name.split('_').any(is_telling)
    }
}

/// Whether a column is named like a duration, but for the unit.
pub(super) fn lacks_unit(column: &str) -> bool {
    let spelled = snake_case(column);
    let mut words = spelled.split('_');
    words.clone().any(|word| is_in(TIME, word))
        && !words.any(|word| unit(word).is_some() || is_in(NO_DURATION, word) || word == "wall")
        && !column.contains([':', '=', '"'])
}

fn is_unit_of_duration(column: &str, words: &[&str], at: usize, power: u32) -> bool {
    let (before, after) = (&words[..at], &words[at + 1..]);
    let is_statistic = |word: &&str| is_in(STATISTIC, word) || word.strip_prefix('p').is_some_and(is_digits);
    let is_placed = matches!(after, ["per" | "/", _, ..]) || after.iter().all(is_statistic);
    let is_something_else = match before {
        // `ns` is a namespace as often, and `s` anything.
        [] => after.is_empty() && power != 6 && words[at].len() < 3,
        // The unit can follow a slash, as in `time / s`.
        [.., quantity, "/"] => !is_in(TIME, quantity),
        [.., "per"] => true,
        // The key of a timing dump, which names its own step.
        [.., "step", number] if is_digits(number) => true,
        // A piece of a log's line, such as `took 12 ms`.
        [.., number] if is_digits(number) => column.contains(' ') && !column.trim_end().ends_with([')', ']']),
        [.., last] => power == 9 && is_in(COUNTED, last),
    };
    is_placed && !is_something_else && !words.iter().any(|word| is_in(NO_DURATION, word))
}

fn extent(words: &[&str]) -> Extent {
    let all_in = |lists: &[&str]| words.iter().all(|word| lists.iter().any(|list| is_in(list, word)));
    if all_in(&[TIME, WHOLE, "wall"]) {
        Extent::Row
    } else if all_in(&[TIME, WHOLE, STEP, "wall host cpu device gpu cuda"]) && words.iter().any(|w| is_in(STEP, w)) {
        Extent::Step
    } else {
        Extent::Part
    }
}
