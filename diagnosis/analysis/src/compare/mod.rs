//! Finds what got slower or faster between two recordings, each of which is first reduced to a [`Profile`].

mod blocks;
mod collect;
mod durations;
mod key;
mod modes;
mod noise;
mod notes;
mod pace;
mod profile;
mod ranks;
mod recorded;
mod repeats;
mod result;
mod rows;
mod series;
mod side;
mod steps;
mod totals;

use lagline_core::Result;

pub use profile::{PendingProfile, Profile};
pub use result::{
    Change, Differences, Driver, Group, Input, Measure, Outcome, StepChange, StepTimes, Total, Unit, heading,
};

use self::side::Side;

/// Compares the jobs of these names, or else those with the most steps.
pub fn differences(
    before: &Profile,
    after: &Profile,
    [before_job, after_job]: [Option<&str>; 2],
) -> Result<Differences> {
    let mut sides = [Side::new(before, before_job, "BEFORE")?, Side::new(after, after_job, "AFTER")?];
    side::settle_steps(&mut sides);
    let (unit, marker) = repeats::align(&mut sides);
    let step = pace::change(&sides, marker);
    let rows::Rows { totals, changes, appeared, vanished } = rows::compare(&sides, step.as_ref());

    let mut differences = Differences {
        comparable: step.is_some() || !changes.is_empty(),
        unit,
        before: sides[0].input(),
        after: sides[1].input(),
        step,
        totals,
        changes,
        appeared,
        vanished,
        notes: Vec::new(),
    };
    differences.notes = notes::notes(&differences, &sides, marker);
    Ok(differences)
}
