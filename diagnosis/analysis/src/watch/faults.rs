//! Follows each fault from look to look, so that it opens once and closes once.

use std::collections::VecDeque;

use super::alert::{Alert, Change};
use super::sighting::{Look, Sighting};
use super::track::Track;
use crate::hang::Standstill;
use crate::report::{Cause, Finding};

/// Of the faults that are not open, so many of the newest are followed.
const MOST_SUSPECTED: usize = 64;
const MOST_OPEN: usize = 64;

/// How far the job has come.
#[derive(Clone, Copy, Default)]
pub(super) struct Now {
    pub(super) step: Option<i64>,
    pub(super) time_ns: Option<i64>,
    /// How many steps there have been, and their time.
    pub(super) count: usize,
    pub(super) elapsed: f64,
}

/// A fault that has been told of.
pub(super) struct Open {
    id: String,
    pub(super) finding: Finding,
}

impl Open {
    pub(super) fn alert(&self, change: Change, now: Now) -> Alert {
        Alert { change, id: self.id.clone(), time_ns: now.time_ns, at_step: now.step, finding: self.finding.clone() }
    }
}

pub(super) struct Faults {
    min_cost: f64,
    /// The oldest first.
    tracks: Vec<Track>,
    /// With its summary once the job has moved on.
    hang: Option<(Open, String)>,
    /// The step after the last hang. The stall in it has been told.
    moved_on_at: Option<i64>,
    looked_at: Option<i64>,
    recent_ids: VecDeque<String>,
}

impl Faults {
    pub(super) fn new(min_cost: f64) -> Self {
        Self {
            min_cost,
            tracks: Vec::new(),
            hang: None,
            moved_on_at: None,
            looked_at: None,
            recent_ids: VecDeque::new(),
        }
    }

    /// The first steps of the lasting faults: those that are open, and then those that may open.
    pub(super) fn onsets(&self) -> impl Iterator<Item = i64> {
        let lasting = |is_open: bool| self.tracks.iter().filter(move |track| track.open.is_some() == is_open);
        lasting(true).chain(lasting(false)).filter_map(Track::onset)
    }

    pub(super) fn follow(&mut self, mut look: Look<'_>, now: Now, alerts: &mut Vec<Alert>) {
        let mut sightings = std::mem::take(&mut look.sightings);
        sightings.retain(|sighting| sighting.run > 1 || Some(sighting.last_step()) > self.moved_on_at);
        let mut seen: Vec<Option<Sighting>> = self.tracks.iter().map(|_| None).collect();
        // Open faults choose first, and those that are sure of their sighting before those that are not.
        let mut order: Vec<usize> = (0..self.tracks.len()).collect();
        order.sort_by_key(|&index| self.tracks[index].open.is_none());
        for is_match in [Track::is_same, Track::may_be_same] {
            for &index in &order {
                let track = &self.tracks[index];
                let matches = sightings.iter().enumerate().filter(|(_, sighting)| is_match(track, sighting));
                let latest = matches.rev().max_by_key(|(_, sighting)| sighting.last_step()).map(|(place, _)| place);
                if let Some(place) = latest.filter(|_| seen[index].is_none()) {
                    seen[index] = Some(sightings.remove(place));
                }
            }
        }
        let is_recent = |sighting: &Sighting| sighting.run > 0 || Some(sighting.last_step()) > self.looked_at;
        for sighting in sightings.into_iter().filter(is_recent) {
            self.tracks.push(Track::new(&sighting, now));
            seen.push(Some(sighting));
        }
        self.looked_at = now.step;

        for (index, sighting) in seen.into_iter().enumerate() {
            let open = || self.tracks.iter().filter(|track| track.open.is_some());
            let is_beside = |sighting: &Sighting| open().any(|track| track.may_be_same(sighting));
            let has_room = open().count() < MOST_OPEN
                && !sighting.as_ref().is_some_and(|it| open().any(|track| track.is_same(it)));
            let may_be_a_symptom = sighting.as_ref().is_some_and(is_beside);
            let track = &mut self.tracks[index];
            let Some(sighting) = sighting else {
                track.miss();
                continue;
            };
            track.see(&sighting, &look, self.min_cost, now);
            if track.open.is_some() {
                alerts.extend(track.update(sighting, &look, now));
            } else if has_room && track.is_sure(&sighting, &look, self.min_cost, may_be_a_symptom) {
                let finding = track.finding(sighting, &look);
                self.tracks[index].open = Some(self.open(finding, now, alerts));
            }
        }
        for track in self.tracks.extract_if(.., |track| track.is_over(&look, now)) {
            alerts.extend(track.open.map(|open| open.alert(Change::Closed, now)));
        }
        let mut excess = self.tracks.iter().filter(|track| track.open.is_none()).count().saturating_sub(MOST_SUSPECTED);
        self.tracks.retain(|track| {
            let is_dropped = track.open.is_none() && excess > 0;
            excess -= usize::from(is_dropped);
            !is_dropped
        });
    }

    pub(super) fn stand_still(
        &mut self,
        Standstill { finding, summary_when_over, is_certain, .. }: Standstill,
        now: Now,
        alerts: &mut Vec<Alert>,
    ) {
        match &mut self.hang {
            None => self.hang = Some((self.open(finding, now, alerts), summary_when_over)),
            Some((open, over)) if open.finding.ranks == finding.ranks => {
                (open.finding, *over) = (finding, summary_when_over)
            }
            Some((open, over)) if is_certain && !finding.ranks.is_empty() => {
                (open.finding, *over) = (finding, summary_when_over);
                alerts.push(open.alert(Change::Updated, now));
            }
            Some(_) => {}
        }
    }

    pub(super) fn move_on(&mut self, now: Now, alerts: &mut Vec<Alert>) {
        if let Some((mut open, summary)) = self.hang.take() {
            self.moved_on_at = now.step;
            open.finding.summary = summary;
            alerts.push(open.alert(Change::Closed, now));
        }
    }

    pub(super) fn close_all(self, now: Now, alerts: &mut Vec<Alert>) {
        let open = self.tracks.into_iter().filter_map(|track| track.open).chain(self.hang.map(|(open, _)| open));
        alerts.extend(open.map(|open| open.alert(Change::Closed, now)));
    }

    /// The id is made of the fault, and no count, so that collectors which share a store do not give one to two faults.
    fn open(&mut self, finding: Finding, now: Now, alerts: &mut Vec<Alert>) -> Open {
        let rank = finding.ranks.first().map_or(String::new(), |rank| format!("-rank{rank}"));
        // A job that hangs stands in the step after its last whole one.
        let current = now.step.map(|step| step.saturating_add((finding.cause == Cause::Hang).into()));
        let step = finding.first_step.or(current).map_or(String::new(), |step| format!("-step{step}"));
        let stem = format!("{}{rank}{step}", finding.cause.as_str());
        let id = match self.recent_ids.iter().filter(|id| **id == stem).count() {
            0 => stem.clone(),
            earlier => format!("{stem}-{}", earlier + 1),
        };
        self.recent_ids.push_front(stem);
        self.recent_ids.truncate(MOST_OPEN);
        let open = Open { id, finding };
        alerts.push(open.alert(Change::Opened, now));
        open
    }
}
