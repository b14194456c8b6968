//! The training loops of TensorFlow. Keras has a progress bar.

use crate::log::grammar::LineKind::*;
use crate::log::grammar::StepTime::*;
use crate::log::grammar::{Grade, LogGrammar};

#[rustfmt::skip]
pub(super) fn grammars() -> Vec<LogGrammar> {
    vec![
        LogGrammar::new("TensorFlow Estimator")
            .line(Step(Interval, Grade::Full), &[", step = "],
                r"\bloss = [^ ]+, step = (?<step>{int})(?: \((?<duration_s>{num}) sec\))?")
            .line(Step(Mean, Grade::Unnumbered), &["global_step/sec: "], r"global_step/sec: (?<per_second>{num})")
            .line(Evaluation, &["Starting evaluation at"], r"Starting evaluation at"),
        // With TensorFlow 2, and with 1 and TF-Slim.
        LogGrammar::new("TensorFlow Object Detection API")
            .line(Step(Mean, Grade::Full), &["per-step time"], r"Step (?<step>{int}) per-step time (?<duration_s>{num})s")
            .line(Step(Single, Grade::Full), &[" sec/step)"],
                r"global step (?<step>{int}): loss = [^ ]+ \((?<duration_s>{num}) sec/step\)"),
        // Orbit's rate has one decimal.
        LogGrammar::new("TensorFlow Model Garden")
            .line(Step(Timestamps, Grade::Full), &["| steps/sec:"],
                r"train \| step: *(?<step>{int}) \| steps/sec: *(?<per_second>{num})")
            .line(Step(Interval, Grade::Batch), &["TimeHistory: "],
                r"TimeHistory: (?<duration_s>{num}) seconds, .* between steps {int} and (?<step>{int})"),
    ]
}
