//! Which names carry a difference in work or in idle time.

use super::batches::Batches;
use super::experts;
use super::sampling::{MAX_SAMPLED_RANKS, sample};
use crate::activity::row::Depth;
use crate::detect::candidate::{Fault, MAX_NAMES};
use crate::detect::view::JobView;
use crate::job::{Job, NamedTime, OrderedMap};
use crate::names::Name;
use crate::stats;
use crate::vocabulary::Role;

const MAX_STEPS: usize = 200;

/// What a name takes of a typical step.
#[derive(Clone, Copy, Default)]
pub(crate) struct Typical {
    pub(crate) count: f64,
    pub(crate) time: f64,
}

/// A typical step.
#[derive(Default)]
pub(crate) struct Profile {
    pub(crate) names: OrderedMap<Name, Typical>,
    /// Its work as the all-to-alls divide it.
    places: Vec<f64>,
}

impl Profile {
    pub(crate) fn time(&self) -> f64 {
        stats::sum(self.names.values().map(|typical| typical.time))
    }

    pub(crate) fn time_of(&self, name: Name) -> f64 {
        self.names.get(&name).map_or(0.0, |typical| typical.time)
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Of<'a> {
    /// Without the faults found so far.
    Work,
    /// And with batches of the usual size.
    EvenedWork(&'a Batches),
    Stalls,
}

/// The median of each name over these ranks and steps; a step without it counts as zero.
pub(crate) fn profile(view: &JobView, ranks: &[usize], steps: &[usize], of: Of) -> Profile {
    let judged: Vec<usize> = steps.iter().copied().filter(|&step| view.exclusions[step].is_none()).collect();
    let steps = sample(&judged, MAX_STEPS);
    let mut seen: OrderedMap<Name, Vec<NamedTime>> = OrderedMap::default();
    let (mut cells, mut places) = (0, Vec::new());
    for rank in sample(ranks, MAX_SAMPLED_RANKS) {
        for (step, cell) in steps.iter().filter_map(|&step| Some((step, view.job.rank_step(rank, step)?))) {
            let (shares, scale) = match of {
                Of::Work | Of::EvenedWork(_) => (&cell.work, view.what_if.work_scale[rank][step]),
                Of::Stalls => (&cell.stalls, 1.0),
            };
            for share in shares {
                let evened = if let Of::EvenedWork(batches) = of { batches.scale(rank, step, share.name) } else { 1.0 };
                seen.entry(share.name).or_default().push(NamedTime { time: share.time * scale * evened, ..*share });
            }
            if view.has_all_to_alls && !matches!(of, Of::Stalls) {
                places.push(Vec::from_iter(experts::work_by_place(view.job, rank, step).iter().map(|ns| ns * scale)));
            }
            cells += 1;
        }
    }
    let typical = |shares: Vec<NamedTime>| {
        let median = |figure: fn(&NamedTime) -> f64| {
            stats::median(shares.iter().map(figure).chain(std::iter::repeat(0.0)).take(cells))
        };
        Typical { count: median(|share| share.count), time: median(|share| share.time) }
    };
    let count = stats::mode(places.iter().map(Vec::len)).unwrap_or(0);
    let in_place = |place| stats::median(places.iter().filter(|work| work.len() == count).map(|work| work[place]));
    Profile {
        names: seen.into_iter().map(|(name, shares)| (name, typical(shares))).collect(),
        places: (0..count).map(in_place).collect(),
    }
}

/// By how much each name takes longer in `slow`, most first.
pub(crate) fn excesses(slow: &Profile, normal: &Profile) -> Vec<(Name, f64)> {
    let excess = |(name, own): (&Name, &Typical)| (*name, own.time - normal.time_of(*name));
    let mut excesses: Vec<(Name, f64)> = slow.names.iter().map(excess).filter(|(_, excess)| *excess > 0.0).collect();
    excesses.sort_by(|a, b| b.1.total_cmp(&a.1));
    excesses
}

/// The few names that matter among `excesses`.
pub(crate) fn carriers(job: &Job, mut excesses: Vec<(Name, f64)>) -> Vec<(Name, f64)> {
    let most = excesses.first().map_or(0.0, |first| first.1);
    excesses.retain(|(_, excess)| *excess >= job.thresholds.attribution.min_name_share * most);
    excesses.truncate(MAX_NAMES);
    excesses
}

/// The host functions that keep the device waiting longer in `slow`. Those that only wait themselves are symptoms.
pub(crate) fn stalling_functions(view: &JobView, slow: &Profile, normal: &Profile) -> Vec<(Name, f64)> {
    let mut excesses = excesses(slow, normal);
    excesses.retain(|(name, _)| !view.job.is_a_wait(*name));
    carriers(view.job, excesses)
}

/// Why some work takes longer than other work.
pub(crate) struct WorkDifference {
    pub(crate) names: Vec<(Name, f64)>,
    /// The slow total over the normal one.
    pub(crate) ratio: f64,
    /// The share of the excess that comes from more calls, not slower ones.
    pub(crate) from_calls: f64,
    /// The share of the excess in calls that are slower by at least the ratio that was asked for.
    pub(crate) from_slow_calls: f64,
    /// Where the excess lies in the experts, the ratio of the other work.
    pub(crate) ratio_beside_experts: Option<f64>,
    /// Whether the excess is between a CPU's operators, in a function that normally takes next to no time.
    pub(crate) is_between_operators: bool,
}

impl WorkDifference {
    pub(crate) fn fault(&self, job: &Job) -> Fault {
        match self {
            _ if self.is_between_operators => Fault::LateHost,
            _ if self.from_calls >= job.thresholds.detection.dominant_share => Fault::MoreWork,
            _ if self.ratio_beside_experts.is_some() => Fault::HotExperts,
            _ => Fault::SlowWork,
        }
    }

    pub(crate) fn between(view: &JobView, slow: &Profile, normal: &Profile, slow_call_ratio: f64) -> Self {
        let attribution = &view.thresholds().attribution;
        let (mut from_calls, mut from_slow_calls) = (0.0, 0.0);
        for (name, own) in &slow.names {
            let usual = normal.names.get(name).copied().unwrap_or_default();
            let at_usual_speed = if usual.count > 0.0 { usual.time * own.count / usual.count } else { own.time };
            from_calls += at_usual_speed - usual.time;
            if own.time >= slow_call_ratio * at_usual_speed {
                from_slow_calls += own.time - at_usual_speed;
            }
        }
        let is_missing = |(name, _): &(&Name, &Typical)| !slow.names.contains_key(*name);
        let missing = stats::sum(normal.names.iter().filter(is_missing).map(|(_, usual)| usual.time));
        let (total, usual_total) = (slow.time(), normal.time());
        let excess = total - usual_total;
        let names = carriers(view.job, excesses(slow, normal));
        let is_stall = |(name, ns): &(Name, f64)| {
            let meaning = view.job.names.meaning(*name);
            let usual = normal.time_of(*name);
            !meaning.is_operator
                && !meaning.is_class
                && *ns >= attribution.stall_share * excess
                && usual < attribution.max_usual_stall * usual_total.min(*ns)
        };
        // A phase's name says where in the step it is, as a kernel's does not.
        let in_experts = |profile: &Profile| {
            let phases = profile.names.iter().filter(|(name, _)| view.job.names.meaning(**name).is(Role::Expert));
            stats::sum(phases.filter(|_| view.job.depth.is_phases()).map(|(_, typical)| typical.time))
        };
        let by_phase = || {
            let experts = (in_experts(slow), in_experts(normal));
            experts::ratio_of_other_phases(view.thresholds(), experts, (total - experts.0, usual_total - experts.1))
        };
        Self {
            is_between_operators: view.job.depth == Depth::Operators && names.first().is_some_and(is_stall),
            names,
            ratio: total / usual_total,
            from_calls: (from_calls - missing) / excess,
            from_slow_calls: from_slow_calls / excess,
            ratio_beside_experts: experts::ratio_elsewhere(view.thresholds(), &slow.places, &normal.places)
                .or_else(by_phase),
        }
    }
}
