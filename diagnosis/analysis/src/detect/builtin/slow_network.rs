//! Looks for groups whose transfers take longer than those of similar groups.
//!
//! A transfer is timed from the arrival of its last member, so a late rank does not lengthen it. A slow link does.

use lagline_core::Result;

use crate::detect::candidate::{Candidate, Fault};
use crate::detect::detector::Detector;
use crate::detect::shared::episode::{self, Bar};
use crate::detect::shared::links::{SlowChannel, candidate_of};
use crate::detect::shared::transfers::{Channel, Family};
use crate::detect::view::JobView;
use crate::job::group_by;
use crate::stats;
use crate::thresholds::Thresholds;
use crate::tracker::candidates::coincide;

pub(super) struct SlowNetwork;

impl Detector for SlowNetwork {
    fn name(&self) -> &str {
        "slow_network"
    }

    fn detect(&self, view: &JobView) -> Result<Vec<Candidate>> {
        let Thresholds { detection, network, .. } = view.thresholds();
        if view.judged.len() < detection.min_steps || view.sees_too_few_ranks() {
            return Ok(Vec::new());
        }
        let mut slow = Vec::new();
        for (family, channels) in &view.transfers.families {
            let channels: Vec<&Channel> =
                channels.iter().chain(view.transfers.partial.get(family).into_iter().flatten()).collect();
            let stage = |channel: &Channel| view.job.ranks[channel.rank].stage;
            let is_p2p = channels[0]
                .samples
                .first()
                .is_some_and(|sample| view.job.first_op(&view.job.matches[sample.matched]).is_p2p);
            if family.size_class.is_some() || is_p2p {
                slow.extend(among(view, family, &channels, network.min_excess));
                continue;
            }
            let stages = group_by(channels.iter().map(|&channel| (stage(channel), channel)));
            let within: Vec<SlowChannel> =
                stages.values().flat_map(|stage| among(view, family, stage, network.min_excess)).collect();
            // A barrier of all stages can be taken for one group in each, and then the wait for the last stage looks like a transfer.
            let is_brief = |channel: &&Channel| {
                stats::median(channel.samples.iter().map(|sample| sample.time)) < network.barrier_ns
            };
            let may_be_a_barrier = family.is_inferred() && channels.iter().any(is_brief);
            if within.is_empty() && stages.len() > 1 && !may_be_a_barrier && view.job.records_waits() {
                slow.extend(among(view, family, &channels, network.min_excess_across_stages));
            }
            slow.extend(within);
        }
        let mut faults: Vec<(Candidate, Vec<SlowChannel>)> = Vec::new();
        for channel in slow {
            let span = Candidate::of(Fault::SlowTransfer, Vec::new(), channel.steps.clone(), channel.pattern);
            match faults.iter_mut().find(|(first, _)| coincide(view.job, first, &span)) {
                Some((_, channels)) => channels.push(channel),
                None => faults.push((span, vec![channel])),
            }
        }
        Ok(faults
            .iter()
            .filter_map(|(_, channels)| candidate_of(view.job, channels))
            .filter(|candidate| !candidate.ranks.is_empty())
            .collect())
    }
}

fn among(view: &JobView, family: &Family, channels: &[&Channel], floor: f64) -> Vec<SlowChannel> {
    let Thresholds { detection, network, .. } = view.thresholds();
    let steps = view.job.steps.len();
    let series: Vec<Vec<f64>> =
        channels.iter().map(|channel| channel.series(steps, &view.what_if.transfer_scale)).collect();
    let normal = |step: usize| match view.exclusions[step] {
        None => stats::baseline(series.iter().map(|series| series[step]), |time| network.tolerance * time),
        Some(_) => f64::NAN,
    };
    let normal: Vec<f64> = (0..steps).map(normal).collect();
    let excess: Vec<Vec<f64>> =
        series.iter().map(|series| (0..steps).map(|step| series[step] / normal[step] - 1.0).collect()).collect();
    // Noise grows with the level, so it is measured on a logarithmic scale.
    let logarithms: Vec<Vec<f64>> = series.iter().map(|series| series.iter().map(|time| time.ln()).collect()).collect();
    let noise = stats::noise(&logarithms);
    let usual_calls = stats::median(channels.iter().map(|channel| channel.calls_per_step));
    let slow = |(channel, excess): (&&Channel, &Vec<f64>)| {
        let episode =
            episode::find(view.thresholds(), excess, Bar { noise, floor: floor.max(detection.floor_sigmas * noise) })?;
        // Without sizes, a channel that is used another number of times carries something else.
        let is_comparable = family.size_class.is_some()
            || (1.0 / network.max_calls_ratio..network.max_calls_ratio)
                .contains(&(channel.calls_per_step / usual_calls));
        is_comparable.then(|| SlowChannel::new(family, channel, episode.steps, episode.pattern, 1.0 + episode.level))
    };
    std::iter::zip(channels, &excess).filter(|(channel, _)| channel.is_whole).filter_map(slow).collect()
}
