//! lagline finds the stragglers in a training job.
