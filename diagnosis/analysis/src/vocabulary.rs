//! What the name of a phase, function or operation says about it.
//!
//! These are words of the trade, not one vendor's kernel names. A name that says nothing is judged by time alone.

/// Host work that keeps a device waiting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Overhead {
    Loading,
    GarbageCollection,
    Compilation,
    Allocation,
    Other,
}

/// Work that makes a step slow on purpose.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Routine {
    WarmUp,
    Evaluation,
    Checkpoint,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Direction {
    Send,
    Receive,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Meaning {
    pub(crate) overhead: Option<Overhead>,
    pub(crate) routine: Option<Routine>,
    pub(crate) direction: Option<Direction>,
    /// It may wait for a device or for other ranks.
    pub(crate) waits: bool,
    /// It does nothing but wait, where a call that starts an exchange also has work of its own.
    pub(crate) only_waits: bool,
    /// A framework's operator, which is the work itself where there is no device.
    pub(crate) is_operator: bool,
    /// The name of a class, which is how a profiler records the forward pass of a custom `autograd.Function`.
    pub(crate) is_class: bool,
    /// A forward pass, backward pass or optimizer step.
    pub(crate) is_pass: bool,
    pub(crate) is_forward: bool,
    pub(crate) is_backward: bool,
    /// NCCL runs an all-to-all as a fused send and receive, so that name counts too.
    pub(crate) is_all_to_all: bool,
    pub(crate) is_all_gather: bool,
    pub(crate) is_reduce_scatter: bool,
    pub(crate) is_broadcast: bool,
    pub(crate) is_expert: bool,
}

const CHORES: &[(Overhead, &[&str])] = &[
    (
        Overhead::Loading,
        &["dataload", "dataiter", "datafetch", "datawait", "datatime", "waitfordata", "loaddata", "loadbatch"],
    ),
    (
        Overhead::Loading,
        &["getbatch", "nextbatch", "fetchbatch", "batchgenerator", "inputpipeline", "dataset", "collate"],
    ),
    (Overhead::Loading, &["=loader", "=data", "=input", "=load", "=loading", "=fetch"]),
    (Overhead::GarbageCollection, &["=gc", "garbage", "builtinfunctioncollect"]),
    (Overhead::Compilation, &["=compile", "=recompile", "compilation", "=jit", "autotun"]),
    (Overhead::Allocation, &["malloc", "cudafree", "hipfree", "emptycache"]),
    (Overhead::Other, &["=sleep", "=logging", "=log", "=io"]),
];

const ROUTINES: &[(Routine, &[&str])] = &[
    (Routine::Checkpoint, &["checkpoint", "=ckpt", "=save", "=saving"]),
    (Routine::Evaluation, &["=eval", "=evaluate", "evaluation", "evaluating", "validat", "=val", "=valid"]),
    (Routine::WarmUp, &["warmup"]),
];

/// Names that hold one of the words above, yet are part of the passes.
const FALSE_FRIENDS: &[&str] = &[
    "evaluatefunction",
    "checkpointfunction",
    "utilscheckpoint",
    "activationcheckpoint",
    "checkpointwrapper",
    "evalframe",
    "dataparallel",
    "distributeddata",
];

const EXCHANGES: &[&str] = &[
    "allreduce",
    "allgather",
    "reducescatter",
    "alltoall",
    "broadcast",
    "barrier",
    "=send",
    "=recv",
    "=isend",
    "=irecv",
    "=receive",
    "gradsync",
    "gradssync",
    "gradientsync",
    "=comm",
    "communicat",
    "=p2p",
    "=nccl",
    "=gloo",
    "=c10d",
];

impl Meaning {
    /// Whether it is a chore or a routine, so that nothing inside it is the step's work.
    pub(crate) fn is_auxiliary(self) -> bool {
        self.overhead.is_some() || self.routine.is_some()
    }

    pub(crate) fn of(name: &str) -> Self {
        let words = Words::of(name);
        let is_operator = name.contains("::") || name.trim_end_matches(char::is_numeric).ends_with("Backward");
        let is_plain = !is_operator && !words.any(FALSE_FRIENDS);
        let is_pass = words.any(&["forward", "backward", "=fwd", "=bwd", "optimizer", "=compute", "=loss"]);
        let (sends, receives) = (words.any(&["=send", "=isend"]), words.any(&["=recv", "=irecv", "=receive"]));
        let communicates = !name.starts_with("aten::") && words.any(EXCHANGES);
        let only_waits =
            receives || words.any(&["synchroniz", "=sync", "=wait", "=waiting", "barrier", "=idle", "=bubble"]);
        Self {
            overhead: words.first_of(CHORES).filter(|_| is_plain && !is_pass && !communicates),
            routine: words.first_of(ROUTINES).filter(|_| is_plain),
            direction: (sends != receives).then_some(if sends { Direction::Send } else { Direction::Receive }),
            waits: communicates || only_waits,
            only_waits,
            is_operator,
            is_class: name.trim_start_matches('_').starts_with(char::is_uppercase)
                && name.chars().all(|letter| letter.is_alphanumeric() || letter == '_'),
            is_pass,
            is_forward: words.any(&["forward", "=fwd"]),
            is_backward: words.any(&["backward", "=bwd"]),
            is_all_to_all: words.any(&["alltoall", "=a2a", "=dispatch", "=combine", "sendrecv"]),
            is_all_gather: words.any(&["allgather"]),
            is_reduce_scatter: words.any(&["reducescatter"]),
            is_broadcast: words.any(&["broadcast"]),
            is_expert: words.any(&["expert", "=moe"]),
        }
    }
}

/// What the two ends of a send and its receive have in common: the name without the direction.
pub(crate) fn without_direction(name: &str) -> String {
    let is_direction = |word: &&String| ["send", "isend", "recv", "irecv", "receive"].contains(&word.as_str());
    Words::of(name).words.iter().filter(|word| !is_direction(word)).map(String::as_str).collect()
}

/// A name in lower case, split at punctuation and at the humps of camel case.
struct Words {
    words: Vec<String>,
    joined: String,
}

impl Words {
    fn of(name: &str) -> Self {
        let mut words = vec![String::new()];
        let mut after_lower = false;
        for letter in name.chars().take(256) {
            if !letter.is_alphanumeric() || (after_lower && letter.is_uppercase()) {
                words.push(String::new());
            }
            if let Some(word) = words.last_mut().filter(|_| letter.is_alphanumeric()) {
                word.extend(letter.to_lowercase());
            }
            after_lower = letter.is_lowercase();
        }
        Self { joined: words.concat(), words }
    }

    /// A pattern that begins with `=` has to be a whole word; any other may span words.
    fn any(&self, patterns: &[&str]) -> bool {
        patterns.iter().any(|pattern| match pattern.strip_prefix('=') {
            Some(whole) => self.words.iter().any(|word| word == whole),
            None => self.joined.contains(pattern),
        })
    }

    fn first_of<T: Copy>(&self, table: &[(T, &[&str])]) -> Option<T> {
        table.iter().find(|(_, patterns)| self.any(patterns)).map(|(value, _)| *value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chores_are_known_in_any_spelling() {
        for name in ["enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__", "batch-generator", "data_loading"] {
            assert_eq!(Meaning::of(name).overhead, Some(Overhead::Loading), "{name}");
        }
        assert_eq!(Meaning::of("Python GC").overhead, Some(Overhead::GarbageCollection));
        assert_eq!(Meaning::of("cudaMalloc").overhead, Some(Overhead::Allocation));
    }

    #[test]
    fn parts_of_a_pass_are_neither_chores_nor_routines() {
        let names = [
            "autograd::engine::evaluate_function: MmBackward0",
            "CheckpointFunctionBackward",
            "DistributedDataParallel.forward",
            "aten::log",
        ];
        for name in names {
            let meaning = Meaning::of(name);
            assert_eq!((meaning.overhead, meaning.routine), (None, None), "{name}");
        }
    }

    #[test]
    fn a_send_and_its_receive_share_a_stem() {
        assert_eq!(without_direction("forward-send"), without_direction("forward-recv"));
        assert_ne!(without_direction("forward-send"), without_direction("backward-recv"));
        assert_eq!(Meaning::of("ncclDevKernel_SendRecv").direction, None);
    }
}
