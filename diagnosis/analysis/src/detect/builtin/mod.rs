//! The built-in detectors, one in each file.

mod costly_pause;
mod drift;
mod late_host;
mod long_stage;
mod outlier;
mod pace_shift;
mod pace_stall;
mod slow_compute;
mod slow_kernel;
mod slow_network;
mod slow_restart;
mod slowing_stage;
mod spike;
mod starvation;
mod step_shift;
mod uneven_data;

use self::slow_compute::SlowCompute;
use super::detector::Detector;

/// The built-in detectors, in the order in which they run after the users' own.
///
/// Those that compare ranks with their peers come before those that compare steps with other steps.
///
/// | name | looks for | its thresholds |
/// |---|---|---|
/// | `drift` | time that keeps growing | `drift_findings` |
/// | `slow_compute`, in three passes | ranks whose work takes longer than their peers' | `compute`, `batch_model`, `hot_experts` |
/// | `slow_kernel` | one kernel whose distribution differs on one rank, by KDE and W1 | `slow_kernel` |
/// | `late_host` | ranks whose device idles longer than their peers' | `late_host` |
/// | `slow_network` | groups whose transfers take longer than similar groups' | `network` |
/// | `slowing_stage` | a pipeline stage whose devices have all slowed | `stage_balance` |
/// | `uneven_data` | work that differs from batch to batch | `uneven_data` |
/// | `long_stage` | a pipeline stage with more work | `stage_balance` |
/// | `starvation` | a loader that is too slow for all ranks | `starvation` |
/// | `step_shift` | steps that become slower and stay so | `step_shifts` |
/// | `pace_shift` | the same where only the whole job's step times are known | `pace` |
/// | `slow_restart` | a run that is slower than the one it resumes | `step_shifts` |
/// | `spike` | single slow steps | `step_spikes` |
/// | `pace_stall` | the same where only the whole job's step times are known | `pace` |
/// | `costly_pause` | a wait at the start of each epoch, and pauses that keep growing | `pauses` |
/// | `outlier` | any rank that still stands out | `outliers` |
pub const BUILT_IN: &[&dyn Detector] = &[
    &drift::Drifts,
    &SlowCompute::AmidUnevenData,
    &SlowCompute::Plain,
    &SlowCompute::OnTop,
    &slow_kernel::SlowKernel,
    &late_host::LateHost,
    &slow_network::SlowNetwork,
    &slowing_stage::SlowingStage,
    &uneven_data::UnevenData,
    &long_stage::LongStage,
    &starvation::Starvation,
    &step_shift::StepShift,
    &pace_shift::PaceShift,
    &slow_restart::SlowRestart,
    &spike::Spikes,
    &pace_stall::PaceStall,
    &costly_pause::CostlyPause,
    &outlier::Outlier,
];
