//! Looks for pipeline stages that have more work than the others from the first step on.
//!
//! A pipeline runs at the pace of its longest stage, so the others wait for it in every step.

use lagline_core::Result;

use crate::detect::candidate::{Candidate, Fault, Severity};
use crate::detect::detector::Detector;
use crate::detect::shared::breakdown::{self, Of, Profile};
use crate::detect::shared::episode::{self, Bar, Episode};
use crate::detect::shared::stages::{compared, scaled_down, work_of_stages};
use crate::detect::view::JobView;
use crate::replay::{Adjustment, Trim};
use crate::report::Pattern;
use crate::stats;

pub(super) struct LongStage;

impl Detector for LongStage {
    fn name(&self) -> &str {
        "long_stage"
    }

    fn detect(&self, view: &JobView) -> Result<Vec<Candidate>> {
        let stage_balance = &view.thresholds().stage_balance;
        let (normal, excess) = compared(&work_of_stages(view), stage_balance.tolerance);
        let bar = Bar { noise: stats::noise(&excess), floor: stage_balance.min_excess };
        let steps: Vec<usize> = (0..view.job.steps.len()).collect();
        let mut candidate = Candidate::of(Fault::LongStage, Vec::new(), steps, Pattern::Persistent);
        let (mut others, mut long) = (Vec::new(), Vec::new());
        for (peers, excess) in std::iter::zip(&view.job.peers, &excess) {
            match episode::find(view.thresholds(), excess, bar)
                .filter(|_| episode::at_first(view.thresholds(), excess) >= stage_balance.min_excess)
            {
                Some(Episode { level, .. }) => long.push((peers, level)),
                None => others.extend(peers),
            }
        }
        let profile = |ranks: &[usize]| breakdown::profile(view, ranks, &view.judged, Of::Work);
        let (usual, work, recorded) =
            (profile(&others), view.work_after(&view.what_if_of_stages), view.job.grid(|cell| cell.busy));
        // More layers in one chunk of a stage lengthen all its kernels, but only some of its passes.
        let is_interleaved = view.job.pipeline.is_some_and(|pipeline| pipeline.chunks > Some(1));
        for (peers, level) in long {
            candidate.ranks.extend(peers);
            candidate.ratio = candidate.ratio.max(1.0 + level);
            // A stage in the middle has neither the embedding nor the loss.
            let is_even = !is_interleaved && is_longer_throughout(view, &profile(peers), &usual, level);
            let model = others.get(others.len() / 2).filter(|_| !is_even);
            let Some(&model) = model else {
                candidate.adjustments.extend(scaled_down(peers, &candidate.steps, level));
                continue;
            };
            let usual_work = stats::mean(peers.iter().flat_map(|&rank| work.along(rank, &view.judged)));
            for &rank in peers {
                // What else slows a rank need not slow the extra work too, which is then less of its time.
                let slowness = stats::mean(recorded.along(rank, &view.judged)) / usual_work;
                let by = 1.0
                    - level / (1.0 + level) / if slowness >= 1.0 + stage_balance.min_excess { slowness } else { 1.0 };
                let trim = Trim { model, kept: 1.0 / (1.0 + level) };
                let adjustments =
                    |&step: &usize| [Adjustment::ScaleWork { rank, step, by }, Adjustment::Trim { rank, step, trim }];
                candidate.adjustments.extend(candidate.steps.iter().flat_map(adjustments));
            }
        }
        if candidate.ranks.is_empty() {
            return Ok(Vec::new());
        }
        candidate.ranks.sort_unstable();
        if (!view.job.depth.sees_work() || view.judged.len() < 2) && candidate.ratio < stage_balance.min_rough_ratio {
            candidate.severity = Severity::Low;
        }
        candidate.names = breakdown::carriers(view.job, breakdown::excesses(&profile(&candidate.ranks), &usual));
        candidate.excess = (candidate.ratio - 1.0) * stats::median(normal);
        Ok(vec![candidate])
    }
}

/// Whether nearly all of the work that both have is longer by most of `level`, as it is with more layers.
/// Two or three phases cannot show that.
fn is_longer_throughout(view: &JobView, own: &Profile, usual: &Profile, level: f64) -> bool {
    let stage_balance = &view.thresholds().stage_balance;
    let shared = || own.names.iter().filter_map(|(name, own)| Some((own.time, usual.names.get(name)?.time)));
    let longer = shared().filter(|(own, usual)| *own >= usual * (1.0 + stage_balance.min_part_excess * level));
    shared().count() >= stage_balance.min_names
        && stats::sum(longer.map(|(_, usual)| usual))
            >= stage_balance.min_longer_work * stats::sum(shared().map(|(_, usual)| usual))
}
