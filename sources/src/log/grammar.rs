//! What the lines of one trainer's log mean.

use std::sync::OnceLock;

use lagline_core::{Error, Result, printable};
use regex::Regex;

use super::matcher::{expand, try_compile};
use super::search::Pattern;
use super::values::{DURATION_GROUPS, OTHER_TIME_GROUPS, time_unit};

/// The lines that one trainer prints, each with a regular expression.
///
/// The log reader does the rest: timestamps, launchers' prefixes, repeated lines, restarts and following.
///
/// ```
/// use lagline_sources::RegisterFormats;
/// use lagline_sources::grammar::{LineKind, LogGrammar};
///
/// let grammar = LogGrammar::new("Acme")
///     .line(LineKind::STEP, &["update"], r"update (?<step>{int}) done in (?<duration_ms>{num}) ms")
///     .line(LineKind::Checkpoint, &["wrote"], r"wrote weights in (?<duration_s>{num}) s");
/// lagline_core::Registry::new().add_grammar(grammar)?;
/// # Ok::<(), lagline_core::Error>(())
/// ```
#[derive(Debug)]
pub struct LogGrammar {
    pub(crate) name: String,
    pub(super) step_name: String,
    pub(super) rules: Vec<Rule>,
}

impl LogGrammar {
    /// A grammar with no lines yet.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), step_name: "step".into(), rules: Vec::new() }
    }

    /// Names the events of its steps of [`Grade::Full`]. By default they are called `step`.
    #[must_use]
    pub fn step_name(mut self, name: impl Into<String>) -> Self {
        self.step_name = name.into();
        self
    }

    /// Adds a kind of line. The first one that matches a line of a log decides what that means.
    ///
    /// For speed, `pattern` is tried only on lines that contain one of the `keywords`, if there are any. It has the
    /// named groups that `kind` lists. In it, `{int}`, `{num}` and `{name}` stand for a whole number, any number and
    /// a timer's name. A pattern with the anchor `^` sees the line without launchers' prefixes.
    #[must_use]
    pub fn line(mut self, kind: LineKind, keywords: &[&str], pattern: &str) -> Self {
        let keywords = keywords.iter().map(|keyword| keyword.to_string()).collect();
        let is_anchored = pattern.replace("[^", "").replace(r"\^", "").contains('^');
        self.rules.push(Rule { kind, keywords, is_anchored, pattern: pattern.into(), compiled: OnceLock::new() });
        self
    }

    /// Refuses a pattern that does not compile, or whose groups do not fit its kind of line.
    pub(crate) fn check(&self) -> Result<()> {
        self.rules.iter().try_for_each(|Rule { kind, pattern, .. }| {
            kind.compile(&expand(pattern), None).map(drop).map_err(|cause| {
                Error::config(format!("log grammar `{}`: pattern `{}` {cause}", self.name, printable(pattern)))
            })
        })
    }
}

#[derive(Debug)]
pub(super) struct Rule {
    pub(super) kind: LineKind,
    pub(super) keywords: Vec<String>,
    pub(super) is_anchored: bool,
    pub(super) pattern: String,
    /// Compiled when a line first needs it.
    compiled: OnceLock<Pattern>,
}

impl Rule {
    pub(super) fn pattern(&self) -> &Pattern {
        self.compiled.get_or_init(|| Pattern::new(&self.pattern))
    }
}

/// What a line says, and the groups that its pattern has. Optional groups are in brackets.
///
/// A duration is a group `duration_ns`, `duration_us`, `duration_ms` or `duration_s`, or else `duration` with `unit`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LineKind {
    /// A step of the whole job has ended: a duration unless timestamps measure it, (`step`, `epoch`, `time`).
    /// `rounded_step` is for a number such as `1e+3`, which a progress bar on the line makes exact.
    ///
    /// | other groups | hold |
    /// |---|---|
    /// | `per_second`, `hours`, `elapsed` | in place of a duration: steps a second, hours, or text like `1h 2m 3s` |
    /// | `tokens_per_second` | the same; the time is that of 1,000 tokens, with a warning |
    /// | `factor` | `K` or `M` after the duration's number |
    /// | `epoch_length` | the steps in an epoch, where `step` starts again with each |
    /// | `epochs` | in place of `step`: the epochs so far, with a fraction. See [`EpochSize`](Self::EpochSize) |
    /// | `loader_s` | the part of one step's time in which it waited for data |
    /// | `mean_s`, `loader_mean_s` | the means of the two times since the epoch began |
    /// | `timer_mark` | the text before each `name:seconds` on the line. Without a duration, the step is their sum |
    Step(StepTime, Grade),
    /// Any event, such as one rank's step or phase, with the groups of
    /// [`Files::pattern`](crate::Files#structfield.pattern).
    Event,
    /// The number of the step that the next lines belong to: (`step` or `steps_before`, `epoch`, `epoch_length`).
    StepCounter,
    /// How long the step of the last [`StepCounter`](Self::StepCounter) waited for data: a duration.
    Loader,
    /// The allocator has emptied its cache since the last step: (`count`).
    CacheFlush,
    /// The steps in an epoch, as one line's `examples` over another's `batch_size`.
    EpochSize,
    /// Timers before their step's line, as `| name: ms | name: ms`: `timers`, (`rank`).
    Breakdown,
    /// The same after their step's line: `timers`.
    TimerLine,
    /// The head of a block of timers, after their step's line.
    TimerBlock,
    /// In such a block, the timer whose ranks follow: `name`.
    TimerName,
    /// In such a block, one time: a duration, (`name`, `rank`, `min` in ms).
    TimerRow,
    /// A row of a block whose head is in another file. It is counted as dropped.
    StrayTimer,
    /// An evaluation between two steps: (a duration, the `step` before it, `ends_now`, which matches if the line's
    /// timestamp is its end).
    Evaluation,
    /// A checkpoint between two steps, with the groups of [`Evaluation`](Self::Evaluation).
    Checkpoint,
    /// A run is starting up: (`world_size`, `stages`).
    Start,
    /// `world_size`: one number, or the sides of a mesh with commas between them.
    WorldSize,
    /// The job's pipeline: (`stages`, `all_ranks`, `is_reordered`, which matches if stages are not blocks of ranks).
    Layout,
    /// A process of the job: `host`, (`rank` among `ranks`; `starts` or `joins`, which match as it starts or
    /// joins a communicator).
    Process,
    /// The job's machines as Slurm lists them: `hosts`.
    Nodes,
    /// The job's machines with their devices, as `'a': [0, 1], 'b': [0, 1]`: `hosts`.
    WorldInfo,
    /// The timestamp above the values of a key-value dump: `time`.
    DumpHeader,
    /// A time or a size in a key-value dump: `name`, `value`, `unit`, (`rank`, `step`).
    DumpValue,
}

/// What the time on a step's line is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StepTime {
    /// That of this one step.
    Single,
    /// The mean of the steps since the line before.
    Mean,
    /// The sum of the steps since the line before. The first line needs none.
    Interval,
    /// The mean of the last so many steps. Where lines are further apart, their timestamps correct it.
    Window(u8),
    /// The same, of a window that begins empty in each epoch.
    EpochWindow(u8),
    /// A running total. With `per_second`, that is the rate of all steps so far.
    Total,
    /// Absent or smoothed, so the lines' timestamps measure the step.
    Timestamps,
}

/// How well a line measures its step, worst first. A log's steps come from its best lines alone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Grade {
    /// The clock of a progress bar.
    #[default]
    Bar,
    /// A line that lacks the step's number or its time, which are then estimated.
    Uncounted,
    /// The timestamps of a step counter.
    Counted,
    /// A line in no known trainer's wording.
    Loose,
    /// Forward, backward and optimizer, without the time between them.
    Engine,
    /// The time that a library within the trainer measures for a batch.
    Batch,
    /// The trainer's own line, without the step's number.
    Unnumbered,
    /// The trainer's own line.
    Full,
}

const STEP_GROUPS: &str = "duration unit step rounded_step epoch time per_second hours elapsed tokens_per_second factor \
    epoch_length epochs loader_s mean_s loader_mean_s timer_mark";

impl LineKind {
    /// The usual step line: the trainer's own, with the time of that one step.
    pub const STEP: Self = Self::Step(StepTime::Single, Grade::Full);

    /// The groups that it needs, and the others that it reads. `duration` stands for any group of a duration.
    fn groups(self) -> (&'static str, &'static str) {
        match self {
            Self::Step(StepTime::Timestamps, _) => ("", STEP_GROUPS),
            Self::Step(..) => ("duration", STEP_GROUPS),
            Self::Event => {
                ("", "duration step unit time rank name kind host device stage microbatch bytes epoch world_size")
            }
            Self::StepCounter => ("", "step steps_before epoch epoch_length"),
            Self::Loader => ("duration", "unit"),
            Self::CacheFlush => ("", "count"),
            Self::EpochSize => ("", "examples batch_size"),
            Self::Breakdown => ("timers", "rank"),
            Self::TimerLine => ("timers", ""),
            Self::TimerBlock | Self::StrayTimer => ("", ""),
            Self::TimerName => ("name", ""),
            Self::TimerRow => ("duration", "unit name rank min"),
            Self::Evaluation | Self::Checkpoint => ("", "duration unit step ends_now"),
            Self::Start => ("", "world_size stages"),
            Self::WorldSize => ("world_size", ""),
            Self::Layout => ("", "stages all_ranks is_reordered"),
            Self::Process => ("host", "rank ranks starts joins"),
            Self::Nodes | Self::WorldInfo => ("hosts", ""),
            Self::DumpHeader => ("time", ""),
            Self::DumpValue => ("name value unit", "rank step"),
        }
    }

    /// Compiles a pattern for such a line, or says what is wrong with it. `unit` is that of a group `duration`.
    pub(super) fn compile(self, pattern: &str, unit: Option<f64>) -> Result<Regex, String> {
        let (regex, (needed, optional)) = (try_compile(pattern)?, self.groups());
        let spellings = |group: &'static str| match group {
            "duration" => DURATION_GROUPS.map(|(group, _)| group).to_vec(),
            _ => vec![group],
        };
        let optional = optional.split_whitespace().filter(|group| *group != needed);
        let known = Vec::from_iter(needed.split_whitespace().chain(optional).flat_map(spellings));
        if let Some(unknown) = regex.capture_names().flatten().find(|name| !known.contains(name)) {
            return Err(format!("has the unknown group `{unknown}`; the groups are {}", known.join(", ")));
        }
        let has = |group: &str| regex.capture_names().flatten().any(|name| name == group);
        let has_other_time = OTHER_TIME_GROUPS.into_iter().chain(["timer_mark"]).any(has);
        let mut needed = needed.split_whitespace().filter(|_| !has_other_time);
        if let Some(missing) = needed.find(|group| !spellings(group).into_iter().any(has)) {
            return Err(format!("needs a group `{missing}`"));
        }
        let durations: Vec<_> = DURATION_GROUPS.iter().filter(|(group, _)| has(group)).collect();
        match durations[..] {
            [] if self == Self::Event && !(has("step") && has("time")) => {
                Err(r"needs a group such as (?<duration>[\d.]+), or the groups `step` and `time`".into())
            }
            [(_, None)] if unit.is_none() && !has("unit") => {
                Err("states no unit: give `unit` (--unit ms), or a group `unit`, or name the group `duration_ms`"
                    .into())
            }
            [(group, Some(own))] if unit.is_some() && unit != time_unit(own) => {
                Err(format!("has the group `{group}`, but `unit` states another unit"))
            }
            _ => Ok(regex),
        }
    }
}
