//! The thresholds with which events become the model of a job.

super::declare::sections! {
    /// Aligning the ranks' clocks.
    Clocks {
        /// On CPUs of unknown hosts, a larger offset is ignored if only sends and receives show it.
        max_doubtful_offset_ns: Number = 5e6,
        /// The steps needed to show that the distance between the ends of two operations is steady.
        min_steps: Count = 6,
    }
}
