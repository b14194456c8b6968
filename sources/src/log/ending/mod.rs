//! Reads how a job ended: errors, exits, timeouts and stops become `status` events. `docs/endings.md` gives the rules.
//!
//! Messages are held in episodes. An episode is over when training goes on, so that only a few need to be kept.

mod episode;
mod messages;
mod recognize;
mod tail;
mod tracebacks;

use std::collections::VecDeque;
use std::path::Path;
use std::sync::LazyLock;

use lagline_core::Result;
use lagline_core::events::secrets::redact;
use lagline_core::events::status::{Condition, Outcome, Status};
use lagline_core::events::{Event, Kind};

use self::episode::Episode;
use self::messages::{MESSAGES, Weight};
use self::recognize::Found;
use self::tail::Tail;
use self::tracebacks::{Handling, Tracebacks};
use super::keywords::Keywords;
use super::prefix::Prefix;
use super::reader::Put;
use super::values;

/// Two lists: the keywords of the messages that need no traceback, and those of tracebacks.
static KEYWORDS: LazyLock<Keywords> = LazyLock::new(|| {
    let messages = MESSAGES.iter().filter(|it| it.weight != Weight::Raised).flat_map(|it| it.keywords);
    Keywords::new([Vec::from_iter(messages.chain(&["Error: "])), Vec::from_iter(tracebacks::KEYWORDS)])
});

const MAX_QUOTE_CHARS: usize = 300;
/// How much of a line is searched for secrets. Far more than is quoted, so that no secret is cut in two.
const MAX_REDACTED_BYTES: usize = 4096;
/// How many episodes that a run survived are kept, to be mentioned.
const MAX_SURVIVED: usize = 4;
/// So many steps can be reported after the message that ended their run, as by a rank that is ahead.
const MAX_LATE_STEPS: u64 = 2;

/// The last step among some events, after that of the run before if they are of two.
#[derive(Default)]
pub(super) struct Latest([Option<LastStep>; 2]);

#[derive(Clone, Copy)]
struct LastStep {
    run: usize,
    step: Option<i64>,
    world_size: Option<i64>,
}

impl Latest {
    pub(super) fn add(&mut self, run: usize, event: &Event<'_>) {
        if event.kind == Kind::Step {
            let before = self.0[1].replace(LastStep { run, step: event.step, world_size: event.world_size });
            self.0[0] = before.filter(|before| before.run != run).or(self.0[0]);
        }
    }
}

/// Reads one log's messages.
#[derive(Default)]
pub(super) struct Endings {
    file: Option<String>,
    tail: Tail,
    tracebacks: Tracebacks,
    current: Episode,
    survived: VecDeque<Episode>,
    /// A `finished` and a `filtered` status, which hold whatever follows, each with the count of steps before it.
    lasting: Vec<(Status, u64)>,
    run: usize,
    /// How many of the run's lines have given steps, and the last step.
    steps: u64,
    last_step: Option<i64>,
    /// The latest line that gave a step, with its number.
    step_line: (u64, String),
    /// The last line with an error that has been dealt with, and the last of a traceback that lacks its exception so far.
    dismissed: u64,
    cut_traceback: Option<u64>,
    /// The last line that has been reported on. Only a followed file has more lines after that.
    reported: Option<u64>,
    /// The count of steps and the line at which it has been reported as finished.
    finished_at: Option<(u64, u64)>,
    world_size: Option<i64>,
    tasks: Option<i64>,
    /// Whether a message has shown the file to be a job's log, and whether one has only suggested it.
    pub(super) is_log: bool,
    may_be_log: bool,
}

impl Endings {
    pub(super) fn new(path: &Path) -> Self {
        let name = path.file_name().map(|name| name.to_string_lossy().into_owned());
        Self { file: name.filter(|name| name != "-"), ..Self::default() }
    }

    /// Takes each line.
    pub(super) fn read(&mut self, number: u64, line: &str, prefix: &Prefix<'_>) {
        self.tasks = self.tasks.max(prefix.task.map(|task| task + 1));
        self.world_size = self.world_size.or(prefix.world_size);
        let mut has_keyword = [false; 2];
        KEYWORDS.find(prefix.text).for_each(|list| has_keyword[list] = true);
        if has_keyword != [false; 2] || !self.tracebacks.is_idle() || !self.current.is_empty() {
            self.examine(number, line, prefix, has_keyword);
        }
        self.tail.push(number, prefix.text);
    }

    fn examine(&mut self, number: u64, line: &str, prefix: &Prefix<'_>, [of_message, of_traceback]: [bool; 2]) {
        let text = prefix.text;
        let place = self.tracebacks.read(prefix, line, self.tail.last(), of_traceback);
        if place.is_open && place.exception.is_none() && place.handling == Some(Handling::Uncaught) {
            self.cut_traceback = Some(number);
        } else if place.exception.is_some() {
            (self.cut_traceback, self.dismissed) = (None, number);
        }
        let may_tell = (of_message || place.exception.is_some()) && !recognize::is_code(text);
        let exception = may_tell.then(|| place.exception.or_else(|| recognize::exception(text))).flatten();
        let known = may_tell.then(|| recognize::message(text, exception.is_some())).flatten();
        let raised = || {
            let (_, quote) = place.exception.filter(|_| may_tell && place.is_open)?;
            Some(Found { status: Status::new(Condition::Exception), quote, tasks: Vec::new() })
        };
        let Some(Found { mut status, quote, tasks }) = known.map(|(_, found)| found).or_else(raised) else {
            return self.pass_over(text, place.is_open);
        };
        if status.condition == Condition::Running {
            // Another launch, after one that failed before it had trained.
            return self.current.is_early().then(|| self.close_episode()).unwrap_or_default();
        }
        if recognize::may_be_harmless(&status) {
            let is_harmless = match place.handling {
                Some(Handling::Uncaught) => {
                    status.outcome = Outcome::Final;
                    false
                }
                Some(Handling::Harmless) => status.condition != Condition::Storage,
                // The library's own reports of the network's faults are all marked as warnings.
                _ => !place.is_open && !text.contains("NET/") && recognize::is_harmless(text),
            };
            if is_harmless {
                self.dismissed = number;
                return;
            }
        }
        status.class = exception.map(|(class, _)| class.into());
        (status.line, status.file) = (Some(number as i64), self.file.clone());
        status.time_ns = values::timestamp(&line[..line.floor_char_boundary(MAX_REDACTED_BYTES)]);
        identify(&mut status, prefix, &place.subject, !tasks.is_empty());
        let quote = exception.map(|(_, from_class)| from_class).filter(|_| quote.len() == text.len()).unwrap_or(quote);
        let is_sure = status.outcome == Outcome::Final;
        if matches!(status.condition, Condition::Finished | Condition::Filtered) {
            self.may_be_log |= is_sure && status.condition == Condition::Finished;
            if self
                .lasting
                .iter()
                .all(|(known, _)| known.condition != status.condition || known.outcome < status.outcome)
            {
                self.lasting.retain(|(known, _)| known.condition != status.condition);
                status.quote = Some(quoted(quote));
                self.lasting.push((status, self.steps));
            }
            return;
        }
        (self.is_log, self.may_be_log) = (self.is_log || is_sure || place.is_open, true);
        self.open_episode(&status, number);
        if place.is_chained {
            self.current.chain(&status);
        }
        for task in tasks.iter().copied().map(Some).chain(tasks.is_empty().then_some(status.task)) {
            let mut status = status.clone();
            status.task = task;
            self.current.add(status, || quoted(quote));
        }
    }

    /// Takes a line that has no message.
    fn pass_over(&mut self, text: &str, is_in_traceback: bool) {
        if self.current.is_empty() {
            return;
        }
        if !is_in_traceback && !text.starts_with("wandb: ") {
            self.current.add_other_line();
        }
        if self.current.is_survived_at(recognize::progress(text)) {
            self.close_episode();
        }
    }

    fn open_episode(&mut self, status: &Status, number: u64) {
        if !self.current.is_empty() {
            return;
        }
        // Buffered output can follow an uncaught exception, and look as if the job had gone on.
        let follows = matches!(status.condition, Condition::Exit | Condition::Timeout | Condition::PeerLost);
        let resumed = self.survived.pop_back_if(|episode| follows && episode.may_explain(number));
        self.current = resumed.unwrap_or_else(|| Episode::new(self.tail.progress(), self.steps));
        self.current.steps_before = self.steps;
    }

    fn close_episode(&mut self) {
        self.tracebacks.forget_closed();
        if self.survived.len() == MAX_SURVIVED {
            self.survived.remove(1);
        }
        self.survived.push_back(std::mem::take(&mut self.current));
    }

    /// Takes the steps that the last line has given.
    pub(super) fn observe(&mut self, latest: Latest, put: &mut Put<'_>) -> Result<()> {
        for LastStep { run, step, world_size } in latest.0.into_iter().flatten() {
            if run > self.run {
                self.end_run(put)?;
                (self.run, self.steps, self.last_step, self.reported, self.finished_at) = (run, 0, None, None, None);
            }
            if run == self.run && (step > self.last_step || step.is_none()) {
                (self.steps, self.last_step, self.world_size) = (self.steps + 1, step, world_size.or(self.world_size));
                self.step_line.0 = self.tail.number();
                self.tail.last().clone_into(&mut self.step_line.1);
            }
        }
        Ok(())
    }

    fn end_run(&mut self, put: &mut Put<'_>) -> Result<()> {
        // The next run's first lines have made its last messages seem survived.
        if self.current.is_empty() {
            let ends_run = |episode: &mut Episode| self.steps <= episode.steps_before + MAX_LATE_STEPS;
            self.current = self.survived.pop_back_if(ends_run).unwrap_or_default();
        }
        if !self.current.is_empty() && self.current.is_restart() {
            self.close_episode();
        }
        self.report(put)?;
        (self.current, self.tracebacks, self.world_size) = Default::default();
        self.dismissed = self.tail.number();
        Ok(())
    }

    /// Emits what it holds, at the end of the file or when that has gone quiet.
    pub(super) fn finish(&mut self, world_size: Option<i64>, put: &mut Put<'_>) -> Result<()> {
        self.world_size = self.world_size.or(world_size);
        if self.current.is_handled() {
            self.close_episode();
        }
        if let Some(line) =
            self.cut_traceback.take().filter(|line| *line == self.tail.number() && self.current.is_empty())
        {
            self.current.add(self.status(Condition::Unknown, Outcome::Last, line), || quoted(self.tail.last()));
        }
        let since = self.reported.unwrap_or(0).max(self.current.last_line()).max(self.dismissed);
        if let Some((number, text, outcome)) = self.tail.unknown_error(since).filter(|_| !self.current.is_final())
            && (self.steps > 0 || outcome == Outcome::Last)
        {
            self.current.add(self.status(Condition::Unknown, outcome, number), || quoted(text));
        }
        self.report(put)
    }

    /// Whether the lines so far are a job's log. Less will do for a file that the user has named.
    pub(super) fn shows_log(&self, is_named: bool) -> bool {
        let ends_in_error =
            || self.tail.unknown_error(self.dismissed).is_some_and(|(.., outcome)| outcome == Outcome::Last);
        self.is_log || (is_named && (self.may_be_log || ends_in_error()))
    }

    /// A status of the job as a whole.
    fn status(&self, condition: Condition, outcome: Outcome, line: u64) -> Status {
        let mut status = Status::new(condition);
        (status.outcome, status.line, status.file) = (outcome, Some(line as i64), self.file.clone());
        status
    }

    /// A status if the last step is the last of a total that a line states.
    fn last_of_total(&self) -> Option<Status> {
        let (line, total) = (self.step_line.0, self.last_step?);
        let mut lines = self.tail.lines().chain([&self.step_line]);
        let (line, _) = lines.find(|(_, text)| Some(line) > self.reported && recognize::total(text) == Some(total))?;
        let mut status = self.status(Condition::Finished, Outcome::Final, self.step_line.0.min(*line));
        status.quote = Some(format!("step {total} of {total}"));
        Some(status)
    }

    fn report(&mut self, put: &mut Put<'_>) -> Result<()> {
        let (line, steps) = (self.tail.number(), self.steps);
        let has_gone_on = |before: u64| steps > before + MAX_LATE_STEPS;
        self.lasting.retain(|(status, before)| status.condition != Condition::Finished || !has_gone_on(*before));
        let mut statuses = Vec::from_iter(self.lasting.drain(..).map(|(status, _)| status));
        statuses.extend(self.last_of_total());
        if let Some((_, line)) = self.finished_at.take_if(|(before, _)| has_gone_on(*before)) {
            statuses.push(self.status(Condition::Running, Outcome::Open, line + 1));
        }
        if statuses.iter().any(|status| status.condition == Condition::Finished) {
            self.finished_at = Some((steps, line));
        }
        statuses.extend(self.current.take_new(line));
        // Errors that were survived, and nothing else, do not make a job.
        let is_telling = |status: &Status| status.condition != Condition::Filtered;
        if self.steps == 0 && !statuses.iter().any(is_telling) {
            return Ok(());
        }
        for mut episode in std::mem::take(&mut self.survived) {
            if episode.is_reported() {
                statuses.push(self.status(Condition::Running, Outcome::Open, episode.last_line() + 1));
            }
            statuses.extend(episode.take_new(line).into_iter().map(|mut status| {
                status.outcome = Outcome::Survived;
                status
            }));
        }
        self.reported = Some(line);
        statuses.sort_by_key(|status| status.line);
        statuses.iter_mut().try_for_each(|status| {
            (status.world_size, status.tasks) = (self.world_size, self.tasks);
            status.with_event(|event| put(self.run, event))
        })
    }
}

/// Says whose status it is: the process that a launcher reports on, or else the line's writer.
fn identify(status: &mut Status, prefix: &Prefix<'_>, subject: &Status, lists_tasks: bool) {
    status.host = status.host.take().or_else(|| subject.host.clone()).or_else(|| prefix.host.map(Into::into));
    // The scheduler's messages come under the label of whichever task is the first on a machine.
    let is_of_scheduler = prefix.text.contains("slurmstepd") || prefix.text.contains("] error: ");
    if !lists_tasks && !is_of_scheduler {
        status.task = status.task.or(prefix.task);
        status.rank = status.rank.or(subject.rank).or(prefix.rank);
        status.local_rank = status.local_rank.or(subject.local_rank).or(prefix.local_rank);
        status.pid = status.pid.or(prefix.pid);
    }
}

/// A message as it may be stored and shown.
fn quoted(text: &str) -> String {
    // A message can follow a progress bar in its line.
    let bar_end = text.find("%|").and_then(|bar| Some(bar + text[bar..].find(']')? + 1));
    let text = bar_end.map(|end| &text[end..]).filter(|rest| rest.len() > 3).unwrap_or(text).trim();
    let clean = redact(&text[..text.floor_char_boundary(MAX_REDACTED_BYTES)]);
    match clean.char_indices().nth(MAX_QUOTE_CHARS) {
        Some((end, _)) => redact(&format!("{}...", &clean[..end])),
        None => redact(&clean),
    }
}
