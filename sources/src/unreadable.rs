//! Files that people have at hand and that cannot be read, each with what to give in its place.

use std::path::Path;

/// How a kind of file is recognized. One sign is enough.
enum Sign {
    /// Its name ends in one of these, which have spaces between them.
    Ending(&'static str),
    Start(&'static [u8]),
    /// Its head has all of these.
    Texts(&'static [&'static str]),
}
use Sign::*;

const LOG_OR_TRACE: &str = "give the job's log, or a profiler trace";

/// The signs, what the file is, and what to give.
#[rustfmt::skip]
const KNOWN: &[(&[Sign], &str, &str)] = &[
    (&[Start(b"version https://git-lfs")], "a Git LFS pointer", "fetch the file itself with `git lfs pull`"),
    (&[Ending(".wandb"), Start(b":W&B")], "W&B's binary record of a run",
        "give `files/output.log` of the same run, or its history as CSV: `wandb.Api().run(PATH).history().to_csv(FILE)`"),
    (&[Ending("wandb-summary.json wandb-metadata.json")], "W&B's summary of a run, without its steps",
        "give `output.log` beside it, or the run's history as CSV"),
    (&[Texts(&["algbw", "busbw"]), Texts(&["nThread", "minBytes"])],
        "the output of nccl-tests or a like benchmark, which times collectives outside any job",
        "give the job's log, its profiler traces, or the output of NCCL Inspector"),
    (&[Ending(".pt .pth .pth.tar .ckpt .safetensors .distcp .gguf .onnx .h5 .keras .pdparams pytorch_model.bin training_args.bin")],
        "a checkpoint or a model's weights", LOG_OR_TRACE),
    (&[Texts(&["\"log_history\"", "\"global_step\""])], "the state of a Hugging Face Trainer, which has no time for each step",
        "give the job's console output with its progress bar, or the TensorBoard files in `runs/`"),
    (&[Ending(".ipynb")], "a Jupyter notebook",
        "give what its cells printed: `jq -j '.cells[].outputs[]?.text[]?' NOTEBOOK > train.log`"),
    (&[Texts(&["Self CPU %", "# of Calls"])], "the PyTorch profiler's table of totals",
        "give its trace, from `export_chrome_trace(FILE)`"),
    (&[Ending(".pftrace .perfetto-trace")], "a Perfetto trace in protobuf", "convert it with `traceconv json`"),
    (&[Ending(".ncu-rep")], "an Nsight Compute report, which measures single kernels",
        "give an Nsight Systems export, or a profiler trace"),
    (&[Ending(".nvvp .nvprof")], "a profile of nvprof", "record with Nsight Systems, and give its SQLite export"),
    (&[Ending(".prof .pstats")], "a profile of Python's functions, without steps", LOG_OR_TRACE),
    (&[Texts(&["NVIDIA-SMI", "GPU-Util"]), Texts(&["==NVSMI LOG=="])], "the output of nvidia-smi, which has no steps", LOG_OR_TRACE),
    (&[Ending(".xlsx .xls .ods")], "a spreadsheet", "save it as CSV"),
    (&[Ending(".npy .npz")], "an array of NumPy", "save its step times as CSV, with the columns `step` and `duration_ms`"),
    (&[Start(b"\x89PNG"), Start(b"\xff\xd8\xff"), Start(b"%PDF-"), Ending(".docx")], "a picture or a document",
        "give the log as text, or a chart's data as CSV"),
    (&[Start(b"7z\xbc\xaf"), Start(b"Rar!\x1a")], "a 7z or RAR archive", "unpack it, or give a tar or zip archive"),
];

/// What the file is and what to give in its place, if its name or its `head` shows that.
pub(crate) fn advice(path: &Path, head: &[u8]) -> Option<String> {
    let name = path.file_name()?.to_string_lossy().to_lowercase();
    let shows = |sign: &Sign| match sign {
        Ending(endings) => endings.split(' ').any(|ending| name.ends_with(ending)),
        Start(bytes) => head.starts_with(bytes),
        Texts(texts) => texts.iter().all(|text| memchr::memmem::find(head, text.as_bytes()).is_some()),
    };
    let (_, what, instead) = KNOWN.iter().find(|(signs, ..)| signs.iter().any(shows))?;
    Some(format!("holds no timings that can be read: it is {what}; {instead}"))
}
