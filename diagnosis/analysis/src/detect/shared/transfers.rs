//! Transfer times, sorted into series that can be compared.

use itertools::Itertools;

use crate::job::{Basis, Job, Match, Op, OrderedMap, group_by};
use crate::names::Name;
use crate::stats;

/// Exchanges that should take equally long wherever they run.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Family {
    pub(crate) name: Name,
    /// The payload's power of two.
    pub(crate) size_class: Option<u32>,
    /// Where the group is recorded: its size, how many hosts it spans, and which of the rank's groups it is.
    group: Option<(usize, usize, usize)>,
    /// Without a recorded group or payload, the stream is all that tells one use of a name from another.
    stream: Option<i32>,
    /// An all-to-all within a stage runs under the same name as a send between two.
    crosses_stages: bool,
}

impl Family {
    pub(crate) fn is_inferred(&self) -> bool {
        self.group.is_none()
    }
}

/// The exchanges of one family on one rank, or for sends, on one link.
pub(crate) struct Channel {
    pub(crate) rank: usize,
    /// Its matches, each with its step and its transfer time, scaled to the middle of its size class.
    pub(crate) samples: Vec<Sample>,
    pub(crate) calls_per_step: f64,
    /// Whether all members of its group were recorded.
    pub(crate) is_whole: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Sample {
    pub(crate) matched: usize,
    pub(crate) step: usize,
    pub(crate) time: f64,
}

pub(crate) struct Transfers {
    pub(crate) families: OrderedMap<Family, Vec<Channel>>,
    /// The groups of each family that lack a member. Their times may hold a wait, so they only show how fast it can be.
    pub(crate) partial: OrderedMap<Family, Vec<Channel>>,
}

impl Transfers {
    pub(crate) fn new(job: &Job) -> Self {
        let hosts_spanned = |ops: &[usize]| {
            ops.iter().map(|&op| job.ranks[job.ops[op].rank].host).collect::<foldhash::HashSet<_>>().len()
        };
        let crosses_stages = |ops: &[usize]| !ops.iter().map(|&op| job.ranks[job.ops[op].rank].stage).all_equal();
        let bytes = |ops: &[usize]| ops.iter().filter_map(|&op| job.ops[op].bytes).max();
        let of_match =
            |matched: &Match| (hosts_spanned(&matched.ops), crosses_stages(&matched.ops), bytes(&matched.ops));
        let facts: Vec<(usize, bool, Option<i64>)> = job.matches.iter().map(of_match).collect();

        let mut families: OrderedMap<Family, Vec<Channel>> = OrderedMap::default();
        for (rank, ops) in job.ranks.iter().map(|rank| &job.ops[rank.ops.clone()]).enumerate() {
            let mut groups_of_name: OrderedMap<Name, OrderedMap<Option<Name>, ()>> = OrderedMap::default();
            let mut channels: OrderedMap<(Family, Option<usize>), Vec<Sample>> = OrderedMap::default();
            // Where ranks are missing, groups that lack one are set apart below.
            let has_no_wait = |op: &&Op| job.may_lack_ranks() || job.whole_match(op).is_some();
            for (op, index) in ops.iter().filter(has_no_wait).filter_map(|op| Some((op, op.matched?))) {
                let (matched, (hosts, crosses_stages, bytes)) = (&job.matches[index], facts[index]);
                let bytes = bytes.filter(|bytes| *bytes > 0);
                let groups = groups_of_name.entry(op.name).or_default();
                let nth_group = if op.is_p2p { 0 } else { groups.insert_full(op.comm, ()).0 };
                let size = if op.is_p2p { 2 } else { matched.ops.len() };
                let family = Family {
                    name: op.name,
                    size_class: bytes.map(i64::ilog2),
                    group: (matched.basis == Basis::Recorded || op.is_p2p).then_some((size, hosts, nth_group)),
                    stream: (matched.basis == Basis::EndTime && !op.is_p2p).then_some(op.stream),
                    crosses_stages,
                };
                let scale = bytes.map_or(1.0, |bytes| 1.5 * (1u64 << bytes.ilog2()) as f64 / bytes as f64);
                let sample = Sample { matched: index, step: op.step, time: matched.transfer * scale };
                channels.entry((family, job.partner(op).filter(|_| op.is_p2p))).or_default().push(sample);
            }
            for ((family, _), samples) in channels {
                let calls_per_step =
                    stats::median(samples.chunk_by(|a, b| a.step == b.step).map(|step| step.len() as f64));
                families.entry(family).or_default().push(Channel { rank, samples, calls_per_step, is_whole: true });
            }
        }
        let partial =
            if job.may_lack_ranks() { take_partial_groups(job, &mut families) } else { OrderedMap::default() };
        Self { families, partial }
    }
}

/// A member that was not recorded may have been late, and that would look just like a slow transfer.
fn take_partial_groups(job: &Job, families: &mut OrderedMap<Family, Vec<Channel>>) -> OrderedMap<Family, Vec<Channel>> {
    let purpose = |family: &Family| {
        (family.name, family.size_class, family.stream, family.crosses_stages, family.group.map(|(.., nth)| nth))
    };
    let size = |sample: &Sample| job.matches[sample.matched].ops.len();
    let usual_size = |channel: &Channel| stats::mode(channel.samples.iter().map(size)).unwrap_or(0);
    let sizes = families
        .iter()
        .flat_map(|(family, channels)| channels.iter().map(move |channel| (purpose(family), usual_size(channel))));
    let mut sizes = group_by(sizes);
    sizes.values_mut().for_each(|sizes| sizes.sort_unstable());
    let mut partial: OrderedMap<Family, Vec<Channel>> = OrderedMap::default();
    for (family, channels) in families.iter_mut() {
        // Not quite the largest: a few ranks that each lack their partners can pass for one group.
        let sizes = &sizes[&purpose(family)];
        let full =
            sizes[((sizes.len() as f64 * job.thresholds.network.full_group_quantile) as usize).min(sizes.len() - 1)];
        let could_be_whole = full < job.ranks.len() && (!job.lacks_ranks() || job.size().is_multiple_of(full));
        let lacks_a_few = |channel: &mut Channel| (full / 2 + 1..full).contains(&usual_size(channel));
        partial
            .entry(Family { group: family.group.map(|(_, hosts, nth)| (full, hosts, nth)), ..*family })
            .or_default()
            .extend(channels.extract_if(.., lacks_a_few).map(|channel| Channel { is_whole: false, ..channel }));
        let is_whole = |sample: &Sample| match &job.matches[sample.matched] {
            matched if job.ops[matched.ops[0]].is_p2p => matched.basis == Basis::Recorded,
            matched => could_be_whole && matched.ops.len() == full,
        };
        channels.iter_mut().for_each(|channel| channel.samples.retain(is_whole));
        channels.retain(|channel| !channel.samples.is_empty());
    }
    families.retain(|_, channels| !channels.is_empty());
    partial
}

impl Channel {
    /// The mean time of one transfer in each step, with the adjustments so far.
    pub(crate) fn series(&self, steps: usize, scales: &[f64]) -> Vec<f64> {
        let mut sums = vec![(0.0, 0.0); steps];
        for sample in &self.samples {
            let (time, count) = &mut sums[sample.step];
            (*time, *count) = (*time + sample.time * scales[sample.matched], *count + 1.0);
        }
        sums.into_iter().map(|(time, count)| time / count).collect()
    }
}
