//! The built-in table of names. No other file of the analysis tests a name, or knows a framework by its name.

use strum::{Display, EnumIter, EnumMessage};

/// What a word in the name of a phase, function or operation says about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumIter, EnumMessage)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// Host overhead: loading data.
    Loading,
    /// Host overhead: garbage collection.
    GarbageCollection,
    /// Host overhead: compiling or tuning kernels.
    Compilation,
    /// Host overhead: allocating or freeing memory.
    Allocation,
    /// Any other host overhead.
    Overhead,
    /// Saving a checkpoint, which makes a step slow on purpose.
    Checkpoint,
    /// An evaluation, which makes a step slow on purpose.
    Evaluation,
    /// Warming up, which makes a step slow on purpose.
    WarmUp,
    /// Part of the step's work, although it holds a word for overhead or for a slow step.
    Work,
    /// A forward pass.
    Forward,
    /// A backward pass.
    Backward,
    /// The optimizer's step.
    Optimizer,
    /// Any other main part of the step's work.
    Pass,
    /// The work of experts, in a mixture of them.
    Expert,
    /// An operator that only computes, and never waits for other ranks.
    LeafOperator,
    /// A copy or fill of device memory.
    MemoryCopy,
    /// A call that does nothing but wait.
    Wait,
    /// A call that communicates with other ranks.
    Communication,
    /// Communication that runs on the host, not on a device.
    HostCommunication,
    /// A send.
    Send,
    /// A receive.
    Receive,
    /// An all-to-all, or the fused send and receive that runs one.
    AllToAll,
    /// An all-gather.
    AllGather,
    /// A reduce-scatter.
    ReduceScatter,
    /// A broadcast.
    Broadcast,
    /// A collective to which all members bring as many bytes, and which none can finish alone.
    UniformCollective,
}

impl Role {
    /// Its built-in entries, separated by spaces.
    pub(super) fn words(self) -> &'static str {
        match self {
            Self::Loading => {
                "data dataload dataloader dataloaders dataloading dataiter dataiterator datafetch datawait datatime \
                 dataset datasets waitfordata loaddata loadbatch getbatch nextbatch fetchbatch batchgenerator \
                 inputpipeline collate loader input load loading fetch"
            }
            Self::GarbageCollection => "gc garbage garbagecollection builtinfunctioncollect",
            Self::Compilation => "compile recompile compilation recompilation jit autotune autotuner autotuning",
            Self::Allocation => "malloc memalloc cudamalloc cudafree hipfree emptycache",
            Self::Overhead => "sleep logging log io",
            Self::Checkpoint => "checkpoint checkpoints checkpointer checkpointing ckpt save saving",
            Self::Evaluation => {
                "eval evaluate evaluation evaluating validate validating validation validator val valid"
            }
            Self::WarmUp => "warmup",
            Self::Work => {
                "evaluatefunction checkpointfunction utilscheckpoint activationcheckpoint activationcheckpointing \
                 checkpointwrapper evalframe dataparallel distributeddata"
            }
            Self::Forward => "forward forwardpass forwards fwd",
            Self::Backward => "backward backwardpass backwards bwd",
            Self::Optimizer => "optimizer optimizers optim",
            Self::Pass => "compute loss",
            Self::Expert => "expert experts moe",
            Self::LeafOperator => "aten",
            Self::MemoryCopy => "memcpy memset",
            Self::Wait => {
                "synchronize synchronized synchronizing synchronization sync wait waiting barrier idle bubble"
            }
            Self::Communication => {
                "allreduce allgather allgatherv reducescatter alltoall alltoallv broadcast barrier gradsync gradssync \
                 gradientsync comm communicate communication communications communicator p2p nccl c10d"
            }
            Self::HostCommunication => "gloo",
            Self::Send => "send isend",
            Self::Receive => "recv irecv receive",
            Self::AllToAll => "alltoall alltoallv a2a dispatch combine sendrecv",
            Self::AllGather => "allgather allgatherv",
            Self::ReduceScatter => "reducescatter",
            Self::Broadcast => "broadcast",
            Self::UniformCollective => "allreduce reducescatter allgatherbase allgatherintotensor barrier",
        }
    }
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
