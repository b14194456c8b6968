//! The columns of known programs whose names do not say all, each with a name that does.

type Names = &'static [(&'static str, &'static str)];

/// Each entry has a column that shows the program, if its own names do not, and then pairs of a name and what that
/// stands for. A `*` at the end of a name matches any rest. The first that fits counts.
pub(super) const KNOWN: &[(Option<&str>, Names)] = &[
    // detectron2, mmcv, mmengine and the meters of PyTorch's examples
    (Some("data_time"), &[("time", "mean step time s"), ("batch_time", "step time s"), ("iter_time", "step time s")]),
    (Some("data_time"), &[("step_time", "step time s")]),
    (Some("train/data_time"), &[("train/time", "mean step time s"), ("train/batch_time", "step time s")]),
    (None, &[("data_time", "data time s"), ("train/data_time", "data time s"), ("rank_data_time", UNUSED)]),
    // W&B, with the axes of its panels
    (None, &[("_runtime", "elapsed s"), ("_absolute_runtime", "elapsed s"), ("Relative Time (*", "elapsed s")]),
    // Hugging Face. Its rates are means since the start.
    (None, &[("train_runtime", "elapsed s"), ("train/train_runtime", "elapsed s")]),
    (None, &[("eval_runtime", "eval time s"), ("eval/runtime", "eval time s")]),
    (None, &[("train_samples_per_second", UNUSED), ("train_steps_per_second", UNUSED)]),
    (None, &[("train_tokens_per_second", UNUSED), ("train/train_tokens_per_second", UNUSED)]),
    (None, &[("train/train_samples_per_second", UNUSED), ("train/train_steps_per_second", UNUSED)]),
    // TRL
    (Some("num_tokens"), &[("step_time", "mean step time s")]),
    (None, &[("train/step_time", "mean step time s"), ("profiling/Time taken: *", "* time s")]),
    // LLaMA-Factory and ms-swift, whose rates are such means too
    (Some("current_steps"), &[("throughput", UNUSED)]),
    (None, &[("global_step/max_steps", "global step"), ("steps[global_step/max_steps]", "global step")]),
    (None, &[("train_speed(iter/s)", RATE_SINCE_START), ("train/train_speed(iter/s)", RATE_SINCE_START)]),
    (None, &[("train_speed(s/it)", TIME_SINCE_START), ("train/train_speed(s/it)", TIME_SINCE_START)]),
    // Megatron-LM and Megatron-DeepSpeed
    (None, &[("iteration-time", "mean step time s"), ("iteration-time/iteration-time", "mean step time s")]),
    (Some("lm loss"), &[("batch-generator-time", "data time s"), ("forward-compute-time", "forward time s")]),
    (Some("lm loss"), &[("backward-compute-time", "backward time s"), ("optimizer-time", "optimizer time s")]),
    // torchtitan
    (None, &[("time_metrics/end_to_end(s)", "mean step time s"), ("time_metrics/data_loading(%)", UNUSED)]),
    // verl, slime and NeMo RL
    (None, &[("perf/time_per_step", "step time s"), ("perf/step_time", "step time s")]),
    (None, &[("timing/train/total_step_time", "step time s"), ("timing/train/*", "* time s")]),
    // Tinker's cookbook
    (Some("progress"), &[("time/total", "step time s"), ("time/*", "* time s")]),
    // Composer. The unit of its `time/total` is a setting, and it divides a device's batches by the world size.
    (Some("time/batch_in_epoch"), &[("time/batch", "step"), ("time/epoch", "epoch"), ("time/*", UNUSED)]),
    (Some("time/batch_in_epoch"), &[("throughput/device/*", UNUSED)]),
    // litgpt and Lightning's throughput monitor
    (Some("batches"), &[("time", "elapsed s"), ("iter_time", "micro batch time s")]),
    // Ultralytics
    (Some("lr/pg0"), &[("time", "elapsed s")]),
    // fairseq
    (Some("num_updates"), &[("wall", "elapsed s"), ("train_wall", UNUSED), ("ups", "steps per s")]),
    // Stable-Baselines3, whose rate is a mean since the start, and Ray
    (None, &[("time/time_elapsed", "elapsed s"), ("time/iterations", "iteration"), ("time/fps", UNUSED)]),
    (None, &[("time_this_iter_s", "step time s"), ("training_iteration", "iteration")]),
];

const UNUSED: &str = "";
/// Means over all steps so far, of steps a second and of seconds a step. With the step, each gives the elapsed time.
pub(super) const RATE_SINCE_START: &str = "rate since the start";
pub(super) const TIME_SINCE_START: &str = "step time since the start";
