//! Finds the events that recur at a fixed interval from the start of a series to its end.
//!
//! An event is only known to lie somewhere within a point, which may be the mean of many steps. So its position and the
//! interval are ranges, which each further event narrows.

use itertools::Itertools;

use crate::stats;
use crate::thresholds::pace::Pauses;

/// Limits on the search: the sizes that are tried, the events that can start a rhythm, and how far on its second is.
const SIZE_CLASSES: i32 = 6;
const FIRST_EVENTS: usize = 4;
const SECOND_EVENTS: usize = 8;
/// The events on either side whose sizes one is compared with.
const REACH: usize = 3;

/// The least and the most that a position or an interval can be.
pub(crate) type Span = [f64; 2];

#[derive(Clone, Copy)]
pub(crate) struct Event {
    pub(crate) point: usize,
    pub(crate) size: f64,
}

/// Where each point lies, in steps or in time.
pub(crate) struct Axis<'a> {
    pub(crate) points: Vec<Span>,
    /// Where a schedule counts from. It stands in for a first event, so that two are enough.
    pub(crate) origin: Option<Span>,
    pub(crate) limits: &'a Pauses,
}

/// Events at a fixed interval, by their places in a list.
struct Chain {
    members: Vec<usize>,
    misses: f64,
    /// How likely the events after the first two were to fall where they did.
    chance: f64,
}

impl Axis<'_> {
    /// Sets `is_regular` for those `events` that keep a rhythm. They are in the order of their points.
    pub(crate) fn mark(&self, events: &[Event], is_regular: &mut [bool]) {
        let largest = stats::max(events.iter().map(|event| event.size));
        // Small events are dense enough to fit any rhythm, so the large ones are tried without them.
        for class in 1..=SIZE_CLASSES {
            let min_size = largest / self.limits.max_size_ratio.powi(class);
            let large = Vec::from_iter((0..events.len()).filter(|&event| events[event].size >= min_size));
            let of_class = Vec::from_iter(large.iter().map(|&event| events[event]));
            let open = Vec::from_iter((0..large.len()).filter(|&at| !is_regular[large[at]]).take(FIRST_EVENTS));
            let firsts = (0..large.len()).take(if open.is_empty() { 0 } else { FIRST_EVENTS }).chain(open).unique();
            for chain in firsts.flat_map(|first| self.chains_from(first, &of_class)) {
                let is_other = |at: &usize| !is_regular[large[*at]] && chain.members.binary_search(at).is_err();
                let (others, all) = ((0..large.len()).filter(is_other).count() as f64, large.len() as f64);
                if others <= self.limits.max_off_rhythm * (others + chain.members.len() as f64)
                    || chain.chance * all * all <= self.limits.false_alarm_rate
                {
                    self.of_usual_size(&chain, &of_class).for_each(|at| is_regular[large[at]] = true);
                    if others == 0.0 {
                        break;
                    }
                }
            }
        }
    }

    fn chains_from(&self, first: usize, events: &[Event]) -> Vec<Chain> {
        let (own, jitter) = (self.points[events[first].point], self.limits.max_jitter);
        let seconds = (first + 1..events.len()).take(SECOND_EVENTS);
        let of_three = seconds.filter_map(|second| self.follow(own, vec![first, second], events, jitter));
        let is_alike = |chain: &Chain| self.of_usual_size(chain, events).count() == chain.members.len();
        let of_two = self.origin.and_then(|origin| self.follow(origin, vec![first], events, 0.0));
        of_three.chain(of_two.filter(is_alike)).collect()
    }

    /// Goes on at the interval from `anchor` to the last of the `members`. `None` unless that finds more, and misses few.
    fn follow(&self, anchor: Span, members: Vec<usize>, events: &[Event], jitter: f64) -> Option<Chain> {
        let (seeds, mut last) = (members.len(), events[*members.last()?].point);
        let (mut at, mut intervals, mut ahead) = (self.points[last], 1.0, 1.0);
        if at[0] <= anchor[1] {
            return None;
        }
        let misses = ((anchor[0] - self.points[0][0]) / (at[1] - anchor[0])).floor().max(0.0);
        let mut chain = Chain { members, misses, chance: 1.0 };
        let too_many = |misses: f64, hits: usize| misses > self.limits.max_missed * (misses + hits as f64);
        for _ in 0..2 * self.points.len() {
            let interval = [(at[0] - anchor[1]) / intervals, (at[1] - anchor[0]) / intervals];
            let due = [at[0] + (ahead - jitter) * interval[0], at[1] + (ahead + jitter) * interval[1]];
            let start = self.points.partition_point(|point| point[1] < due[0]).max(last + 1);
            let end = self.points.partition_point(|point| point[0] <= due[1]).max(start);
            let within = events.partition_point(|it| it.point < start)..events.partition_point(|it| it.point < end);
            if let Some(hit) = within.max_by(|&a, &b| events[a].size.total_cmp(&events[b].size)) {
                last = events[hit].point;
                at = [self.points[last][0].max(due[0]), self.points[last][1].min(due[1])];
                (intervals, ahead) = (intervals + ahead, 1.0);
                chain.chance *= ((end - start) as f64 * events.len() as f64 / self.points.len() as f64).min(1.0);
                chain.members.push(hit);
            } else if let Some(next) = self.points.get(end) {
                // A pause that is due in steps that were not logged is not missed.
                chain.misses += f64::from(start < end);
                ahead = (ahead + 1.0).max(((next[0] - at[1]) / interval[1]).floor());
                if too_many(chain.misses - 2.0, chain.members.len()) {
                    return None;
                }
            } else {
                break;
            }
        }
        chain.chance = (chain.chance.ln() + chain.misses * miss_weight(&chain)).exp();
        (chain.members.len() > seeds && !too_many(chain.misses, chain.members.len())).then_some(chain)
    }

    /// The members that are not far larger than those around them.
    fn of_usual_size(&self, Chain { members, .. }: &Chain, events: &[Event]) -> impl Iterator<Item = usize> {
        let is_usual = move |&place: &usize| {
            let around = (place.saturating_sub(REACH)..members.len().min(place + REACH + 1)).filter(|it| *it != place);
            let usual = stats::quantile(around.map(|near| events[members[near]].size), 0.75);
            events[members[place]].size <= self.limits.max_size_ratio * usual
        };
        (0..members.len()).filter(is_usual).map(|place| members[place])
    }
}

/// The logarithm of the number of ways to place the misses, for each of them, by the bound `(e n / k) ^ k`.
fn miss_weight(chain: &Chain) -> f64 {
    1.0 + (1.0 + chain.members.len() as f64 / chain.misses.max(1.0)).ln()
}
