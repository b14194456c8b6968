//! The lines that lagline knows. A new one is an entry in [`GRAMMARS`].
//!
//! An entry has a meaning, some texts of which the line must hold one, and a regular expression. The texts keep most
//! lines away from the expression. Its groups are those of a user's pattern; `{int}` and `{num}` stand for numbers.

use self::Meaning::*;
use self::Measure::*;

/// What a line tells.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Meaning {
    /// A step has ended.
    Step(Measure, Grade),
    /// A line of a user's pattern.
    Own,
    /// A progress bar has moved.
    Bar,
    /// DeepSpeed's step counter, which numbers the lines after it.
    Counter,
    /// DeepSpeed's timers, which come before their step's line.
    Breakdown,
    /// Megatron's timers on one line, after their step's.
    TimerLine,
    /// The head of a block of Megatron's timers.
    TimerBlock,
    /// The timer whose ranks follow.
    TimerName,
    TimerRow,
    /// A row of a block whose head, and so whose step, is in another file.
    StrayTimer,
    /// Work between two steps, after `step` if the line says so.
    Chore(&'static str),
    /// A run is starting up.
    Start,
    /// The job's size, as one number or as the sides of a mesh.
    World,
    /// One of Megatron's arguments that say which rank is in which pipeline stage.
    Layout,
    /// A process of the job, on `host`.
    Process,
    /// The job's machines, as Slurm lists them.
    Nodes,
    /// The job's machines, as DeepSpeed's launcher lists them.
    WorldInfo,
    DumpHeader,
    DumpValue,
}

/// What the time on a step's line is.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Measure {
    /// That of this one step.
    Single,
    /// The mean of the steps since the line before.
    Mean,
    /// A running total.
    Total,
    /// Absent or blurred, so the timestamps decide.
    Stamps,
}

/// How good a measure of the step a line is, worst first. A log's steps come from its best lines alone.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Grade {
    #[default]
    Smoothed,
    Counted,
    /// In no framework's wording.
    Loose,
    /// Forward, backward and optimizer, without the time between them.
    Engine,
    Batch,
    Unnumbered,
    Full,
}

pub(super) const EVALUATION: &str = "evaluation";
pub(super) const CHECKPOINT: &str = "checkpoint";

/// What a step is called if its line holds the text. The diagnosis goes by the name for the flags that it advises.
pub(super) const STEP_NAMES: &[(&str, &str)] = &[
    ("elapsed time per iteration", "Megatron step"),
    (" mfu:", "torchtitan step"),
    ("train_step_timing", "NeMo step"),
    ("completed step:", "MaxText step"),
];

/// The first entry that matches a line decides what it means.
#[rustfmt::skip]
pub(super) const GRAMMARS: &[(Meaning, &[&str], &str)] = &[
    // Megatron-LM, Megatron-DeepSpeed and GPT-NeoX
    (Step(Mean, Grade::Full), &["elapsed time per iteration"], concat!(
        // Where a line broke off and the next follows, the nearer number is the right one.
        r"iteration +(?<step>{int}) */(?:[^/]|[^0-9 ]/)*?",
        r"elapsed time per iteration \((?<unit>ms|s)\): *(?<duration>{num})")),
    (Step(Mean, Grade::Full), &["elapsed time per iteration"],
        r"iteration +(?<step>{int}) */.*?elapsed time per iteration \((?<unit>ms|s)\): *(?<duration>{num})"),
    (Step(Mean, Grade::Unnumbered), &["elapsed time per iteration"],
        r"elapsed time per iteration \((?<unit>ms|s)\): *(?<duration>{num})"),
    (TimerBlock, &["across ranks (ms)"], r"times? across ranks \(ms\):"),
    (TimerRow, &[": ("], r"(?<name>{name}) \.*: \((?<min>{num}), *(?<duration_ms>{num})\)"),
    (TimerRow, &[".: "], r"(?<name>{name}) \.+: (?<duration_ms>{num}) *$"),
    (TimerRow, &["  rank "], r"  rank +(?<rank>{int}): +(?<duration_ms>{num}) *$"),
    (StrayTimer, &["..: ", "  rank "], r"(?:{name} \.\.+: \(?|  rank +{int}: +){int}\.[0-9]{2}(?:, {num}\))? *$"),
    (Start, &["using world size"],
        r"using world size: (?<world_size>{int})(?:.*?[ ,]pipeline-model-parallel size: (?<stages>{int}))?"),
    (Layout, &[" pipeline_model_parallel_size ."], r" pipeline_model_parallel_size \.+ (?<stages>{int})"),
    (Layout, &[" use_tp_pp_dp_mapping ."], r" use_tp_pp_dp_mapping \.+ (?<is_reordered>True)"),
    (Layout, &[" world_size ."], r" world_size \.+ (?<all_ranks>{int})"),
    (Start, &["before the start of"], r"\[before the start of training step\]"),
    (Start, &["loaded checkpoint"], r"successfully loaded checkpoint from .* at iteration"),
    (Chore(EVALUATION), &[" loss at iteration", " results at iteration"],
        r"(?:validation|test).* (?:loss|results) at iteration +(?<step>{int})"),
    (Chore(CHECKPOINT), &["checkpoint at iteration", "checkpoint from iteration"],
        r"(?:aving|saved) checkpoint (?:at|from) iteration +(?<step>{int})"),
    // DeepSpeed
    (Breakdown, &["time (ms) |"], r"(?:\[Rank |rank=)(?<rank>{int})\]? time \(ms\) (?<timers>\|.*)"),
    (TimerLine, &["time (ms) |"], r"time \(ms\) (?<timers>\|.*)"),
    (Counter, &[", skipped="], r"\bstep=(?<step>{int}), skipped={int}"),
    (Step(Mean, Grade::Batch), &["iter time (s)"],
        r"steps: (?<step>{int}) loss: .*?iter time \(s\): (?<duration_s>{num})"),
    (WorldInfo, &["WORLD INFO DICT"], r"WORLD INFO DICT: \{(?<hosts>.*)\}"),
    (World, &["dist_world_size="], r"dist_world_size=(?<world_size>{int})"),
    (Start, &["DeepSpeed info: "], r"DeepSpeed info: version="),
    // torchtitan
    (Chore(EVALUATION), &["validate step:"], r"validate step: *(?<step>{int})(?<ends_now>)"),
    (Step(Stamps, Grade::Full), &["tps:", "wps:"], r"(?:^|[^a-z ]) *step: *(?<step>{int}) +loss:.*?\b[tw]ps:"),
    (Start, &["Training starts at step"], r"Training starts at step {int}"),
    (World, &["device mesh with"], r"-D device mesh with \[[^\]]*\], \[(?<world_size>[0-9, ]+)\]"),
    (Chore(CHECKPOINT), &["Finished saving"], r"Finished saving the checkpoint.*in (?<duration_s>{num}) seconds"),
    // NeMo, by DLLogger and on the console
    (Start, &["\"PARAMETER\""], r#"DLLL .*"step": *"PARAMETER""#),
    (Step(Stamps, Grade::Full), &["DLLL "], concat!(
        r#""timestamp": *"?(?<time>[0-9.]+).*?"step": *(?<step>{int})"#,
        r#".*?"train_step_timing(?: in s)?": *(?<duration_s>{num})"#)),
    (Step(Single, Grade::Full), &["train_step_timing"],
        r"global_step(?:: |=)(?<step>{int})(?:\.0+)?[ ,].*?train_step_timing in s(?:: |=)(?<duration_s>{num})"),
    (Step(Single, Grade::Full), &["train_step_timing"],
        r"global_step=(?<rounded_step>[0-9](?:\.{int})?e\+{int}),.*?train_step_timing in s=(?<duration_s>{num})"),
    (Step(Single, Grade::Full), &["train_step_timing"],
        r"(?:epoch (?<epoch>{int}), )?iteration (?<step>{int})/.*?train_step_timing in s: (?<duration_s>{num})"),
    (Chore(EVALUATION), &["Validation", "DLLL "], r#"Validation(?:: iteration| DataLoader)|DLLL .*"val(?:idation)?_"#),
    (Chore(CHECKPOINT), &["Save duration"], r"Global Checkpoint Save.*Save duration: (?<duration_s>{num})s"),
    (World, &["processes registered"], r"Starting with (?<world_size>{int}) processes"),
    (Start, &["Restored all states"], r"Restored all states from"),
    // MaxText
    (Step(Single, Grade::Full), &["completed step:"], r"completed step: *(?<step>{int}), seconds: *(?<duration_s>{num})"),
    (Chore(CHECKPOINT), &["checkpoint save for"], r"Started an asynchronous checkpoint save for step"),
    (Start, &["restoring from this run"], r"restoring from this run's directory"),
    // nanoGPT: the speedrun, and the original
    (Chore(EVALUATION), &[" val_loss:"], r"step:(?<step>{int})/{int} val_loss:"),
    (Step(Total, Grade::Full), &["train_time:"],
        r"step:(?<step>{int})/{int} (?:train_loss:[^ ]+ )?train_time:(?<duration_ms>{num})ms"),
    (Step(Single, Grade::Full), &[", time "], r"\biter (?<step>{int}): loss [^ ]+, time (?<duration_ms>{num})ms"),
    (Chore(EVALUATION), &[", val loss "], r"step {int}: train loss [^ ]+, val loss "),
    // llm.c
    (Step(Single, Grade::Full), &[" ms |", " ms)", " ms,"],
        r"\bstep +(?<step>{int})/{int}(?: \||:) (?:train )?loss .*?(?:\| |\()(?<duration_ms>{num}) ms\b"),
    // Hugging Face, and other users of tqdm
    (Bar, &["s/it", "it/s"], concat!(
        r"(?:^|\]:|[0-9]:|[0-9]Z|(?i:train|training|steps?|iters?|iterations?):) *{int}%\|[^|]*\| *",
        r"(?<step>{int})/(?<total>{int}) \[(?<elapsed>[0-9:]+)<[^,]*, *(?<duration_s>{num})(?:s/it|(?<per_second>it/s))")),
    (Chore(EVALUATION), &["eval_runtime"], r"'eval_runtime': '?(?<duration_s>{num})"),
    (Start, &["Running training"], r"\* Running training \*"),
    // Key-value dumps
    (DumpValue, &["rank_"], concat!(
        r#"\brank_(?<rank>{int})_(?<name>[^ "'()]+?)_step_(?<step>{int}) ?\((?<unit>[^()]*)\)["']? *[:=] *"#,
        r#"["']?(?<value>-?{num}|[A-Za-z]+)"#)),
    (DumpHeader, &["==="], r"=== *(?<time>[0-9]{4}-[0-9][-0-9 T:.,_]+[0-9]) *==="),
    // Any job
    (Process, &["NCCL INFO"], concat!(
        r"(?<host>[A-Za-z0-9][-A-Za-z0-9_.]*):{int}:{int} \[{int}\] NCCL INFO ",
        r"(?:.*?\brank (?<rank>{int}) nranks (?<ranks>{int}))?",
        r"(?:(?<starts>Bootstrap ?: Using|cudaDriverVersion)|(?<joins>.*?(?:Using network|Init START|Init COMPLETE)))?")),
    (Nodes, &["NODELIST", "odelist", "odeList", "ode list", "unning on "], concat!(
        r"(?i:node_? ?list|running on (?:host|node)s?) *[:=] *",
        r#"["']?(?<hosts>[A-Za-z][-A-Za-z0-9_.,\[\]]*)["']? *$"#)),
    (Start, &["esuming "], r"[Rr]esuming (?:training )?from "),
    (Chore(CHECKPOINT), &["aving ", "aved "], r"\b[Ss]av(?:ing|ed) (?:a |the )?(?:model |full )?checkpoint"),
    (Chore(EVALUATION), &["val", "Val"],
        r"(?i)\b(?:eval|evaluation|val|valid|validation)[ _:|\]]+(?:at )?(?:step|iter)[ :=]+[0-9]|running (?:evaluation|validation)"),
    (Step(Single, Grade::Loose), &["tep", "ter", "TEP"], concat!(
        r"(?i)(?:\bepoch[ :=\[]+(?<epoch>{int}).*?)?\b(?:global_step|step|iter|iteration)[ :=#\[]+(?<step>{int})\b",
        r"(?:.*?[^a-z_ ])?? *(?:(?:step|iter|iteration|batch)[_ ]time|time|took|duration|dt) *[:=]? *",
        r"(?<duration>{num}) ?(?<unit>ms|us|s|secs?|seconds)\b")),
    (TimerName, &["  "], r"  (?<name>{name}): *$"),
];
