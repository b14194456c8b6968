//! Groups whose transfers take longer than those of groups like them.

use super::candidate::{Candidate, Fault};
use super::episode::{self, Bar};
use super::suspects::{SlowGroup, suspects};
use super::transfers::{Channel, Family};
use super::{JobView, breakdown};
use crate::job::{Basis, Job, OrderedMap, group_by};
use crate::names::Name;
use crate::replay::Adjustment;
use crate::report::Pattern;
use crate::stats;

const LEAST_EXCESS: f64 = 0.25;
/// Stages hold different parameters, so without payload sizes only this much tells a slow link from a larger message.
const LEAST_EXCESS_ACROSS_STAGES: f64 = 1.0;
/// A collective this short carries next to no data.
const BARRIER_NS: f64 = 300e3;

/// Slow transfers of one channel.
pub(super) struct SlowChannel {
    pub(super) name: Name,
    pub(super) steps: Vec<usize>,
    pub(super) pattern: Pattern,
    pub(super) ratio: f64,
    pub(super) matches: Vec<usize>,
}

impl SlowChannel {
    pub(super) fn new(family: &Family, channel: &Channel, steps: Vec<usize>, pattern: Pattern, ratio: f64) -> Self {
        let matches = channel.samples.iter().filter(|sample| steps.binary_search(&sample.step).is_ok());
        Self { name: family.name, matches: matches.map(|sample| sample.matched).collect(), steps, pattern, ratio }
    }
}

pub(super) fn slow_groups(view: &JobView) -> Vec<Candidate> {
    if view.judged.len() < 3 || view.sees_too_few_ranks() {
        return Vec::new();
    }
    let mut slow = Vec::new();
    for (family, channels) in &view.transfers.families {
        let channels: Vec<&Channel> =
            channels.iter().chain(view.transfers.partial.get(family).into_iter().flatten()).collect();
        let stage = |channel: &Channel| view.job.ranks[channel.rank].stage;
        let is_p2p = channels[0]
            .samples
            .first()
            .is_some_and(|sample| view.job.ops[view.job.matches[sample.matched].ops[0]].is_p2p);
        if family.size_class.is_some() || is_p2p {
            slow.extend(among(view, family, &channels, LEAST_EXCESS));
            continue;
        }
        let stages = group_by(channels.iter().map(|&channel| (stage(channel), channel)));
        let within: Vec<SlowChannel> =
            stages.values().flat_map(|stage| among(view, family, stage, LEAST_EXCESS)).collect();
        // A barrier of all stages can be taken for one group in each, and then the wait for the last stage looks like a transfer.
        let is_brief =
            |channel: &&Channel| stats::median(channel.samples.iter().map(|sample| sample.time)) < BARRIER_NS;
        let may_be_a_barrier = family.is_inferred() && channels.iter().any(is_brief);
        if within.is_empty() && stages.len() > 1 && !may_be_a_barrier && view.job.records_waits() {
            slow.extend(among(view, family, &channels, LEAST_EXCESS_ACROSS_STAGES));
        }
        slow.extend(within);
    }
    let mut faults: Vec<(Candidate, Vec<SlowChannel>)> = Vec::new();
    for channel in slow {
        let span = Candidate::of(Fault::SlowTransfer, Vec::new(), channel.steps.clone(), channel.pattern);
        match faults.iter_mut().find(|(first, _)| first.coincides_with(&span)) {
            Some((_, channels)) => channels.push(channel),
            None => faults.push((span, vec![channel])),
        }
    }
    faults
        .iter()
        .filter_map(|(_, channels)| candidate_of(view.job, channels))
        .filter(|candidate| !candidate.ranks.is_empty())
        .collect()
}

fn among(view: &JobView, family: &Family, channels: &[&Channel], floor: f64) -> Vec<SlowChannel> {
    let steps = view.job.steps.len();
    let series: Vec<Vec<f64>> =
        channels.iter().map(|channel| channel.series(steps, &view.what_if.transfer_scale)).collect();
    let normal = |step: usize| match view.exclusions[step] {
        None => stats::baseline(series.iter().map(|series| series[step]), |time| 0.1 * time),
        Some(_) => f64::NAN,
    };
    let normal: Vec<f64> = (0..steps).map(normal).collect();
    let excess: Vec<Vec<f64>> =
        series.iter().map(|series| (0..steps).map(|step| series[step] / normal[step] - 1.0).collect()).collect();
    // Noise grows with the level, so it is measured on a logarithmic scale.
    let logarithms: Vec<Vec<f64>> = series.iter().map(|series| series.iter().map(|time| time.ln()).collect()).collect();
    let noise = stats::noise(logarithms.iter().map(Vec::as_slice));
    let usual_calls = stats::median(channels.iter().map(|channel| channel.calls_per_step));
    let slow = |(channel, excess): (&&Channel, &Vec<f64>)| {
        let episode = episode::find(excess, Bar { noise, floor: floor.max(2.0 * noise) })?;
        // Without sizes, a channel that is used another number of times carries something else.
        let is_comparable =
            family.size_class.is_some() || (0.45..2.2).contains(&(channel.calls_per_step / usual_calls));
        is_comparable.then(|| SlowChannel::new(family, channel, episode.steps, episode.pattern, 1.0 + episode.level))
    };
    std::iter::zip(channels, &excess).filter(|(channel, _)| channel.is_whole).filter_map(slow).collect()
}

/// One fault for these channels, in the smallest set of ranks that must hold it.
pub(super) fn candidate_of(job: &Job, channels: &[SlowChannel]) -> Option<Candidate> {
    let mut ratios: OrderedMap<usize, (Name, f64)> = OrderedMap::default();
    for channel in channels {
        ratios.extend(channel.matches.iter().map(|&matched| (matched, (channel.name, channel.ratio))));
    }
    let groups = group_by(ratios.keys().map(|&matched| (job.members(&job.matches[matched]), matched)));
    // Groups that are inferred come out wrong now and then; the true ones keep coming back.
    let most = groups.values().map(Vec::len).max()?;
    let is_real = |matches: &Vec<usize>| {
        job.matches[matches[0]].basis == Basis::Recorded || 4 * matches.len() >= most.min(2 * job.steps.len())
    };
    let lost_in = |matched: &usize| job.matches[*matched].transfer * (1.0 - 1.0 / ratios[matched].1);
    let group = |(members, matches): (&Vec<usize>, &Vec<usize>)| SlowGroup {
        members: members.clone(),
        excess: stats::median(matches.iter().map(|matched| ratios[matched].1)) - 1.0,
        lost: stats::sum(matches.iter().map(lost_in)),
    };
    let groups: Vec<SlowGroup> = groups.iter().filter(|(_, matches)| is_real(matches)).map(group).collect();

    let longest = channels.iter().max_by_key(|channel| channel.steps.len())?;
    let mut lost: OrderedMap<Name, f64> = OrderedMap::default();
    for (matched, (name, _)) in &ratios {
        *lost.entry(*name).or_default() += lost_in(matched) / (longest.steps.len() * groups.len()) as f64;
    }
    lost.sort_by(|_, a, _, b| b.total_cmp(a));
    Some(Candidate {
        ratio: stats::median(channels.iter().map(|channel| channel.ratio)),
        excess: stats::sum(lost.values().copied()),
        names: breakdown::carriers(lost.into_iter().collect()),
        adjustments: ratios
            .iter()
            .map(|(&matched, (_, ratio))| Adjustment::ScaleTransfer { matched, by: 1.0 / ratio })
            .collect(),
        ..Candidate::of(Fault::SlowTransfer, suspects(job, groups), longest.steps.clone(), longest.pattern)
    })
}
