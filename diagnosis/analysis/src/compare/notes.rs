//! What a reader has to know: what was assumed, what was left out, and what a change does not mean.

use std::collections::BTreeSet;

use super::key::Key;
use super::side::{Side, some_jobs};
use super::{Differences, Group, Input, Outcome, Unit, heading, pace};
use crate::describe::words::{counted, listed, numbered, short_name};

pub(super) fn notes(comparison: &Differences, sides: &[Side<'_>; 2], marker: Option<&Key>) -> Vec<String> {
    let mut notes = Vec::new();
    notes.extend(unit(comparison, marker).filter(|_| comparison.comparable));
    for (side, input) in sides.iter().zip([&comparison.before, &comparison.after]) {
        notes.extend(other_jobs(side.label, input));
        notes.extend(left_out(side.label, input));
    }
    if comparison.before.has_ranks && comparison.after.has_ranks && comparison.before.ranks != comparison.after.ranks {
        notes
            .push("the sides differ in ranks: times are those of the average rank, not of the job's whole work".into());
    }
    if !pace::are_on_one_clock(sides) {
        notes.push("one side timed its steps on the host and the other on the device, so they are not compared".into());
    }
    let sections = sides.each_ref().map(|side| side.entries.keys().map(|key| key.section()).collect::<BTreeSet<_>>());
    for (this, other) in [(0, 1), (1, 0)] {
        let only = sections[this].difference(&sections[other]).map(|(group, clock)| heading(*group, clock.0.as_str()));
        let only = listed(only.map(|heading| heading.to_lowercase()));
        if !only.is_empty() {
            notes.push(format!("only {} has {only}; the other may just not have recorded that", sides[this].label));
        }
    }
    let has_gaps = !comparison.appeared.is_empty() || !comparison.vanished.is_empty();
    if has_gaps && comparison.comparable && sides.iter().any(|side| !side.is_stepped && !side.entries.is_empty()) {
        notes.push("a capture with no steps may cover a part of one, so a rare name can be missing by chance".into());
    }
    if comparison.changes.iter().any(|row| row.group == Group::Communication && row.verdict.is_beyond_noise()) {
        notes.push(
            "communication includes the wait for the last rank, so a change there is often a symptom of one \
             elsewhere. `lagline diagnose` tells waiting from transfer"
                .into(),
        );
    }
    let step = comparison.step.iter().map(|step| step.verdict);
    if step.chain(comparison.changes.iter().map(|row| row.verdict).take(1)).any(|it| it == Outcome::Unknown) {
        notes.push("too little was recorded to know the noise: record five steps or more on each side".into());
    }
    notes
}

fn unit(comparison: &Differences, marker: Option<&Key>) -> Option<String> {
    const SCALED: &str =
        "Most names are taken to be called as often for the same work. `--step-marker NAME` gives steps";
    let by = marker.map_or(String::new(), |marker| format!(", with one call of {}", short_name(&marker.name)));
    Some(match (comparison.unit, comparison.before.repeats, comparison.after.repeats) {
        (Unit::Repeat, Some(before), Some(after)) => format!(
            "no steps are marked, so the unit is a repeat of the work{by}: {before:.1} before and {after:.1} after. \
             {SCALED}"
        ),
        (Unit::Step, Some(steps), _) => format!("BEFORE marks no steps, and has the work of {steps:.1}. {SCALED}"),
        (Unit::Step, _, Some(steps)) => format!("AFTER marks no steps, and has the work of {steps:.1}. {SCALED}"),
        (Unit::Capture, ..) => {
            "too little recurs to scale the sides alike, so an input with no steps counts as one step".into()
        }
        _ => return None,
    })
}

fn other_jobs(label: &str, input: &Input) -> Option<String> {
    let job = input.job_id().map_or("the one with no name".into(), |job| format!("`{job}`"));
    (!input.other_jobs.is_empty()).then(|| {
        format!(
            "{label} holds several jobs: {job} is compared, and not {}. `--{}-job NAME` picks one, and `--job NAME` \
             pools them",
            some_jobs(&input.other_jobs),
            label.to_lowercase()
        )
    })
}

fn left_out(label: &str, input: &Input) -> Option<String> {
    let steps = |steps: &[i64], why| (!steps.is_empty()).then(|| format!("{} ({why})", numbered("step", steps)));
    let lack = if input.repeats.is_some() { "that differ in having a start time" } else { "outside any step" };
    let events = (input.events_left_out > 0).then(|| format!("{} {lack}", counted(input.events_left_out, "event")));
    let parts = [steps(&input.warm_up_steps, "warm-up"), steps(&input.partial_steps, "partial"), events];
    let parts = listed(parts.into_iter().flatten());
    (!parts.is_empty()).then(|| format!("left out of {label}: {parts}"))
}
