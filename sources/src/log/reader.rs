//! Reads a log line by line, and hands each to the part that knows its meaning.

use std::path::Path;
use std::sync::Arc;

use lagline_core::events::{Clock, Event, Kind};
use lagline_core::{Context, Error, NoticeKind, Result};
use regex::Regex;

use super::dump::Dump;
use super::grammar::{Grade, Meaning};
use super::hosts::Hosts;
use super::layout::Layout;
use super::matcher::{self, Found};
use super::notes::Notes;
use super::pattern::Patterns;
use super::runs::Runs;
use super::steps::Steps;
use super::text::{Line, MAX_LINE_BYTES, begins_like, with_plain_spaces, without_colours};
use super::timers::{NO_STEP, Timers};
use super::values::{self, Fault};
use crate::lines::{LineReader, Put};

const MAX_MATCHES: usize = 256;
pub(super) const CUT_OFF: Fault = "the last line, which is cut off";

/// Why a line gave nothing.
pub(super) enum Stop {
    /// It is dropped.
    Line(Fault),
    /// The reading ends.
    File(Error),
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Self {
        Self::Line(fault)
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::File(error)
    }
}

/// What later lines can show about earlier ones. A whole file is read again with it; a growing one learns as it goes.
#[derive(Clone, Copy, Default)]
pub(super) struct Learned {
    /// That of the best lines for steps.
    pub(super) grade: Grade,
    /// The length of the progress bar that has run longest, and its seconds.
    pub(super) bar: Option<(i64, i64)>,
    pub(super) decimal_mark: Option<char>,
    /// Whether the times in loose lines are running totals.
    pub(super) has_totals: bool,
}

pub(super) struct LogReader {
    pub(super) patterns: Arc<Patterns>,
    pub(super) notes: Notes,
    pub(super) learned: Learned,
    /// Whether it has learned something that would have changed earlier events.
    pub(super) is_stale: bool,
    /// How sure it is that the file is a log.
    pub(super) evidence: usize,
    /// Whether any line has been in a known grammar.
    pub(super) has_matched: bool,
    /// Whether the current line may lack its end.
    pub(super) is_open: bool,
    /// How many decimals the last number had.
    pub(super) decimals: usize,
    pub(super) world_size: Option<i64>,
    /// The size stated since the last step, which is that of the next step's run.
    pub(super) stated_world_size: Option<i64>,
    /// The latest step's line, by which one that is cut off is known.
    step_text: String,
    pub(super) layout: Layout,
    pub(super) runs: Runs,
    pub(super) steps: Steps,
    pub(super) timers: Timers,
    pub(super) hosts: Hosts,
    pub(super) dump: Dump,
}

impl LogReader {
    /// With no `context`, it reports nothing.
    pub(super) fn new(path: &Path, patterns: Arc<Patterns>, learned: Learned, context: Option<&Context>) -> Self {
        Self {
            patterns,
            notes: Notes::new(path, context),
            learned,
            is_stale: false,
            evidence: 0,
            has_matched: false,
            is_open: false,
            decimals: 0,
            world_size: None,
            stated_world_size: None,
            step_text: String::new(),
            layout: Layout::default(),
            runs: Runs::default(),
            steps: Steps::default(),
            timers: Timers::default(),
            hosts: Hosts::default(),
            dump: Dump::default(),
        }
    }

    pub(super) fn read(&mut self, line: &Line<'_>, put: &mut Put<'_>) -> Result<()> {
        (self.notes.line, self.is_open) = (line.number, line.is_open);
        if line.text.len() > MAX_LINE_BYTES {
            self.notes.report(NoticeKind::Dropped, "a line of more than 1 MiB");
            return Ok(());
        }
        let text = without_colours(line.text);
        let text = &*with_plain_spaces(text.trim_start_matches('\u{feff}'));
        let mut is_read = false;
        if self.patterns.regexes.is_empty() {
            for matcher in matcher::built_in() {
                if !is_read
                    && self.heeds(matcher.meaning)
                    && let Some(regex) = matcher.regex_for(text)
                {
                    is_read = self.apply(matcher.meaning, regex, text, put)?;
                }
            }
        } else {
            for regex in &self.patterns.clone().regexes {
                is_read |= self.apply(Meaning::Own, regex, text, put)?;
            }
        }
        self.has_matched |= is_read;
        if line.is_open && !is_read && begins_like(text, &self.step_text) {
            self.notes.report(NoticeKind::Dropped, CUT_OFF);
        }
        Ok(())
    }

    /// What to read the file again with, if that would change its events.
    pub(super) fn correction(&self) -> Option<Learned> {
        let is_total = self.learned.grade == Grade::Loose && self.steps.rises.are_of_a_total();
        let learned = Learned { has_totals: self.learned.has_totals || is_total, ..self.learned };
        (self.is_stale || learned.has_totals != self.learned.has_totals).then_some(learned)
    }

    pub(super) fn report_totals(&mut self) {
        if self.learned.has_totals {
            self.notes.line = 1;
            self.notes.report(NoticeKind::Repaired, "times that only rise were taken for a running total");
        }
    }

    fn heeds(&self, meaning: Meaning) -> bool {
        match meaning {
            Meaning::Step(_, grade) => grade >= self.learned.grade,
            Meaning::Bar => self.learned.grade == Grade::Smoothed,
            Meaning::TimerName | Meaning::TimerRow => self.timers.is_in_block,
            Meaning::StrayTimer => self.begins_in_mid_run(),
            _ => true,
        }
    }

    /// Reads every match, as processes that share a file can run their lines together.
    fn apply(&mut self, meaning: Meaning, regex: &Regex, line: &str, put: &mut Put<'_>) -> Result<bool> {
        let mut end = None;
        for (index, groups) in regex.captures_iter(line).enumerate() {
            // Each search can take as long as the rest of the line.
            if index == MAX_MATCHES && meaning != Meaning::DumpValue {
                self.notes.report(NoticeKind::Dropped, "the matches after the first 256 in one line");
                break;
            }
            let start = end.unwrap_or(0);
            let lead = &line[start..*end.insert(groups.get(0).map_or(start, |all| all.end()))];
            match self.take(meaning, &Found { groups, line, lead }, put) {
                Ok(()) => {}
                Err(Stop::Line(fault)) => self.notes.report(NoticeKind::Dropped, fault),
                Err(Stop::File(error)) => return Err(error),
            }
            if !matches!(meaning, Meaning::Step(..) | Meaning::Own | Meaning::DumpValue) {
                break;
            }
            lead.clone_into(&mut self.step_text);
        }
        Ok(end.is_some())
    }

    fn take(&mut self, meaning: Meaning, found: &Found<'_>, put: &mut Put<'_>) -> Result<(), Stop> {
        match meaning {
            Meaning::Step(measure, grade) => self.step_line(found, measure, grade, put),
            Meaning::Own => self.own(found, put),
            Meaning::Bar => self.bar(found, put),
            Meaning::Counter => self.counter(found, put),
            Meaning::Breakdown => self.breakdown(found, put),
            Meaning::TimerLine => self.timer_line(found, put),
            Meaning::TimerBlock => self.timer_block(),
            Meaning::TimerName => self.timer_name(found),
            Meaning::TimerRow => self.timer_row(found, put),
            Meaning::StrayTimer => Err(NO_STEP.into()),
            Meaning::Chore(name) => self.chore(name, found, put),
            Meaning::Start => self.start(found),
            Meaning::World => self.world(found),
            Meaning::Layout => self.layout(found),
            Meaning::Process => self.process(found),
            Meaning::Nodes => self.nodes(found),
            Meaning::WorldInfo => self.world_info(found),
            Meaning::DumpHeader => self.dump_header(found),
            Meaning::DumpValue => self.dump_value(found, put),
        }
    }

    pub(super) fn start(&mut self, found: &Found<'_>) -> Result<(), Stop> {
        self.runs.start(found.writer(), values::timestamp(found.lead));
        self.world(found)?;
        self.layout(found)
    }

    fn world(&mut self, found: &Found<'_>) -> Result<(), Stop> {
        let product =
            |sides: &str| sides.split(',').try_fold(1_i64, |all, side| all.checked_mul(side.trim().parse().ok()?));
        let size = found.text("world_size").and_then(product).filter(|size| *size > 0);
        self.stated_world_size = size.or(self.stated_world_size);
        Ok(())
    }

    /// Gives an event of the current run.
    pub(super) fn put(&self, mut event: Event<'_>, put: &mut Put<'_>) -> Result<()> {
        (event.world_size, event.clock) = (self.world_size, (event.kind != Kind::Member).then_some(Clock::Host));
        put(self.runs.index, &event)
    }
}

impl LineReader for LogReader {
    fn line(&mut self, number: u64, text: &str, put: &mut Put<'_>) -> Result<()> {
        text.split('\r').try_for_each(|text| self.read(&Line { number, text, is_open: false }, put))
    }

    fn flush(&mut self, put: &mut Put<'_>) -> Result<()> {
        self.put_held(put)
    }

    fn is_unsure(&self) -> bool {
        self.learned.grade == Grade::Loose && !self.learned.has_totals && self.steps.rises.may_be_of_a_total()
    }

    fn corrected(&self, path: &Path, context: &Context) -> Option<Box<dyn LineReader>> {
        let mut reader = Self::new(path, self.patterns.clone(), self.correction()?, Some(context));
        reader.report_totals();
        Some(Box::new(reader))
    }
}
