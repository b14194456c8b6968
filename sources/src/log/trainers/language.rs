//! The trainers of language models.

use crate::log::grammar::LineKind::*;
use crate::log::grammar::StepTime::*;
use crate::log::grammar::{Grade, LogGrammar};

#[rustfmt::skip]
pub(super) fn grammars() -> Vec<LogGrammar> {
    vec![
        // Its rate is a mean since the start. It comes first, as its lines are also Hugging Face's.
        LogGrammar::new("ms-swift")
            .line(Step(Total, Grade::Full), &["'elapsed_time'"], concat!(
                r"'loss': .*'(?:global_step/max_steps|iteration)': '(?<step>{int})/",
                r".*?'elapsed_time': '(?<elapsed>[0-9dhms ]+)'"))
            .line(Step(Total, Grade::Uncounted), &["'train_speed(iter/s)'"],
                r"'loss': .*'train_speed\(iter/s\)': (?<per_second>{num}).*'global_step': (?<step>{int})"),
        // Also TRL and LLaMA-Factory. These lines have no step number, so the progress bar is the better measure.
        LogGrammar::new("Hugging Face")
            .line(Evaluation, &["eval_runtime"], r"'eval_runtime': '?(?<duration_s>{num})")
            .line(Step(Total, Grade::Uncounted), &["'train_runtime'"],
                r"\{'loss': .*'epoch': '?(?<epochs>{num}).*'train_runtime': '?(?<duration_s>{num})")
            .line(Step(Mean, Grade::Uncounted), &["'step_time'"],
                r"\{'loss': .*'step_time': '?(?<duration_s>{num}).*'epoch': '?(?<epochs>{num})")
            .line(Step(Timestamps, Grade::Uncounted), &["{'loss': "], r"\{'loss': .*'epoch': '?(?<epochs>{num})")
            .line(EpochSize, &["Num examples = "], r"Num examples = (?<examples>[0-9,]+)")
            .line(EpochSize, &["Total train batch size"], r"Total train batch size [^=]*= (?<batch_size>[0-9,]+)")
            .line(Start, &["Running training"], r"\* Running training \*"),
        LogGrammar::new("verl")
            .line(Step(Single, Grade::Full), &["timing_s/step:"],
                r"\bstep:(?<step>{int}) -.* (?<timer_mark>timing_s/)step:(?:np\.float64\()?(?<duration_s>{num})")
            // Early versions have no timer for the whole step.
            .line(Step(Single, Grade::Engine), &["timing/gen:", "timing_s/gen:"],
                r"\bstep:(?<step>{int}) -.* (?<timer_mark>timing(?:_s)?/)update_actor:")
            .line(Step(Single, Grade::Full), &["train/time(s):"],
                r"\bstep:(?<step>{int}) -.* train/time\(s\):(?<duration_s>{num})"),
        LogGrammar::new("nanotron")
            .line(Step(Single, Grade::Full), &["elapsed_time_per_iteration_ms"],
                r"iteration: (?<step>{int}) /.*? elapsed_time_per_iteration_ms: (?<duration_ms>{num})(?<factor>[KM])? ")
            .line(Start, &["[Start training]"], r"\[Start training\]"),
        // One value a line, under the step's number. OLMo's rate is that of a window, and OLMo-core prints in bursts.
        LogGrammar::new("OLMo")
            .line(StepCounter, &["[step="], r"\[step=(?<step>{int})/[0-9?]+(?:,epoch=(?<epoch>{int}))?")
            .line(Step(Timestamps, Grade::Full), &["device/batches_per_second="],
                r"throughput/device/batches_per_second=(?<per_second>{num})")
            .line(Step(Single, Grade::Full), &["device/BPS="], r"throughput/device/BPS=(?<per_second>{num})")
            .line(Loader, &["data loading (s)="], r"throughput/device/data loading \(s\)=(?<duration_s>{num})")
            .line(Evaluation, &[" evals..."], r"Running [^ ]+ evals\.\.\."),
        // Also LLM Foundry. One value a line, and the rate is that of a window.
        LogGrammar::new("Composer")
            .line(Evaluation, &["[Eval batch="], r"\[Eval batch={int}")
            .line(StepCounter, &["[batch="],
                r"(?:\[epoch=(?<epoch>{int})\])?\[batch=(?<step>{int})(?:/(?<epoch_length>{int}))?\]:")
            .line(StepCounter, &["Train time/batch: "], r"Train time/batch: (?<steps_before>{int})")
            .line(Step(Total, Grade::Full), &["Train time/train: "], r"Train time/train: (?<hours>{num})")
            .line(Step(Total, Grade::Full), &["Train wall_clock/train"], r"Train wall_clock/train: (?<duration_s>{num})")
            .line(Step(Mean, Grade::Batch), &["Train throughput/batches_per_sec"],
                r"Train throughput/batches_per_sec: (?<per_second>{num})"),
        // Also lit-gpt and lit-llama. The time is that of one microbatch, so those are the steps.
        LogGrammar::new("litgpt")
            .line(Evaluation, &[", val time: ", "Validating ..."], r", val time: |Validating \.\.\.")
            .line(Step(Single, Grade::Full), &[" iter time: "], concat!(
                r"(?:Epoch (?<epoch>{int}) \| )?\biter +(?<step>{int})(?: step +{int})?(?: \||:) loss",
                r".*? iter time: (?<duration_ms>{num}) ?ms")),
        // Its disk and console loggers. Only some recipes log a time.
        LogGrammar::new("torchtune")
            .line(Step(Single, Grade::Full), &["time_per_step"],
                r"\bStep (?<step>{int}) \|.* time_per_step(?:_s)?:(?<duration_s>{num})")
            .line(Step(Single, Grade::Uncounted), &["tokens_per_second_per_gpu:"],
                r"\bStep (?<step>{int}) \|.* tokens_per_second_per_gpu:(?<tokens_per_second>{num})"),
        // `ups` is a mean since the epoch began in old versions. `wall` is a clock in all of them.
        LogGrammar::new("fairseq")
            .line(Evaluation, &["begin validation", " valid on '", "\"valid_loss\""],
                r#"begin validation on|\| valid on '|"valid_loss": "#)
            .line(Step(Total, Grade::Full), &["num_updates="],
                r"epoch (?<epoch>{int}): +{int} / {int} .*? num_updates=(?<step>{int}),.*? wall=(?<duration_s>{num})")
            .line(Step(Total, Grade::Full), &["\"num_updates\""], concat!(
                r#"\{"epoch": (?<epoch>{int}), "update": .*?"num_updates": "?(?<step>{int})"#,
                r#".*?"wall": "?(?<duration_s>{num})"#))
            .line(WorldSize, &["training on "], r"training on (?<world_size>{int}) (?:GPUs|devices)"),
    ]
}
