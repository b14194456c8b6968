//! The built-in log grammars. A new trainer is one more entry in a table, and a line in `samples.txt`.

mod language;
mod tensorflow;
#[cfg(test)]
mod tests;
mod vision;

use super::grammar::LineKind::*;
use super::grammar::StepTime::*;
use super::grammar::{Grade, LogGrammar};

const TORCHTITAN_STEP: &str = r"(?:^|[^a-z ]) *step: *(?<step>{int}) +loss:.*?\b[tw]ps:";

/// In the order in which they are tried.
pub(super) fn built_in() -> Vec<LogGrammar> {
    [pretraining(), language::grammars(), vision::grammars(), tensorflow::grammars(), general()]
        .into_iter()
        .flatten()
        .collect()
}

#[rustfmt::skip]
fn pretraining() -> Vec<LogGrammar> {
    vec![
        // Also Megatron-DeepSpeed and GPT-NeoX.
        LogGrammar::new("Megatron").step_name("Megatron step")
            .line(Step(Mean, Grade::Full), &["elapsed time per iteration"], concat!(
                // Where a line broke off and the next follows, the nearer number is the right one.
                r"iteration +(?<step>{int}) */(?:[^/]|[^0-9 ]/)*?",
                r"elapsed time per iteration \((?<unit>ms|s)\): *(?<duration>{num})"))
            .line(Step(Mean, Grade::Full), &["elapsed time per iteration"],
                r"iteration +(?<step>{int}) */.*?elapsed time per iteration \((?<unit>ms|s)\): *(?<duration>{num})")
            .line(Step(Mean, Grade::Unnumbered), &["elapsed time per iteration"],
                r"elapsed time per iteration \((?<unit>ms|s)\): *(?<duration>{num})")
            .line(TimerBlock, &["across ranks (ms)"], r"times? across ranks \(ms\):")
            .line(TimerRow, &[": ("], r"(?<name>{name}) \.*: \((?<min>{num}), *(?<duration_ms>{num})\)")
            .line(TimerRow, &[".: "], r"(?<name>{name}) \.+: (?<duration_ms>{num}) *$")
            .line(TimerRow, &["  rank "], r"  rank +(?<rank>{int}): +(?<duration_ms>{num}) *$")
            .line(StrayTimer, &["..: ", "  rank "],
                r"(?:{name} \.\.+: \(?|  rank +{int}: +){int}\.[0-9]{2}(?:, {num}\))? *$")
            .line(Start, &["using world size"],
                r"using world size: (?<world_size>{int})(?:.*?[ ,]pipeline-model-parallel size: (?<stages>{int}))?")
            .line(Layout, &[" pipeline_model_parallel_size ."], r" pipeline_model_parallel_size \.+ (?<stages>{int})")
            .line(Layout, &[" use_tp_pp_dp_mapping ."], r" use_tp_pp_dp_mapping \.+ (?<is_reordered>True)")
            .line(Layout, &[" world_size ."], r" world_size \.+ (?<all_ranks>{int})")
            .line(Start, &["before the start of"], r"\[before the start of training step\]")
            .line(Start, &["loaded checkpoint"], r"successfully loaded checkpoint from .* at iteration")
            .line(Evaluation, &[" loss at iteration", " results at iteration"],
                r"(?:validation|test).* (?:loss|results) at iteration +(?<step>{int})")
            .line(Checkpoint, &["checkpoint at iteration", "checkpoint from iteration"],
                r"(?:aving|saved) checkpoint (?:at|from) iteration +(?<step>{int})"),
        LogGrammar::new("DeepSpeed")
            .line(Breakdown, &["time (ms) |"], r"(?:\[Rank |rank=)(?<rank>{int})\]? time \(ms\) (?<timers>\|.*)")
            .line(TimerLine, &["time (ms) |"], r"time \(ms\) (?<timers>\|.*)")
            .line(StepCounter, &[", skipped="], r"\bstep=(?<step>{int}), skipped={int}")
            .line(Step(Mean, Grade::Batch), &["iter time (s)"],
                r"steps: (?<step>{int}) loss: .*?iter time \(s\): (?<duration_s>{num})")
            .line(CacheFlush, &["allocator cache flushes"], r"(?<count>{int}) pytorch allocator cache flushes")
            .line(WorldInfo, &["WORLD INFO DICT"], r"WORLD INFO DICT: \{(?<hosts>.*)\}")
            .line(WorldSize, &["dist_world_size="], r"dist_world_size=(?<world_size>{int})")
            .line(Start, &["DeepSpeed info: "], r"DeepSpeed info: version="),
        LogGrammar::new("torchtitan").step_name("torchtitan step")
            .line(Evaluation, &["validate step:"], r"validate step: *(?<step>{int})(?<ends_now>)")
            .line(Step(Timestamps, Grade::Full), &[" mfu:"], TORCHTITAN_STEP)
            .line(Start, &["Training starts at step"], r"Training starts at step {int}")
            .line(WorldSize, &["device mesh with"], r"-D device mesh with \[[^\]]*\], \[(?<world_size>[0-9, ]+)\]")
            .line(Checkpoint, &["Finished saving"],
                r"Finished saving the checkpoint.*in (?<duration_s>{num}) seconds"),
        // Without `mfu`, nothing shows that the program has torchtitan's flags.
        LogGrammar::new("like torchtitan")
            .line(Step(Timestamps, Grade::Full), &["tps:", "wps:"], TORCHTITAN_STEP),
        // By DLLogger, and on the console.
        LogGrammar::new("NeMo").step_name("NeMo step")
            .line(Start, &["\"PARAMETER\""], r#"DLLL .*"step": *"PARAMETER""#)
            .line(Step(Timestamps, Grade::Full), &["DLLL "], concat!(
                r#""timestamp": *"?(?<time>[0-9.]+).*?"step": *(?<step>{int})"#,
                r#".*?"train_step_timing(?: in s)?": *(?<duration_s>{num})"#))
            .line(Step(Single, Grade::Full), &["train_step_timing"],
                r"global_step(?:: |=)(?<step>{int})(?:\.0+)?[ ,].*?train_step_timing in s(?:: |=)(?<duration_s>{num})")
            .line(Step(Single, Grade::Full), &["train_step_timing"],
                r"global_step=(?<rounded_step>[0-9](?:\.{int})?e\+{int}),.*?train_step_timing in s=(?<duration_s>{num})")
            .line(Step(Single, Grade::Full), &["train_step_timing"],
                r"(?:epoch (?<epoch>{int}), )?iteration (?<step>{int})/.*?train_step_timing in s: (?<duration_s>{num})")
            .line(Evaluation, &["Validation", "DLLL "],
                r#"Validation(?:: iteration| DataLoader)|DLLL .*"val(?:idation)?_"#)
            .line(Checkpoint, &["Save duration"],
                r"Global Checkpoint Save.*Save duration: (?<duration_s>{num})s")
            .line(WorldSize, &["processes registered"], r"Starting with (?<world_size>{int}) processes")
            .line(Start, &["Restored all states"], r"Restored all states from"),
        LogGrammar::new("MaxText").step_name("MaxText step")
            .line(Step(Single, Grade::Full), &["completed step:"],
                r"completed step: *(?<step>{int}), seconds: *(?<duration_s>{num})")
            .line(Checkpoint, &["checkpoint save for"], r"Started an asynchronous checkpoint save for step")
            .line(Start, &["restoring from this run"], r"restoring from this run's directory"),
        // The speedrun, and the original.
        LogGrammar::new("nanoGPT")
            .line(Evaluation, &[" val_loss:"], r"step:(?<step>{int})/{int} val_loss:")
            .line(Step(Total, Grade::Full), &["train_time:"],
                r"step:(?<step>{int})/{int} (?:[^ ]+ )*?train_time:(?<duration_ms>{num})ms")
            .line(Step(Single, Grade::Full), &[", time ", ", time: "],
                r"\biter (?<step>{int}): loss .*?, time:? (?<duration_ms>{num})ms")
            .line(Evaluation, &[", val loss "], r"step {int}: train loss [^,]+, val loss "),
        LogGrammar::new("llm.c")
            .line(Step(Single, Grade::Full), &[" ms |", " ms)", " ms,"],
                r"\bstep +(?<step>{int})/{int}(?: \||:) (?:train )?loss .*?(?:\| |\()(?<duration_ms>{num}) ms\b"),
    ]
}

#[rustfmt::skip]
fn general() -> Vec<LogGrammar> {
    vec![
        LogGrammar::new("key-value dump")
            .line(DumpValue, &["rank_"], concat!(
                r#"\brank_(?<rank>{int})_(?<name>[^ "'()]+?)_step_(?<step>{int}) ?\((?<unit>[^()]*)\)["']? *[:=] *"#,
                r#"["']?(?<value>-?{num}|[A-Za-z]+)"#))
            .line(DumpHeader, &["==="], r"=== *(?<time>[0-9]{4}-[0-9][-0-9 T:.,_]+[0-9]) *==="),
        LogGrammar::new("any job")
            // Not its lines for each collective, which can be most of a log.
            .line(Process, &[
                "INFO Bootstrap", "INFO cudaDriver", "INFO NET/", "INFO NCCL", "INFO Using ", "INFO Channel",
                "INFO comm ", "INFO Connected", "INFO Setting", " nranks ", "Init START", "Init COMPLETE",
            ], concat!(
                r"(?<host>[A-Za-z0-9][-A-Za-z0-9_.]*):{int}:{int} \[{int}\] NCCL INFO ",
                r"(?:.*?\brank (?<rank>{int}) nranks (?<ranks>{int}))?",
                r"(?:(?<starts>Bootstrap ?: Using|cudaDriverVersion)|(?<joins>.*?(?:Using network|Init START|Init COMPLETE)))?"))
            .line(Nodes, &["NODELIST", "odelist", "odeList", "ode list", "unning on "], concat!(
                r"(?i:node_? ?list|running on (?:host|node)s?) *[:=] *",
                r#"["']?(?<hosts>[A-Za-z][-A-Za-z0-9_.,\[\]]*)["']? *$"#))
            .line(Start, &["esuming "], r"[Rr]esuming (?:training )?from ")
            .line(Checkpoint, &["aving ", "aved "],
                r"\b[Ss]av(?:ing|ed) (?:a |the )?(?:(?:model|full|final|ephemeral|unsharded) )*checkpoint")
            .line(Evaluation, &["val", "Val"],
                r"(?i)\b(?:eval|evaluation|val|valid|validation)[ _:|\]]+(?:at )?(?:step|iter)[ :=]+[0-9]|running (?:evaluation|validation)")
            .line(TimerName, &["  "], r"  (?<name>{name}): *$"),
    ]
}
