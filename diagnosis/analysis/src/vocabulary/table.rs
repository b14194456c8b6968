//! The built-in table of names. The rest of the analysis asks for roles, and knows no framework by its name.

use strum::{Display, EnumIter, EnumMessage};

/// What a word in the name of a phase, function or operation says about it. `lagline vocabulary` lists the words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumIter, EnumMessage)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// Host overhead: loading data.
    #[strum(
        message = "data dataload dataloader dataloaders dataloading dataiter dataiterator datafetch datawait datatime \
        dataset datasets waitfordata loaddata loadbatch getbatch nextbatch fetchbatch batchgenerator \
        inputpipeline collate loader input load loading fetch"
    )]
    Loading,
    /// Host overhead: garbage collection.
    #[strum(message = "gc garbage garbagecollection builtinfunctioncollect")]
    GarbageCollection,
    /// Host overhead: compiling or tuning kernels.
    #[strum(message = "compile recompile compilation recompilation jit autotune autotuner autotuning")]
    Compilation,
    /// Host overhead: allocating or freeing memory.
    #[strum(message = "malloc memalloc cudamalloc cudafree hipfree emptycache cacheflush")]
    Allocation,
    /// Any other host overhead.
    #[strum(message = "sleep logging log io")]
    Overhead,
    /// Saving a checkpoint, which makes a step slow on purpose.
    #[strum(message = "checkpoint checkpoints checkpointer checkpointing ckpt save saving")]
    Checkpoint,
    /// An evaluation, which makes a step slow on purpose.
    #[strum(message = "eval evaluate evaluation evaluating validate validating validation validator val valid")]
    Evaluation,
    /// Warming up, which makes a step slow on purpose.
    #[strum(message = "warmup")]
    WarmUp,
    /// Part of the step's work, although it holds a word for overhead or for a slow step.
    #[strum(
        message = "evaluatefunction checkpointfunction utilscheckpoint activationcheckpoint activationcheckpointing \
        checkpointwrapper evalframe dataparallel distributeddata logprob logprobs"
    )]
    Work,
    /// A forward pass.
    #[strum(message = "forward forwardpass forwards fwd")]
    Forward,
    /// A backward pass.
    #[strum(message = "backward backwardpass backwards bwd")]
    Backward,
    /// The optimizer's step.
    #[strum(message = "optimizer optimizers optim")]
    Optimizer,
    /// Any other main part of the step's work.
    #[strum(message = "compute loss")]
    Pass,
    /// The work of experts, in a mixture of them.
    #[strum(message = "expert experts moe")]
    Expert,
    /// An operator that only computes, and never waits for other ranks.
    #[strum(message = "aten")]
    LeafOperator,
    /// A copy or fill of device memory.
    #[strum(message = "memcpy memset")]
    MemoryCopy,
    /// A call that does nothing but wait.
    #[strum(message = "synchronize synchronized synchronizing synchronization sync wait waiting barrier idle bubble")]
    Wait,
    /// A call that communicates with other ranks.
    #[strum(
        message = "allreduce allgather allgatherv reducescatter alltoall alltoallv broadcast barrier gradsync gradssync \
        gradientsync comm communicate communication communications communicator p2p nccl c10d"
    )]
    Communication,
    /// Communication that runs on the host, not on a device.
    #[strum(message = "gloo")]
    HostCommunication,
    /// A send.
    #[strum(message = "send isend")]
    Send,
    /// A receive.
    #[strum(message = "recv irecv receive")]
    Receive,
    /// An all-to-all, or the fused send and receive that runs one.
    #[strum(message = "alltoall alltoallv a2a dispatch combine sendrecv")]
    AllToAll,
    /// An all-gather.
    #[strum(message = "allgather allgatherv")]
    AllGather,
    /// A reduce-scatter.
    #[strum(message = "reducescatter")]
    ReduceScatter,
    /// A broadcast.
    #[strum(message = "broadcast")]
    Broadcast,
    /// A collective to which all members bring as many bytes, and which none can finish alone.
    #[strum(message = "allreduce reducescatter allgatherbase allgatherintotensor barrier")]
    UniformCollective,
    /// A span that marks a step, with the step's number after a `#`.
    #[strum(message = "profilerstep")]
    StepMarker,
}

/// What is known of the program that printed a log.
pub(crate) struct Framework {
    /// The word that shows it in the name of the log's steps.
    pub(super) word: &'static str,
    /// By how many lines, at most, it prints a step's time late.
    pub(crate) log_lag: usize,
    /// How to make it record every rank.
    pub(crate) how_to_record_ranks: &'static str,
}

pub(super) const FRAMEWORKS: &[Framework] = &[
    Framework {
        word: "megatron",
        log_lag: 0,
        how_to_record_ranks: "run with `--timing-log-level 2 --timing-log-option all --log-interval 1`, and diagnose that log",
    },
    Framework {
        word: "torchtitan",
        log_lag: 0,
        how_to_record_ranks: "run with `--profiling.enable_profiling --profiling.profile_freq 10`, and diagnose the \
            folder `profile_trace`",
    },
    Framework {
        word: "nemo",
        log_lag: 0,
        how_to_record_ranks: "run under `nsys profile --capture-range=cudaProfilerApi` with \
            `model.nsys_profile.enabled=True`, `model.nsys_profile.start_step=10`, `model.nsys_profile.end_step=15` and \
            all ranks in `model.nsys_profile.ranks`, and diagnose the SQLite exports",
    },
    Framework {
        word: "maxtext",
        log_lag: 2,
        how_to_record_ranks: "run with `profiler=xplane profiler_steps=5 upload_all_profiler_results=true`, and diagnose \
            the `trace.json.gz` files",
    },
];

pub(super) const ANY_FRAMEWORK: Framework = Framework {
    word: "",
    log_lag: 0,
    how_to_record_ranks: "put `torch.profiler.profile()` around five steps on every rank, with `step()` after each and \
        `export_chrome_trace()` at the end, and diagnose those traces",
};
