//! The thresholds with which a fault's cost is estimated.

super::declare::sections! {
    /// What a candidate costs, and whether that makes it a finding.
    Costs {
        /// Only this many of the largest candidates are costed, since each takes two replays.
        max_candidates: Count = 64,
        /// The replay and the direct estimate agree if they are within this factor.
        max_disagreement: Ratio = 2.0,
        /// Savings below this share of their steps are too small to disagree.
        min_compared_share: Share = 0.03,
        /// The replay refines a measured growth of the steps whose standard error is above this share of a step.
        max_growth_error: Share = 0.015,
        /// Slow transfers have to keep this share of `min_cost` once all other faults are gone, or may be wrong matches.
        min_transfer_remainder: Share = 0.25,
        /// Slow transfers that another fault masks need this ratio.
        min_masked_transfer_ratio: Ratio = 2.0,
        /// From this ratio on, they are taken for wrong matches.
        max_masked_transfer_ratio: Ratio = 30.0,
        /// A rank that waits in one of this many exchanges after a slow transfer has delayed nobody with it.
        next_exchanges: Count = 2,
        /// The forward pass's share of a stage's work, where the passes have no names.
        forward_share: Share = 1.0 / 3.0,
    }

    /// Playing a job again along its recorded dependencies.
    Replays {
        /// The share of the exchanges that have to be matched.
        min_matched_share: Share = 0.6,
        /// The share of the ranks that have to be recorded.
        min_recorded_share: Share = 0.75,
        /// What starts this close to the end of an operation was waiting for it.
        handover_ns: Number = 50e3,
        /// An operation can seem to start this long before the end of the one ahead of it on its stream.
        stream_overlap_ns: Number = 10e3,
        /// An exchange and the work beside it can seem to overlap by this much.
        work_overlap_ns: Number = 20e3,
        /// Recorded durations can be rounded by this share.
        rounding_share: Share = 0.001,
        /// A thread can take this long to go on after a wait.
        wake_up_ns: Number = 500e3,
        /// Or this share of the wait, if that is longer.
        wake_up_share: Share = 0.3,
        /// The intervals between a stream's sends differ by up to this share.
        send_tolerance: Share = 0.1,
    }

    /// Dividing a step's work into segments, so that a what-if changes it in the right places.
    WorkSegments {
        /// Less work does not begin a segment.
        min_work_ns: Number = 50e3,
        /// An exchange ends a segment if it blocks, or is a send that starts at once, in this share of the steps.
        min_blocking_share: Share = 0.9,
        /// Steps with up to this multiple of the median work give the usual segments.
        max_sample_ratio: Ratio = 1.05,
        /// A step is reshaped only if its segments hold this share of the usual work.
        min_recognised_share: Share = 0.9,
        /// Segments within this factor of each other are one pass of different microbatches.
        same_pass_within: Ratio = 1.2,
        /// Segments of two stages within this factor do the same work.
        same_work_within: Ratio = 1.08,
        /// A long stage is trimmed evenly unless this share of a normal stage's work is found in it.
        min_paired_share: Share = 0.25,
        /// It is also trimmed evenly if less than this share of its work is left over.
        min_unpaired_share: Share = 0.03,
    }
}
