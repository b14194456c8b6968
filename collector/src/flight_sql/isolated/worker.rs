//! The process of one query.

use std::io::{self, Write};
use std::time::Duration;
use std::{fs, process, thread};

use futures::StreamExt;
use lagline_core::{Error, Result};
use tonic::Code;

use super::frames::{self, Reply};
use crate::flight_sql::{FlightSql, Queries, service};

/// The exit status of a process that has passed its memory limit.
pub(super) const OUT_OF_MEMORY: i32 = 3;
const ORPHANED: i32 = 4;
/// A thread fills a few megabytes in this time.
const MEMORY_CHECK_INTERVAL: Duration = Duration::from_millis(2);

pub(super) async fn run<Q: Queries>(open: impl FnOnce(usize) -> Result<Q>) -> Result<()> {
    let question = frames::read_question(io::stdin().lock());
    let question = question.ok_or_else(|| Error::config("only a server starts this, to answer one query"))?;
    let limit = question.memory_limit;
    thread::Builder::new().spawn(move || exit_beyond(limit)).map_err(Error::other)?;
    thread::Builder::new().spawn(exit_with_the_server).map_err(Error::other)?;

    let queries = match open(usize::try_from(limit).unwrap_or(usize::MAX)) {
        Ok(queries) => queries,
        Err(error) => return send(Reply::Failure(error.to_string())),
    };
    // Dictionaries are spelled out here, where the memory that it takes counts against the query.
    let mut messages = match FlightSql::new(queries).answer(&question.command).await {
        Ok(answer) => service::messages(answer),
        Err(status) => futures::stream::iter([Err(status)]).boxed(),
    };
    while let Some(message) = messages.next().await {
        match message {
            Ok(data) => send(Reply::Data(data))?,
            Err(status) if status.code() == Code::InvalidArgument => {
                return send(Reply::Refusal(status.message().into()));
            }
            Err(status) => return send(Reply::Failure(status.message().into())),
        }
    }
    send(Reply::End(()))
}

fn send(reply: Reply) -> Result<()> {
    let mut output = io::stdout().lock();
    let sent = output.write_all(&frames::encode_reply(reply)).and_then(|()| output.flush());
    sent.map_err(|error| Error::io("standard output", error))
}

/// A limit on address space would count what an allocator has only reserved, so this watches what is in use.
fn exit_beyond(limit: u64) {
    while let Some(used) = memory_in_use() {
        if used > limit {
            process::exit(OUT_OF_MEMORY);
        }
        thread::sleep(MEMORY_CHECK_INTERVAL);
    }
}

/// Without the program's code, which all processes share. `None` where the system does not tell.
fn memory_in_use() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let bytes = |name: &str| {
        let line = status.lines().find_map(|line| line.strip_prefix(name))?;
        Some(line.split_whitespace().next()?.parse::<u64>().ok()? << 10)
    };
    // Sandboxes that emulate Linux give only the total.
    Some(bytes("RssAnon:").or_else(|| bytes("VmRSS:"))? + bytes("VmSwap:").unwrap_or(0))
}

/// A server that is killed cannot end its queries, but its end of the pipe closes.
fn exit_with_the_server() {
    let _ = io::copy(&mut io::stdin(), &mut io::sink());
    process::exit(ORPHANED);
}
