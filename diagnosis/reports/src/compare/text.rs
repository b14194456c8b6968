//! A comparison as text for a terminal.

use std::fmt::{self, Display, Formatter};

use lagline_diagnosis::Style::{self, Bad, Good, Plain, Unsure};
use lagline_diagnosis::StyledText;
use lagline_diagnosis::compare::heading;
use lagline_diagnosis::text::{counted, duration};

use super::table::{self, signed};
use super::{Change, Comparison, Group, Input, Outcome, StepChange};

/// A section shows this many of its largest changes, whatever their verdict.
const LARGEST_ROWS: usize = 3;
const MAX_ROWS: usize = 10;
const MAX_ONE_SIDED_ROWS: usize = 5;

impl Display for Comparison {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.styled().fmt(f)
    }
}

impl Comparison {
    /// Its text, for a caller that colours it.
    pub fn styled(&self) -> StyledText {
        let (mut text, (style, headline)) = (StyledText::default(), self.headline());
        text.line(style, headline);
        text.field("Before", Plain, [outline(&self.before)]);
        text.field("After", Plain, [outline(&self.after)]);
        text.field("Time", Plain, self.step.as_ref().map(|step| self.step_line(step)));
        let totals = self.totals.iter().map(|total| {
            let (what, change) = (heading(total.group, total.clock), from_to(total.before_ns, total.after_ns));
            format!("{}: {change}, {}", what.to_lowercase(), words(total.verdict))
        });
        text.field("Total", Plain, totals);

        let unit = self.unit.as_str();
        for (title, rows) in [("", &self.changes), ("Appeared: ", &self.appeared), ("Vanished: ", &self.vanished)] {
            for section in rows.chunk_by(|a, b| (a.group, a.clock) == (b.group, b.clock)) {
                let (group, clock) = (section[0].group, section[0].clock);
                text.line(Plain, format!("\n{title}{}, per {unit} and rank{}", heading(group, clock), caution(group)));
                write_section(&mut text, section, !title.is_empty());
            }
        }
        if !self.notes.is_empty() {
            text.line(Plain, "");
        }
        text.field("Note", Plain, &self.notes);
        text
    }

    pub(crate) fn headline(&self) -> (Style, String) {
        if !self.comparable {
            return (
                Unsure,
                "NOTHING IN COMMON: the inputs share no name, and no step time that can be compared".into(),
            );
        }
        let count = |verdict| self.changes.iter().filter(|row| row.verdict == verdict).count();
        let counts = [
            (count(Outcome::Slower), "slower"),
            (count(Outcome::Faster), "faster"),
            (self.appeared.len(), "appeared"),
            (self.vanished.len(), "vanished"),
        ];
        let mut parts: Vec<String> = Vec::new();
        for (count, what) in counts.into_iter().filter(|(count, _)| *count > 0) {
            parts.push(format!("{} {what}", if parts.is_empty() { counted(count, "name") } else { count.to_string() }));
        }
        let names = if parts.is_empty() { String::new() } else { format!("; {}", parts.join(", ")) };

        let work = self.totals.iter().find(|total| total.group == Group::Work);
        let (subject, verdict, change) = match (&self.step, work) {
            (Some(step), _) => (format!("a {}", self.pace_unit()), step.verdict, step.change_ns),
            (None, Some(work)) => (format!("the work in a {}", self.unit.as_str()), work.verdict, work.change_ns),
            _ if !parts.is_empty() => return (Unsure, format!("CHANGED: {}", parts.join(", "))),
            _ if count(Outcome::Unknown) > 0 => {
                return (Unsure, "INCONCLUSIVE: too little was recorded to know the noise".into());
            }
            _ => return (Good, "NO CHANGE beyond noise".into()),
        };
        let (size, any_row) = (duration(change.abs()), self.rows().any(|row| row.verdict.is_beyond_noise()));
        match verdict {
            Outcome::Slower => (Bad, format!("SLOWER: {subject} takes {size} more{names}")),
            Outcome::Faster => (Good, format!("FASTER: {subject} takes {size} less{names}")),
            Outcome::WithinNoise if any_row => {
                (Unsure, format!("CHANGED: {subject} differs by {}, within noise{names}", signed(change)))
            }
            Outcome::WithinNoise => (Good, format!("NO CHANGE beyond noise{names}")),
            _ => (Unsure, format!("INCONCLUSIVE: {subject} differs by {}, which may be noise{names}", signed(change))),
        }
    }

    fn rows(&self) -> impl Iterator<Item = &Change> {
        self.changes.iter().chain(&self.appeared).chain(&self.vanished)
    }

    pub(crate) fn pace_unit(&self) -> &'static str {
        if self.before.steps + self.after.steps > 0 { "step" } else { self.unit.as_str() }
    }

    fn step_line(&self, step: &StepChange) -> String {
        let (medians, means) =
            (from_to(step.before.median_ns, step.after.median_ns), from_to(step.before.mean_ns, step.after.mean_ns));
        let mut measures = [("median", medians), ("mean", means)];
        measures.rotate_left(usize::from(step.is_of_means));
        let [(first, main), (second, other)] = measures;
        let (unit, verdict, w1) = (self.pace_unit(), words(step.verdict), duration(step.w1_ns));
        format!("{first} {unit}: {main}, {verdict}; {second} {other}; W1 {w1}")
    }
}

/// The largest rows, and then those beyond noise.
fn write_section(text: &mut StyledText, section: &[Change], is_one_sided: bool) {
    let is_wanted =
        |(place, row): &(usize, &Change)| *place < LARGEST_ROWS || is_one_sided || row.verdict.is_beyond_noise();
    let most = if is_one_sided { MAX_ONE_SIDED_ROWS } else { MAX_ROWS };
    let shown: Vec<&Change> = section.iter().enumerate().filter(is_wanted).map(|(_, row)| row).take(most).collect();
    table::write(text, &shown, is_one_sided);
    let is_beyond = |row: &&Change| row.verdict.is_beyond_noise();
    let beyond = section.iter().filter(is_beyond).count() - shown.iter().copied().filter(is_beyond).count();
    match (section.len() - shown.len(), beyond) {
        (0, _) => {}
        (more, _) if is_one_sided => text.line(Plain, format!("  and {more} more")),
        (more, 0) => text.line(Plain, format!("  and {more} more, none beyond noise")),
        (more, beyond) => {
            text.line(Plain, format!("  and {more} more, {beyond} beyond noise; --format json has them all"))
        }
    }
}

pub(crate) fn caution(group: Group) -> &'static str {
    match group {
        Group::Communication => " (with the wait for other ranks)",
        Group::Phase | Group::Host => " (they can nest, and do not add up)",
        _ => "",
    }
}

pub(crate) fn outline(input: &Input) -> String {
    let ranks = if input.has_ranks { counted(input.ranks, "rank") } else { "ranks not recorded".into() };
    let steps = if input.steps == 0 { "steps not marked".into() } else { counted(input.steps, "step") };
    let job = input.job_id().map_or(String::new(), |job| format!(" ({job})"));
    format!("{ranks}, {steps}{job}")
}

fn from_to(before: f64, after: f64) -> String {
    let share = if before > 0.0 { format!(" ({})", table::relative(after / before)) } else { String::new() };
    format!("{} -> {}{share}", duration(before), duration(after))
}

pub(crate) fn words(verdict: Outcome) -> &'static str {
    match verdict {
        Outcome::Slower => "slower beyond noise",
        Outcome::Faster => "faster beyond noise",
        Outcome::WithinNoise => "within noise",
        _ => "too few samples to tell",
    }
}
