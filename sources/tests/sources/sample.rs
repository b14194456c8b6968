//! Small traces, written as text so that tests can break them.

use crate::run::{Folder, Output, read};

/// 2023-11-14 22:13:20, in microseconds.
pub(crate) const EPOCH_US: i64 = 1_700_000_000_000_000;

/// A span on thread 1 of process 9.
pub(crate) fn span(category: &str, name: &str, start: i64, duration: i64, args: &str) -> String {
    format!(
        r#"{{"ph": "X", "cat": "{category}", "name": "{name}", "pid": 9, "tid": 1, "ts": {start}, "dur": {duration}, "args": {{{args}}}}}"#
    )
}

pub(crate) fn step(number: i64, start: i64, duration: i64) -> String {
    span("user_annotation", &format!("ProfilerStep#{number}"), start, duration, "")
}

/// `header` is empty, or members that each end in a comma.
pub(crate) fn trace(header: &str, events: &[String]) -> String {
    format!("{{{header} \"traceEvents\": [\n{}\n]}}", events.join(",\n"))
}

pub(crate) fn read_text(content: impl AsRef<[u8]>) -> Output {
    read(Folder::new().write("trace", content))
}

pub(crate) fn read_events(events: &[String]) -> Output {
    read_text(trace("", events))
}

/// One step of ten seconds, as one process recorded it.
#[derive(Clone, Copy)]
pub(crate) struct Recording {
    pub(crate) rank: i64,
    pub(crate) world_size: i64,
    pub(crate) host: &'static str,
    pub(crate) pid: i64,
    pub(crate) second: i64,
    pub(crate) step: i64,
}

impl Recording {
    pub(crate) fn of(rank: i64) -> Self {
        Self { rank, world_size: 4, host: "a", pid: 100 + rank, second: 0, step: 1 }
    }

    pub(crate) fn text(&self) -> String {
        let Self { rank, world_size, host, pid, second, step: number } = self;
        let header =
            format!(r#""distributedInfo": {{"rank": {rank}, "world_size": {world_size}}}, "host_name": "{host}","#);
        let start = EPOCH_US + second * 1_000_000;
        let events = [step(*number, start, 10_000_000), span("kernel", "gemm", start + 5, 1, "")];
        trace(&header, &events).replace(r#""pid": 9"#, &format!(r#""pid": {pid}"#))
    }
}

/// A folder with a file for each recording, named by its place in the list.
pub(crate) fn folder_of(recordings: &[Recording]) -> Folder {
    let folder = Folder::new();
    for (index, recording) in recordings.iter().enumerate() {
        folder.write(&format!("{index}.json"), recording.text());
    }
    folder
}
