//! Takes the size of each batch out of the work, so that a slow device shows among uneven batches.
//!
//! A larger batch lengthens each kernel by its own power: attention most, the optimizer not at all. A slow device
//! lengthens all kernels alike, or a few. So the steady kernels give a device's pace, and the others then its batch.

use itertools::iproduct;

use super::sampling::{MAX_SAMPLED_RANKS, MAX_SAMPLED_STEPS, sample};
use crate::detect::view::JobView;
use crate::job::{Grid, OrderedMap, RankStep, group_by};
use crate::names::Name;
use crate::stats;
use crate::thresholds::Thresholds;

/// The batches of one stage.
pub(crate) struct Batches {
    kernels: OrderedMap<Name, Kernel>,
    /// The logarithm of each batch's size, by rank and step.
    sizes: foldhash::HashMap<(usize, usize), f64>,
}

struct Kernel {
    /// The logarithm of its time on a healthy device, with a small batch.
    base: f64,
    power: f64,
}

impl Batches {
    /// With each rank's `work` as it would be with batches of the usual size; `None` if they are even anyway.
    pub(crate) fn among(view: &JobView, peers: &[usize], work: &Grid) -> Option<(Self, Grid)> {
        let batch_model = &view.thresholds().batch_model;
        let noise = noise_of(work, peers);
        if !view.job.depth.sees_work()
            || view.judged.len() < batch_model.min_steps
            || noise.is_nan()
            || noise < batch_model.min_noise
        {
            return None;
        }
        let mut batches = Self { kernels: kernels(view, peers)?, sizes: Default::default() };
        for (rank, step, cell) in cells(view, peers, &view.judged) {
            batches.sizes.insert((rank, step), batches.size_of(view, cell));
        }
        let usual = stats::median(batches.sizes.values().copied());
        batches.sizes.values_mut().for_each(|size| *size -= usual);

        let mut evened = work.clone();
        for (rank, step, cell) in cells(view, peers, &view.judged) {
            let times = cell.work.iter().map(|share| share.time * batches.scale(rank, step, share.name));
            evened[rank][step] = stats::sum(times) * view.what_if.work_scale[rank][step];
        }
        (noise_of(&evened, peers) <= batch_model.max_residual * noise).then_some((batches, evened))
    }

    /// What brings a kernel's time to that with a batch of the usual size.
    pub(crate) fn scale(&self, rank: usize, step: usize, name: Name) -> f64 {
        let growth =
            self.sizes.get(&(rank, step)).zip(self.kernels.get(&name)).map(|(size, kernel)| size * kernel.power);
        growth.filter(|growth| growth.is_finite()).map_or(1.0, |growth| (-growth).exp())
    }

    /// Faults only lengthen kernels, so the least lengthened ones are believed.
    fn size_of(&self, view: &JobView, cell: &RankStep) -> f64 {
        let Thresholds { batch_model, detection, .. } = view.thresholds();
        let growths = || {
            let known = cell.work.iter().filter_map(|share| Some((share.time, self.kernels.get(&share.name)?)));
            known.map(|(time, kernel)| (time.ln() - kernel.base, kernel.power))
        };
        let steady = growths().filter(|(_, power)| *power <= batch_model.max_steady_power).map(|(growth, _)| growth);
        let pace = Some(stats::quantile(steady, detection.low_quantile)).filter(|pace| pace.is_finite()).unwrap_or(0.0);
        let measuring = growths().filter(|(_, power)| *power >= batch_model.min_batch_power);
        stats::quantile(measuring.map(|(growth, power)| (growth - pace) / power), detection.low_quantile)
    }
}

fn cells<'a>(
    view: &'a JobView,
    ranks: &'a [usize],
    steps: &'a [usize],
) -> impl Iterator<Item = (usize, usize, &'a RankStep)> {
    iproduct!(ranks, steps).filter_map(|(&rank, &step)| Some((rank, step, view.job.rank_step(rank, step)?)))
}

fn noise_of(work: &Grid, peers: &[usize]) -> f64 {
    let series = |&rank: &usize| work[rank].iter().map(|work| work.ln()).collect::<Vec<f64>>();
    stats::noise(sample(peers, MAX_SAMPLED_RANKS * 2).iter().map(series))
}

fn kernels(view: &JobView, peers: &[usize]) -> Option<OrderedMap<Name, Kernel>> {
    let batch_model = &view.thresholds().batch_model;
    let (ranks, steps) = (sample(peers, MAX_SAMPLED_RANKS), sample(&view.judged, MAX_SAMPLED_STEPS));
    let cells: Vec<&RankStep> = cells(view, &ranks, &steps).map(|(.., cell)| cell).collect();
    let timed = cells.iter().flat_map(|cell| cell.work.iter().filter(|share| share.time > 0.0));
    let mut times = group_by(timed.map(|share| (share.name, share.time)));
    let total = stats::sum(cells.iter().map(|cell| cell.busy));
    times.retain(|_, times| {
        times.len() == cells.len() && stats::sum(times.iter().copied()) >= batch_model.min_kernel_share * total
    });

    // Changes from one step to the next leave out what a fault adds for good.
    let changes = |times: &[f64]| times.windows(2).map(|pair| (pair[1] / pair[0]).ln()).collect::<Vec<f64>>();
    let sway = |times: &Vec<f64>| stats::robust_sigma(changes(times)) * stats::median(times.iter().copied());
    let lead = changes(times.values().max_by(|a, b| sway(a).total_cmp(&sway(b)))?);
    let usual = stats::median(lead.iter().map(|change| change.abs()));
    let large: Vec<usize> = (0..lead.len()).filter(|&place| lead[place].abs() >= usual).collect();
    // The lightest steps are those of healthy devices.
    let light = stats::quantile(cells.iter().map(|cell| cell.busy), batch_model.light_steps);
    let kernel = |times: &[f64]| {
        let (changes, times) = (changes(times), std::iter::zip(times, &cells));
        Kernel {
            base: stats::mean(times.filter(|(_, cell)| cell.busy <= light).map(|(time, _)| time.ln())),
            power: stats::median(large.iter().map(|&place| changes[place] / lead[place])),
        }
    };
    Some(times.iter().map(|(name, times)| (*name, kernel(times))).collect())
}
