//! One pass over the lines of a file.

use std::io::{BufRead, BufReader, Read};

use foldhash::HashMap;
use lagline_core::{Error, Notice, NoticeKind, Result};

use super::line::{Line, Operation};
use super::process::Process;
use crate::format::{Block, Input, Task};

const MAX_LINE_BYTES: u64 = 1 << 20;
const MAX_PROCESSES: usize = 4096;
const MAX_LABELS: usize = 500_000;
const MAX_LABEL_BYTES: usize = 128 << 20;
/// Each row has its own copy of its attributes.
const MAX_ATTRIBUTE_BYTES: usize = 256;
const BLOCK_WORDS: usize = 1 << 16;
/// In place of a number that is not recorded. None that is can be negative.
const ABSENT: i64 = -1;

/// One file, parsed.
#[derive(Default)]
pub(super) struct Log {
    pub(super) processes: Vec<Process>,
    pub(super) labels: Vec<Label>,
    /// Seven words for each operation: label, duration, launch, start, seq, bytes and peer.
    pub(super) blocks: Vec<Block>,
}

/// What many operations have in common.
#[derive(Default, Clone, PartialEq, Eq, Hash)]
pub(super) struct Label {
    pub(super) process: usize,
    pub(super) comm: String,
    pub(super) comm_name: Option<String>,
    /// In the communicator.
    pub(super) rank: i64,
    pub(super) size: i64,
    pub(super) name: String,
    pub(super) is_p2p: bool,
    pub(super) timing_source: String,
}

#[derive(Default)]
struct Loader {
    log: Log,
    processes: HashMap<(String, Option<i64>), usize>,
    labels: HashMap<Label, usize>,
    text_bytes: usize,
    words: Vec<i64>,
}

pub(super) fn load(input: &Input, task: &Task) -> Result<Log> {
    let mut reader = BufReader::with_capacity(64 << 10, input.text()?);
    let (mut loader, mut text, mut losses) = (Loader::default(), Vec::new(), Vec::<(&str, u64, u64)>::new());
    for number in 1_u64.. {
        let mut lose = |reason, count| match losses.iter_mut().find(|loss| loss.0 == reason) {
            Some(loss) => loss.2 = loss.2.saturating_add(count),
            None => losses.extend((count > 0).then_some((reason, number, count))),
        };
        let refuse = |limit: String| {
            Err(Error::input_at(input.path(), format!("line {number}"), format!("is over the limit of {limit}")))
        };
        task.check_running()?;
        text.clear();
        let is_broken = match reader.by_ref().take(MAX_LINE_BYTES + 1).read_until(b'\n', &mut text) {
            Ok(0) => break,
            Ok(length) if length as u64 > MAX_LINE_BYTES => return refuse("1 MiB for one line".into()),
            Ok(_) => false,
            Err(error) => input.damage(error).map(|_| true)?,
        };
        match Line::parse(&text) {
            Some(line) if line.has_content() => {
                for (operation, is_p2p) in [(&line.coll_perf, false), (&line.p2p_perf, true)] {
                    if operation.as_ref().is_some_and(|operation| loader.add(&line, operation, is_p2p).is_none()) {
                        lose("an operation with no usable time", 1);
                    }
                }
                let stats = line.dump_stats.unwrap_or_default();
                let count =
                    u64::from(stats.coll_dropped_since_last_dump) + u64::from(stats.p2p_dropped_since_last_dump);
                lose("an operation that the Inspector had no room for; have it write more often", count);
            }
            _ if text.trim_ascii().is_empty() => {}
            _ => lose("a line that is no whole record of the Inspector", 1),
        }
        if is_broken {
            lose("the rest of the file, as its compressed stream is cut or damaged", 1);
            break;
        }
        if loader.processes.len() > MAX_PROCESSES {
            return refuse(format!("{MAX_PROCESSES} processes in one file"));
        }
        if loader.labels.len() > MAX_LABELS || loader.text_bytes > MAX_LABEL_BYTES {
            return refuse(format!("{MAX_LABELS} distinct names, or {} MiB of them", MAX_LABEL_BYTES >> 20));
        }
        if loader.words.len() >= BLOCK_WORDS {
            loader.log.blocks.push(task.spill.put(&std::mem::take(&mut loader.words))?);
            task.advance(input, reader.get_ref().position());
        }
    }
    if loader.labels.is_empty() {
        return Err(Error::input(input.path(), "holds no whole record of a collective, a send or a receive"));
    }
    for (reason, line, count) in losses {
        let notice = Notice::new(NoticeKind::Dropped, reason).in_file(input.path());
        task.context.report(notice.at(format!("line {line}")).times(count));
    }
    let Loader { mut log, labels, words, .. } = loader;
    log.blocks.push(task.spill.put(&words)?);
    log.labels = vec![Label::default(); labels.len()];
    labels.into_iter().for_each(|(label, number)| log.labels[number] = label);
    Ok(log)
}

impl Loader {
    fn add(&mut self, line: &Line<'_>, operation: &Operation<'_>, is_p2p: bool) -> Option<()> {
        let (header, metadata, duration) = (&line.header, &line.metadata, operation.duration_ns()?);
        let number = *self.processes.entry((metadata.hostname.to_string(), metadata.pid)).or_insert_with(|| {
            self.text_bytes += metadata.hostname.len();
            self.log.processes.push(Process::new(&metadata.hostname, metadata.pid));
            self.log.processes.len() - 1
        });
        let label = Label {
            process: number,
            comm: header.id.to_string(),
            comm_name: header
                .comm_name
                .clone()
                .filter(|name| (1..=MAX_ATTRIBUTE_BYTES).contains(&name.len()) && name != "unknown"),
            rank: header.rank,
            size: header.n_ranks,
            name: operation.name.to_string(),
            is_p2p,
            timing_source: operation.timing_source.chars().take(MAX_ATTRIBUTE_BYTES).collect(),
        };
        let (process, next) = (&mut self.log.processes[number], self.labels.len());
        let label = *self.labels.entry(label).or_insert_with_key(|label| {
            let texts = [&label.comm, &label.name, &label.timing_source].into_iter().chain(&label.comm_name);
            self.text_bytes += texts.map(String::len).sum::<usize>();
            process.add_comm(&label.comm, label.rank, label.size);
            next
        });
        let (launch, start) = operation.launch_and_start_ns();
        process.add_time(start);
        process.add_time(metadata.dump_timestamp_us.and_then(|time| time.checked_mul(1000)));
        self.words.extend([label as i64, duration]);
        let optional = [launch, start, operation.seq, operation.bytes, operation.p2p_peer];
        self.words.extend(optional.map(|value| value.unwrap_or(ABSENT)));
        Some(())
    }
}
