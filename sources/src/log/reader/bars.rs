//! From the draws of progress bars to steps, and to the evaluations between them.

use std::sync::LazyLock;

use lagline_core::{NoticeKind, Result};

use super::{CHECKPOINT, ENOUGH_EVIDENCE, EVALUATION, LogReader, Put};
use crate::log::bars::{Bar, Choice, Draw, Keras, Move, Purpose, Role, Window, draws};
use crate::log::grammar::Grade;
use crate::log::keywords::Keywords;
use crate::log::matcher::Pattern;
use crate::log::runs::Observation;
use crate::log::values::SECOND;

/// What a line says about the bars around it.
#[derive(Clone, Copy)]
enum Sign {
    /// It may have draws.
    Draws,
    /// An epoch begins, whose number is the first group.
    Epoch,
    /// The bar that is running is a training's.
    Loss,
    /// The training is over.
    End,
    Shows(Purpose),
}

#[rustfmt::skip]
const SIGNS: [(Sign, &[&str], &str); 6] = [
    (Sign::Draws, &["it/s", "s/it", "s/batch", "s/step", "%|", "/s]", "/s,", " • ", "━", "─"], ""),
    (Sign::Epoch, &["poch", "POCH"], r"(?i)^[^a-z]*epoch[ :\[]*({int})(?:/{int})?[^a-z|]*$"),
    (Sign::Loss, &["{'loss': "], ""),
    (Sign::End, &["'train_runtime': "], ""),
    (Sign::Shows(Purpose::Training), &["oss", "'epoch': ", "Running training"],
        r"(?i)\b(?:train_)?loss['\x22]?[:= ]+[0-9]|'epoch': |Running training"),
    (Sign::Shows(Purpose::Inference), &["Running Prediction", "Running Evaluation", "'eval_runtime': ",
        "Loading pipeline components", "Running loglikelihood", "Running generate_until"], ""),
];

#[derive(Default)]
pub(super) struct Bars {
    choice: Choice,
    bar: Bar,
    window: Window,
    keras: Keras,
    evaluation: Option<Evaluation>,
    /// Whether a line has said that the training is over.
    has_ended: bool,
    /// Whether weaker lines have come while the training bar ran.
    has_weak_lines: bool,
    /// The latest draw of a bar that is not the chosen one.
    other: Option<Draw>,
    /// The total of an unnamed bar that has shown itself to be a later training's.
    later_total: Option<i64>,
}

/// The evaluation bars since the last step.
#[derive(Clone, Copy, Default)]
struct Evaluation {
    /// Of those that are over, and of the latest.
    earlier_seconds: f64,
    seconds: f64,
    /// The training bar's count as the latest began, and the latest one's batches, which that may count too.
    count: i64,
    batches: i64,
    is_running: bool,
    is_counted: bool,
}

impl LogReader {
    /// Reads a line, without its launcher's prefixes, beside the grammars: other text is often glued to a bar.
    pub(super) fn bar_line(&mut self, line: &str, put: &mut Put<'_>) -> Result<()> {
        static KEYWORDS: LazyLock<Keywords> = LazyLock::new(|| Keywords::new(SIGNS.map(|(_, keywords, _)| keywords)));
        static PATTERNS: LazyLock<[Pattern; 6]> = LazyLock::new(|| SIGNS.map(|(_, _, pattern)| Pattern::new(pattern)));
        // A better line times the steps.
        if self.learned.grade > Grade::Bar {
            return Ok(());
        }
        let mut found = self.bars.keras.read(line);
        for at in KEYWORDS.find(line) {
            let purpose = match SIGNS[at].0 {
                Sign::Draws => {
                    draws(line).try_for_each(|draw| self.draw(draw, put))?;
                    continue;
                }
                Sign::Epoch => {
                    let Some(groups) = PATTERNS[at].find(line) else { continue };
                    found.extend(self.bars.keras.begin(groups.get(1).and_then(|epoch| epoch.as_str().parse().ok())));
                    self.bars.bar.has_header = true;
                    Purpose::Training
                }
                Sign::Loss => {
                    let is_over = self.bars.has_ended || self.runs.is_restarting;
                    let running = self.bars.other.filter(|draw| is_over && !draw.is_finished());
                    self.bars.later_total = running.and_then(|draw| draw.total).or(self.bars.later_total);
                    Purpose::Training
                }
                Sign::End => {
                    self.bars.has_ended = true;
                    Purpose::Training
                }
                Sign::Shows(purpose) if purpose > self.learned.bars.purpose && PATTERNS[at].is_match(line) => purpose,
                Sign::Shows(_) => continue,
            };
            self.is_stale |= self.bars.choice.learn(purpose, &mut self.learned.bars);
        }
        found.into_iter().try_for_each(|draw| self.draw(draw, put))
    }

    /// Whether to ignore a weak step line. A bar that runs beside such lines has every step, and all of its time.
    pub(super) fn prefers_bar(&mut self) -> bool {
        let is_running = self.bars.bar.last.is_some_and(|last| last.total.is_some() && !last.is_finished());
        self.bars.has_weak_lines |= is_running && self.learned.grade == Grade::Bar;
        self.bars.has_weak_lines
    }

    /// Emits the steps that the training bar still holds.
    pub(super) fn finish_bars(&mut self, put: &mut Put<'_>) -> Result<()> {
        if self.learned.grade > Grade::Bar {
            return Ok(());
        }
        self.bars.keras.begin(None).into_iter().try_for_each(|draw| self.draw(draw, put))?;
        if self.bars.bar.last.is_some_and(|last| last.label.role == Role::Unnamed)
            && self.learned.bars.purpose != Purpose::Training
        {
            self.notes
                .report(NoticeKind::Repaired, "a progress bar with no description was taken for the training loop");
        }
        self.end_bar(put)
    }

    fn draw(&mut self, draw: Draw, put: &mut Put<'_>) -> Result<()> {
        self.has_matched = true;
        if draw.is_start {
            if !matches!(draw.label.role, Role::Evaluation | Role::Validation | Role::Checkpoint | Role::Other) {
                self.bars.bar.note_start(draw);
            }
            self.aside(draw);
            return Ok(());
        }
        let has_changed = self.bars.choice.add(&draw, &mut self.learned.bars);
        self.is_stale |= has_changed;
        let is_later = draw.label.role == Role::Unnamed && draw.total.is_some() && draw.total == self.bars.later_total;
        if !self.learned.bars.has(&draw) && !is_later {
            self.aside(draw);
            return Ok(());
        }
        let is_restarting = self.bars.has_ended || self.runs.is_restarting;
        match if has_changed { Move::Run } else { self.bars.bar.classify(&draw, is_restarting) } {
            Move::Late => return Ok(()),
            Move::Aside => {
                self.evaluate(draw);
                return Ok(());
            }
            Move::Repeat => {
                // The counts of an evaluation have no steps, and have moved the numbers of those before.
                if !self.bars.evaluation.is_some_and(|evaluation| evaluation.is_counted) {
                    self.bars.window.add(self.bars.bar.step(draw.count), draw);
                }
                return Ok(());
            }
            Move::Step if self.bars.evaluation.as_mut().is_some_and(|evaluation| evaluation.has_moved(&draw)) => {
                self.bars.bar.advance(draw, false);
                return Ok(());
            }
            Move::Step => (self.runs.is_restarting, self.bars.has_ended) = (false, false),
            Move::Epoch => self.begin_bar(&draw, false, put)?,
            Move::Run => self.begin_bar(&draw, true, put)?,
        }
        self.bar_step(draw, put)
    }

    fn bar_step(&mut self, draw: Draw, put: &mut Put<'_>) -> Result<()> {
        let step = self.bars.bar.step(draw.count);
        self.place(&Observation { step: Some(step), ..Observation::default() }, put)?;
        let is_sure = draw.label.role == Role::Training && draw.is_finished();
        self.evidence = self.evidence.saturating_add(if is_sure { ENOUGH_EVIDENCE } else { 1 });
        let Bars { bar, window, evaluation, other, .. } = &mut self.bars;
        // Lines that a buffer has held back can tell of a longer pause than the clock has seen.
        let since = bar.last.map_or(0.0, |last| draw.elapsed.high - last.elapsed.low);
        self.timers.overheads.retain(|_, it| it.duration_ns.is_none_or(|ns| ns as f64 / SECOND as f64 <= since));
        bar.advance(draw, true);
        window.add(step, draw);
        self.pools.note_epoch(step, bar.epoch());
        (*evaluation, *other) = (None, None);
        let is_alone = !self.timers.overheads.is_empty();
        let pooler = &mut self.pools.pooler;
        let pools = if is_alone { window.take_last_alone(pooler) } else { window.take(pooler) };
        self.put_pools(pools, is_alone.then_some(step), put)?;
        if draw.is_finished() && !self.bars.window.is_skewed { self.end_bar(put) } else { Ok(()) }
    }

    fn begin_bar(&mut self, draw: &Draw, is_run: bool, put: &mut Put<'_>) -> Result<()> {
        self.end_bar(put)?;
        // What came between two epochs is on the clock of neither. In the later one, it would excuse a slow start.
        self.timers.overheads.retain(|_, overhead| !is_run && overhead.duration_ns.is_some());
        if let Some(step) = self.timers.step {
            self.open_step(step, None, put)?;
        }
        self.timers.overheads.clear();
        (self.runs.is_restarting, self.bars.has_ended) = (is_run && self.runs.last().is_some(), false);
        let start = self.bars.bar.begin(draw, is_run);
        self.runs.has_first_start |= self.runs.last().is_none() && start.is_some();
        self.bars.window.begin(start.map(|start| (self.bars.bar.step(start.count), start)));
        Ok(())
    }

    fn end_bar(&mut self, put: &mut Put<'_>) -> Result<()> {
        let pools = self.bars.window.finish(&mut self.pools.pooler);
        self.put_pools(pools, None, put)
    }

    /// Takes a draw that is not a step of the training.
    fn aside(&mut self, draw: Draw) {
        let is_like_training = self.bars.bar.last.is_some_and(|last| last.total == draw.total);
        match draw.label.role {
            Role::Evaluation | Role::Validation => self.evaluate(draw),
            Role::Checkpoint => self.add_overhead(CHECKPOINT, None, None),
            Role::Other | Role::Epochs => {}
            // The training bar itself, before it has its description.
            _ if is_like_training => {}
            Role::Training if !draw.is_start => {}
            // Unlike a bar around the training bar, an evaluation begins between two of its steps.
            _ if draw.is_start || self.bars.evaluation.is_some() => self.evaluate(draw),
            _ => {}
        }
        self.bars.other = Some(draw).filter(|draw| draw.label.role == Role::Unnamed);
    }

    fn evaluate(&mut self, draw: Draw) {
        let Some(last) = self.bars.bar.last else { return };
        let it = self.bars.evaluation.get_or_insert_default();
        it.is_running = draw.label.role == Role::Validation && !draw.is_finished();
        it.batches = draw.total.unwrap_or(0);
        if draw.is_start {
            it.earlier_seconds += std::mem::take(&mut it.seconds);
            it.count = last.count;
        } else {
            it.seconds = it.seconds.max(draw.seconds());
        }
        let duration_ns = Some(((it.earlier_seconds + it.seconds) * SECOND as f64) as i64).filter(|ns| *ns > 0);
        if !draw.is_start || matches!(draw.label.role, Role::Evaluation | Role::Validation) {
            self.add_overhead(EVALUATION, None, duration_ns);
        }
    }
}

impl Evaluation {
    /// Whether it was this evaluation that moved the training bar to `draw`.
    fn has_moved(&mut self, draw: &Draw) -> bool {
        self.is_counted |= self.is_running;
        self.is_counted && draw.count <= self.count + self.batches
    }
}
