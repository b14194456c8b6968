//! The thresholds of the built-in detectors. A number of sigmas is a multiple of the standard deviation of the noise.

super::declare::sections! {
    /// What several detectors share.
    Detection {
        /// The steps that make a sample. A capture with fewer needs stronger evidence.
        min_steps: Count = 3,
        /// The standard errors by which a level has to stand out. It is high because every rank and range of steps is tried.
        significance: Number = 5.0,
        /// A difference within this many sigmas is noise.
        noise_sigmas: Number = 3.0,
        /// A level below this many sigmas is ignored, however long it lasts.
        floor_sigmas: Number = 2.0,
        /// The same for work and idle time that a CPU timed.
        cpu_floor_sigmas: Number = 1.5,
        /// The most that this floor can be, as a share of the work or of the step.
        max_cpu_floor: Share = 0.25,
        /// The peers needed to estimate how far healthy ranks differ.
        min_peers_for_spread: Count = 8,
        /// With a smaller share of the job's ranks recorded, a difference between them is not a finding.
        min_recorded_ranks: Share = 0.25,
        /// A part accounts for an excess if it has this share of it.
        dominant_share: Share = 0.5,
        /// A rank is a culprit if its excess is this share of the largest.
        culprit_share: Share = 0.4,
        /// The quantile that stands for the low end of a sample.
        low_quantile: Share = 0.25,
        /// The quantile that stands for the high end of a sample.
        high_quantile: Share = 0.8,
        /// The first steps of a series, whose median is its level before any fault.
        initial_steps: Count = 5,
        /// The steps on either side with which a single step is compared.
        neighbours: Count = 8,
    }

    /// Finding the steps over which a series stays high.
    Episodes {
        /// A shorter episode has to reach `detection.significance` in each step.
        long_steps: Count = 8,
        /// An episode that ends within this many steps is intermittent.
        max_passing_steps: Count = 5,
        /// A further episode in the same series needs this multiple of the first one's floor.
        further_floor: Ratio = 3.0,
        /// It also needs this share of the first one's level.
        further_level: Share = 0.15,
        /// A step below this share of an episode's level is a gap in it.
        gap_level: Share = 0.3,
        /// A gap also has to lie this many sigmas below the level.
        gap_sigmas: Number = 4.0,
        /// An episode with this share of gaps is intermittent.
        max_gaps: Share = 0.2,
        /// The most that one low step counts against an episode, in halves of its level.
        max_penalty: Number = 1.5,
        /// The most that one high step counts for it, likewise.
        max_credit: Number = 1.2,
        /// In a running job, two steps can start an episode if each stands out by this many sigmas.
        onset_sigmas: Number = 8.0,
        /// The higher of the two is at most this many times the lower.
        onset_within: Ratio = 1.5,
        /// They are measured from this quantile of the steps before.
        onset_quantile: Share = 0.9,
    }

    /// Steps that are expected to be slow or incomplete, and are not judged.
    ExpectedSteps {
        /// The most steps that warm up.
        max_warm_up_steps: Count = 5,
        /// In a long job, this share of the steps may warm up.
        max_warm_up_share: Share = 0.02,
        /// A first step that is this many times as long as the later ones is warming up.
        warm_up_ratio: Ratio = 1.15,
        /// Slow first steps are a fault, and no warm-up, if at most this share of the ranks have them.
        max_faulty_ranks: Share = 0.25,
        /// A checkpoint or an evaluation excludes its step if it takes this share of a step.
        min_routine_share: Share = 0.01,
        /// One of unknown length excludes its step only if less than this share of the steps have it.
        max_routine_frequency: Share = 0.75,
        /// The next step is excluded too if its excess equals the routine's time within this share.
        next_step_tolerance: Share = 0.5,
        /// A stall is separate from a routine if this share of it adds to the routine's idle time.
        separate_stall_share: Share = 0.9,
        /// The share of the collectives that may lack a member before inferred steps are checked for losses.
        max_incomplete_collectives: Share = 0.1,
        /// A step is incomplete if its number of collectives is off by this factor.
        collective_count_ratio: Ratio = 1.25,
    }

    /// Attributing slow steps to a part of the step, to ranks and to names.
    Attribution {
        /// A part has to account for this share of a step's growth to be its cause.
        min_explained: Share = 0.35,
        /// A name is listed if it has this share of the largest name's excess.
        min_name_share: Share = 0.15,
        /// A host function is listed if it has this share of a rank's excess over its peers.
        min_function_share: Share = 0.05,
        /// A host function is listed if it has this share of a step's growth.
        min_function_growth: Share = 0.1,
        /// A stall is a known overhead if one is among this many of its first names.
        leading_names: Count = 2,
        /// If a device's work is this share of the fast steps, growth in no recorded part is the host's.
        device_coverage: Share = 0.8,
        /// The quantile of the step times that stands for the fast steps.
        fast_quantile: Share = 0.2,
        /// A transfer is blamed if it has grown by this factor.
        min_transfer_ratio: Ratio = 1.2,
        /// It also has to make up this share of the step's growth.
        min_transfer_share: Share = 0.02,
        /// If a larger share of the ranks have a late host, or a drift, no rank is named.
        max_late_ranks: Share = 0.75,
        /// On a CPU, a function is a stall if it has this share of the excess.
        stall_share: Share = 0.7,
        /// Its usual time also has to be below this share of its excess, and of the work.
        max_usual_stall: Share = 0.2,
    }

    /// Ranks whose work takes longer than their peers'.
    Compute {
        /// The work of healthy peers differs by up to this share.
        tolerance: Share = 0.04,
        /// The share that a fault has to add to a rank's work.
        min_excess: Share = 0.025,
        /// The same, of a step, where only collectives were recorded.
        min_excess_by_collectives: Share = 0.06,
        /// The same where those have neither times nor recorded steps.
        min_excess_untimed: Share = 0.25,
        /// The same where only step times were recorded.
        min_excess_by_steps: Share = 0.1,
        /// The excess from which two steps of a running job are enough.
        clear_excess: Share = 0.2,
        /// An episode that has ended needs this many sigmas, since a few long batches in a row also end.
        ended_sigmas: Number = 2.5,
        /// A later jump by this share is a second fault.
        second_fault_excess: Share = 0.08,
        /// A call is slow from this ratio. Healthy devices of one model differ by a few percent.
        min_call_ratio: Ratio = 1.075,
        /// The share of the excess that has to be in slow calls.
        min_slow_call_share: Share = 0.6,
        /// The ratio from which a rank has more work than its peers.
        min_extra_work: Ratio = 1.1,
        /// The calls a step that a short capture needs.
        short_min_calls: Number = 20.0,
        /// The ratio of the work that a short capture needs.
        short_min_ratio: Ratio = 1.15,
        /// The most of its excess that may come from a different number of calls.
        short_max_from_calls: Share = 0.05,
    }

    /// One kernel that is slow on one rank.
    SlowKernel {
        /// The steps that its distribution needs.
        min_steps: Count = 8,
        /// The share of the rank's steps that have to lie in the slow KDE cluster, and of its peers' below it.
        min_separation: Share = 0.9,
        /// The rank's W1 distance from its peers, over theirs from each other.
        min_w1_ratio: Ratio = 5.0,
    }

    /// Taking the size of each batch out of the work.
    BatchModel {
        /// The steps needed to fit it.
        min_steps: Count = 8,
        /// Work that varies by a smaller share from step to step is left as it is.
        min_noise: Share = 0.02,
        /// The model is dropped if it leaves a larger share of that variation.
        max_residual: Share = 0.6,
        /// A kernel that grows by at most this power of the batch measures the device's speed.
        max_steady_power: Number = 0.1,
        /// A kernel that grows by at least this power measures the batch.
        min_batch_power: Number = 0.4,
        /// Kernels with a smaller share of the work are left out.
        min_kernel_share: Share = 0.002,
        /// The lightest share of the steps gives the times of a healthy device.
        light_steps: Share = 0.15,
    }

    /// Telling overloaded experts from a slow device.
    HotExperts {
        /// The other work has less than this share of the experts' relative excess.
        max_excess_elsewhere: Share = 0.3,
        /// The other work has to be this share of all, to be timed.
        min_work_elsewhere: Share = 0.05,
        /// Work between two all-to-alls is ignored below this share of the mean.
        min_segment: Share = 0.2,
    }

    /// Hosts that keep their devices waiting.
    LateHost {
        /// The idle time of healthy peers differs by up to this share of a step.
        tolerance: Share = 0.01,
        /// Extra idle time counts from this share of a step.
        min_excess: Share = 0.02,
        /// Where the hosts set the pace, healthy ones differ by up to this share of their idle time.
        max_usual_spread: Share = 0.2,
        /// The share of one function's excess that has to show as idle time.
        min_idle_share: Share = 0.4,
        /// With noise above this share of the excess, each step is taken to lose the same.
        max_noise_share: Share = 0.25,
    }

    /// A loader that is too slow for all ranks.
    Starvation {
        /// The share of each step that loading has to take.
        min_share: Share = 0.08,
        /// The same on a CPU that runs operators to make its own batches.
        min_share_on_cpu: Share = 0.2,
        /// The same for one gap with no name.
        min_gap_share: Share = 0.25,
        /// A loss that begins at some step needs only this part of those shares.
        onset_discount: Share = 0.4,
        /// One step is taken to lose at most this multiple of the typical loss.
        max_step_loss: Ratio = 2.0,
    }

    /// Groups whose transfers take longer than those of similar groups.
    Network {
        /// The transfers of healthy groups differ by up to this share.
        tolerance: Share = 0.1,
        /// The share by which a transfer has to be longer.
        min_excess: Number = 0.25,
        /// The same between pipeline stages where payloads are unknown, as stages hold different parameters.
        min_excess_across_stages: Number = 1.0,
        /// A shorter collective may be a barrier.
        barrier_ns: Number = 300e3,
        /// Where payloads are unknown, groups are compared only if their numbers of calls are within this factor.
        max_calls_ratio: Ratio = 2.2,
        /// An inferred group has to recur this share as often as the commonest one.
        min_recurrence: Share = 0.25,
        /// Or else it has to recur this many times a step.
        min_calls_per_step: Number = 0.5,
        /// A group that loses a smaller share of what the worst one does may be slow by design.
        min_lost_share: Share = 0.1,
        /// Ranks are the culprits if their groups hold this share of the excess.
        min_shared_excess: Share = 0.9,
        /// Ranks with this share of the worst one's excess are culprits with it.
        tie_share: Share = 0.99,
        /// Where ranks are missing, this quantile of the groups' sizes is taken for the full size.
        full_group_quantile: Share = 0.9,
    }

    /// Work that differs from batch to batch.
    UnevenData {
        /// The steps needed to show it.
        min_steps: Count = 4,
        /// The same where only the stages of whole pipelines are compared; and the microbatches needed within one pipeline.
        min_samples: Count = 12,
        /// Devices with equal work vary by less than this share.
        min_variation: Share = 0.045,
        /// From this variation on, only their work can be the cause.
        clear_variation: Share = 0.1,
        /// The same on a CPU.
        clear_variation_on_cpu: Share = 0.15,
        /// The variation that is enough if two stages have it alike.
        min_shared_variation: Share = 0.015,
        /// The correlation between two stages that shows this.
        min_stage_correlation: Share = 0.8,
        /// One rank's deviation in one step counts up to this share.
        max_deviation: Share = 0.5,
        /// A step is uneven if its ranks' work spans this share of the mean.
        min_range: Share = 0.0675,
        /// The share of the steps that have to be uneven.
        min_uneven_steps: Share = 0.4,
        /// Or else most steps have to have one rank that stands out by this many sigmas.
        outlier_sigmas: Number = 6.0,
        /// A rank is among the slowest of a step with this share of the largest excess.
        lead_share: Share = 0.8,
        /// A rank that is the slowest in a larger share of the uneven steps is a slow rank instead.
        max_leads: Share = 0.85,
        /// Where only collectives were recorded, the share of a step that has to show as work.
        min_visible_work: Share = 0.3,
        /// The correlation between the two kernels that vary most, which noise would not give.
        min_correlation: Share = 0.5,
        /// The same on a CPU.
        min_correlation_on_cpu: Share = 0.85,
        /// The same on a CPU if the variation is clear, or confined to one name.
        min_correlation_if_clear: Share = 0.7,
        /// It is confined to a name that varies this many times as much as the calm ones.
        confined_ratio: Ratio = 3.0,
    }

    /// Pipeline stages that are longer than the others.
    StageBalance {
        /// Balanced stages differ by up to this share.
        tolerance: Share = 0.1,
        /// The share by which a stage has to be longer.
        min_excess: Share = 0.13,
        /// The ratio that it needs in one step, or where only collectives were recorded.
        min_rough_ratio: Ratio = 1.3,
        /// A stage has slowed down only if its own work grew by this share of its excess over the others.
        min_own_growth: Share = 0.333,
        /// A stage has more layers if this share of its work is longer.
        min_longer_work: Share = 0.85,
        /// Each part of that work has to have this share of the stage's excess.
        min_part_excess: Share = 0.6,
        /// The names needed to show that.
        min_names: Count = 4,
    }

    /// Steps that become slower and stay so, also from one run to the next.
    StepShifts {
        /// The ratio from which a shift is noted.
        min_ratio: Ratio = 1.04,
        /// The ratio from which one without a culprit is a finding.
        min_ratio_without_culprit: Ratio = 1.1,
        /// The same for any shift on a noisy CPU.
        min_ratio_on_noisy_cpu: Ratio = 1.5,
        /// A CPU is noisy if its steps vary by more than this share.
        noisy_cpu: Share = 0.02,
        /// Transfers that grow by this factor count even there.
        clear_transfer_ratio: Ratio = 2.5,
        /// Step times that fall back this often are wandering, and a shift has to exceed their range.
        wandering_falls: Count = 4,
        /// The quantile of the step times at which that range is centred.
        wandering_centre: Share = 0.4,
        /// The quantile that lies one sigma below the centre.
        wandering_low: Share = 0.1,
        /// The reach of that range, in sigmas.
        wandering_sigmas: Number = 5.0,
        /// The first steps of a resumed run that are compared with the run before.
        restart_steps: Count = 100,
        /// It has recovered after this many fast steps in a row.
        recovery_steps: Count = 10,
    }

    /// Single steps that take far longer than their neighbours. Each ratio is to those.
    StepSpikes {
        /// The ratio that a stall needs if it recurs with one name, or on the same ranks.
        min_ratio: Ratio = 1.08,
        /// The sigmas that any spike needs.
        min_sigmas: Number = 6.0,
        /// The ratio that a single one with a culprit or a known overhead needs. Suspects need it too.
        min_single_ratio: Ratio = 1.25,
        /// The ratio that one with no cause needs.
        min_unexplained_ratio: Ratio = 1.3,
        /// The ratio that any other needs, and a single known overhead on a CPU.
        min_other_ratio: Ratio = 1.5,
        /// The ratio needed on a CPU with a recurring culprit, and in a short capture, also for warm-up.
        min_doubtful_ratio: Ratio = 2.0,
        /// The ratio from which it is a finding whatever it costs, and no checkpoint or evaluation excludes it.
        severe_ratio: Ratio = 3.0,
        /// Beside a severe one, a spike with no known overhead needs this share of its excess.
        min_share_of_worst: Share = 0.3,
        /// Ranks are suspects if their spikes lose the time of this many steps.
        min_suspect_steps: Number = 0.7,
        /// The quantile of its neighbours that a step is compared with. It is low, as up to half may be slow.
        baseline_quantile: Share = 0.35,
        /// A capture of up to this many steps cannot measure its own noise.
        short_steps: Count = 4,
        /// The most noise that is assumed in it.
        short_noise: Share = 0.04,
    }

    /// Ranks that need more time of their own than their peers, for whatever reason. Each share is of a step.
    Outliers {
        /// Healthy peers differ by up to this share.
        tolerance: Share = 0.02,
        /// The share from which a rank is a suspect.
        min_suspect_share: Share = 0.05,
        /// The same in a short capture on a CPU; and the gap that sets a few fast ranks apart.
        min_share_on_cpu: Share = 0.15,
        /// That gap also has to be this many times as wide as the range of the fast ranks.
        min_gap_ratio: Ratio = 3.0,
        /// The share from which it is a finding, if the rank also comes last to the collectives.
        min_finding_share: Share = 0.1,
        /// The share from which it is one without that.
        clear_share: Share = 0.2,
        /// The quantile of a rank's excesses that stands for all its steps.
        steady_quantile: Share = 0.1,
        /// The accepted chance that one of equal ranks comes last so often.
        false_alarm_rate: Share = 0.001,
    }

    /// Which drifts are findings.
    DriftFindings {
        /// The share of a step that a drift has to add, with a culprit or a cause outside the work.
        min_rise: Share = 0.05,
        /// The same without.
        min_rise_without_culprit: Share = 0.1,
        /// On a CPU it needs this many times as much.
        cpu_factor: Ratio = 2.0,
        /// The share of its range at either end whose steps are compared to find its cause.
        end_share: Share = 0.25,
    }
}
