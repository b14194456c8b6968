//! Looks for a pipeline stage whose work grows against the other stages' from some step on.
//!
//! A stage gets no new layers during a run, so its devices have slowed. Comparing peers misses that if all of them
//! have. All stages get the same batches, so this works even where those differ from step to step.

use lagline_core::Result;

use crate::detect::candidate::Candidate;
use crate::detect::detector::Detector;
use crate::detect::shared::breakdown::{self, Of, WorkDifference};
use crate::detect::shared::episode::{self, Bar, Episode};
use crate::detect::shared::stages::{compared, scaled_down, work_of_stages};
use crate::detect::view::JobView;
use crate::report::Pattern;
use crate::stats;
use crate::thresholds::Thresholds;
use crate::tracker::candidates::{are_alike, merged};

pub(super) struct SlowingStage;

impl Detector for SlowingStage {
    fn name(&self) -> &str {
        "slowing_stage"
    }

    fn detect(&self, view: &JobView) -> Result<Vec<Candidate>> {
        let Thresholds { compute, stage_balance, .. } = view.thresholds();
        let relative =
            |stage: Vec<f64>| stage.iter().map(|work| work / episode::at_first(view.thresholds(), &stage)).collect();
        let stages: Vec<Vec<f64>> = work_of_stages(view).into_iter().map(relative).collect();
        let (_, excess) = compared(&stages, compute.tolerance);
        let bar = Bar { noise: stats::noise(&excess), floor: compute.min_call_ratio - 1.0 };
        let slowing = |((peers, stage), excess): ((&Vec<usize>, &Vec<f64>), &Vec<f64>)| {
            let Episode { steps, level, pattern } =
                episode::find(view.thresholds(), excess, bar).filter(|episode| episode.pattern == Pattern::Onset)?;
            let before: Vec<usize> = (0..steps[0]).collect();
            let mean = |steps: &[usize]| stats::mean(steps.iter().map(|&step| stage[step]));
            let profile = |steps: &[usize]| breakdown::profile(view, peers, steps, Of::Work);
            let (slow, normal) = (profile(&steps), profile(&before));
            let difference = WorkDifference::between(view, &slow, &normal, 1.0);
            // It also stands out if the others have become faster.
            (view.job.depth.sees_work() && mean(&steps) >= (1.0 + level * stage_balance.min_own_growth) * mean(&before))
                .then(|| Candidate {
                    ratio: 1.0 + level,
                    excess: level * normal.time(),
                    adjustments: scaled_down(peers, &steps, level),
                    is_against_peers: false,
                    names: difference.names.clone(),
                    ..Candidate::of(difference.fault(view.job), peers.clone(), steps, pattern)
                })
        };
        Ok(merged(std::iter::zip(&view.job.peers, &stages).zip(&excess).filter_map(slowing).collect(), |a, b| {
            are_alike(view.job, a, b)
        }))
    }
}
