//! XLA's own profile, `HOST.xplane.pb`, which JAX and TensorFlow write.
//!
//! It is loaded into the same records as its JSON form, so [`xla`](super::xla) tells what the events of both mean.

mod planes;
mod schema;
mod stats;
mod wire;

use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::path::{Path, PathBuf};

use foldhash::HashSet;
use lagline_core::Result;
use prost::encoding::{WireType, decode_key, decode_varint};

use self::planes::Planes;
use self::schema::{plane, space};
use super::flaws::Flaw;
use super::header::MAX_HOST_BYTES;
use super::{Trace, xla};
use crate::format::{FileFormat, Head, Input, Survey, Task};

const SUFFIX: &str = ".xplane.pb";
/// No protocol buffer is larger. One plane at a time is held in memory.
const MAX_PLANE_BYTES: u64 = 2 << 30;
/// A name is written once and copied for each line that has it, so the rest of a longer one is left off.
const MAX_NAME_BYTES: usize = 16 << 10;
const MAX_VARINT_BYTES: usize = 10;
const PLANE_NAMES: [&str; 4] = [xla::HOST, "/device:", "#Chip", "Task Environment"];

pub(crate) struct XplaneFormat;

impl FileFormat for XplaneFormat {
    fn name(&self) -> &str {
        "an XLA profile"
    }

    /// The file has no mark of its own, but it begins with a plane, and that with its name.
    fn matches(&self, head: &Head<'_>) -> bool {
        let mut head = &head.bytes[..];
        let begins_plane = decode_key(&mut head).is_ok_and(|key| key == (space::PLANES, WireType::LengthDelimited));
        begins_plane && decode_varint(&mut head).is_ok() && {
            let name = wire::bytes(head, plane::NAME);
            PLANE_NAMES.iter().any(|known| name.starts_with(known.as_bytes()))
        }
    }

    fn survey(&self, input: &Input, task: &Task) -> Result<Survey> {
        super::survey_of(load(input, task)?, input, task)
    }
}

fn load(input: &Input, task: &Task) -> Result<Trace> {
    let (mut content, mut planes) = (BufReader::new(input.content()?), Planes::new(input, task));
    let (mut offset, mut message, mut host) = (0, Vec::new(), xla::host_from_name(input.path()));
    loop {
        task.check_running()?;
        let start = offset;
        match read_field(&mut content, &mut message, &mut offset) {
            Ok(None) => break,
            Ok(Some(space::PLANES)) => planes.add(&message, start)?,
            Ok(Some(space::HOSTNAMES)) if host.is_none() && (1..=MAX_HOST_BYTES).contains(&message.len()) => {
                host = Some(String::from_utf8_lossy(&message).into_owned());
            }
            Ok(Some(_)) => {}
            Err(error) => {
                input.damage(error)?;
                planes.flaws.add(Flaw::CutPlane, Some(start), 1);
                break;
            }
        }
        task.advance(input, content.get_ref().position());
    }
    let mut trace = planes.finish()?;
    trace.header.host = host;
    Ok(trace)
}

/// Reads the next field of the file into `message`, and returns its number. All its fields have a length.
fn read_field(content: &mut impl BufRead, message: &mut Vec<u8>, offset: &mut u64) -> io::Result<Option<u32>> {
    if content.fill_buf()?.is_empty() {
        return Ok(None);
    }
    message.clear();
    for _key_and_length in 0..2 {
        for byte in content.by_ref().bytes().take(MAX_VARINT_BYTES) {
            message.push(byte?);
            if message.last().is_some_and(u8::is_ascii) {
                break;
            }
        }
    }
    *offset += message.len() as u64;
    let mut prefix = message.as_slice();
    let ((number, wire_type), length) = (decode_key(&mut prefix)?, decode_varint(&mut prefix)?);
    message.clear();
    if wire_type != WireType::LengthDelimited
        || length > MAX_PLANE_BYTES
        || content.take(length).read_to_end(message)? as u64 != length
    {
        return Err(ErrorKind::InvalidData.into());
    }
    *offset += length;
    Ok(Some(number))
}

/// Where the profiler writes the JSON that it makes from the profiles among these files. That can lack events.
pub(crate) fn json_copies<'a>(paths: impl Iterator<Item = &'a Path>) -> HashSet<PathBuf> {
    let copies = |path: &Path| {
        let host = path.file_name()?.to_str()?.strip_suffix(SUFFIX)?;
        let names = [format!("{host}.trace.json"), format!("{host}.trace.json.gz"), "perfetto_trace.json.gz".into()];
        Some(names.map(|name| path.with_file_name(name)))
    };
    paths.filter_map(copies).flatten().collect()
}
