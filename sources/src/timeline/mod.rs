//! The timelines that `lagline export` writes: Chrome trace JSON with many ranks, and a [header] that says which.
//!
//! The header is all that the survey needs, so the events are read once, [record](records) by record.

mod event;
mod header;
mod records;

use lagline_core::events::EventBuilder;
use lagline_core::{Error, Notice, NoticeKind, Result, decode};

use self::header::Header;
use self::records::{Next, Records};
use crate::format::{Emitter, FileFormat, Head, Input, Survey, Task};

/// A batch is sent when its records have taken this much text.
const BATCH_BYTES: usize = 2 << 20;

const KEY: &[u8] = b"\"lagline_export\":";

pub(crate) struct TimelineFormat;

impl FileFormat for TimelineFormat {
    fn name(&self) -> &str {
        "a lagline export"
    }

    /// One whose keys were put in another order is taken too, or it would pass for the trace of one rank.
    fn matches(&self, head: &Head<'_>) -> bool {
        let head = head.text.as_bytes();
        head.trim_ascii_start().starts_with(b"{") && (is_key_first(head) || memchr::memmem::find(head, KEY).is_some())
    }

    fn survey(&self, input: &Input, _: &Task) -> Result<Survey> {
        if !is_key_first(decode::lossy(&input.head()?).as_bytes()) {
            return Err(Error::input(
                input.path(),
                "is an export whose key `lagline_export` does not come first; move it there",
            ));
        }
        let header = Header::read(&mut Records::open(input)?, input)?;
        Ok(Survey::new(vec![header.capture()], move |input, task, out| emit(&header, input, task, out)))
    }
}

fn is_key_first(head: &[u8]) -> bool {
    let members = head.trim_ascii_start().strip_prefix(b"{");
    members.is_some_and(|members| members.trim_ascii_start().starts_with(&KEY[..KEY.len() - 1]))
}

fn emit(header: &Header, input: &Input, task: &Task, out: &mut Emitter<'_>) -> Result<()> {
    let (mut records, mut rows, mut bytes) = (Records::open(input)?, EventBuilder::new(), 0);
    let lose = |reason: &str, line: u64| {
        Notice::new(NoticeKind::Dropped, reason).in_file(input.path()).at(format!("line {line}"))
    };
    let (mut first_broken, mut broken) = (None, 0);
    // The first record is the header.
    records.next()?;
    loop {
        task.check_running()?;
        let is_whole = match records.next()? {
            Next::Record(text) => {
                bytes += text.len();
                event::add(text, header, &mut rows).transpose()?.is_some()
            }
            Next::End => break,
            Next::Cut => {
                task.context.report(lose("the rest of the export, which is cut short", records.line()));
                break;
            }
        };
        if !is_whole {
            first_broken.get_or_insert(records.line());
            broken += 1;
        }
        if bytes >= BATCH_BYTES {
            out.send(&rows.finish()?)?;
            task.advance(input, records.position());
            bytes = 0;
        }
    }
    if let Some(line) = first_broken {
        task.context.report(lose("a record that is no whole event of an export", line).times(broken));
    }
    out.send(&rows.finish()?)
}
