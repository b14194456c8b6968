//! The records of Chrome trace JSON, one a line.

use std::fmt::{self, Display};
use std::io::{self, Write};

use super::Extent;

#[derive(Clone, Copy)]
pub(super) struct Track {
    pub(super) pid: usize,
    tid: usize,
}

/// A JSON string.
pub(super) struct Quoted<'a>(pub(super) &'a str);

impl Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.0.bytes().any(|byte| byte < b' ' || matches!(byte, b'"' | b'\\' | b'<')) {
            return write!(f, "\"{}\"", self.0);
        }
        // Some tools paste a trace into a page's script, which `</script>` would end.
        f.write_str(&serde_json::to_string(self.0).map_err(|_| fmt::Error)?.replace('<', "\\u003c"))
    }
}

/// Nanoseconds as exact decimal microseconds.
pub(super) struct Micros(i128);

impl Display for Micros {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (sign, ns) = (if self.0 < 0 { "-" } else { "" }, self.0.unsigned_abs());
        match ns % 1000 {
            0 => write!(f, "{sign}{}", ns / 1000),
            fraction => write!(f, "{sign}{}.{fraction:03}", ns / 1000),
        }
    }
}

/// The members of a JSON object.
#[derive(Default)]
pub(super) struct Object(String);

impl Object {
    /// `value` has to display as JSON. Without one, the key is left out.
    pub(super) fn put(&mut self, key: &str, value: Option<impl Display>) -> &mut Self {
        use fmt::Write;
        if let Some(value) = value {
            let comma = if self.0.is_empty() { "" } else { "," };
            // Writing to a string cannot fail.
            let _ = write!(self.0, "{comma}\"{key}\":{value}");
        }
        self
    }
}

impl Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{{{}}}", self.0)
    }
}

pub(super) fn array(items: impl IntoIterator<Item = impl Display>) -> String {
    format!("[{}]", Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(","))
}

pub(super) struct Records<W: Write> {
    out: io::BufWriter<W>,
    separator: &'static str,
    /// The moment that `ts` counts from.
    base: i64,
    next_tid: usize,
    arrows: usize,
}

impl<W: Write> Records<W> {
    /// Perfetto takes a thread's number for unique in the whole trace, and for a main thread's if a process has it too.
    pub(super) fn begin(out: W, header: &Object, base: i64, first_tid: usize) -> io::Result<Self> {
        let mut out = io::BufWriter::with_capacity(256 << 10, out);
        // With the brace alone on its line, nobody takes the file for JSON Lines.
        write!(out, "{{\n\"lagline_export\":{header},\n\"traceEvents\":[")?;
        Ok(Self { out, separator: "\n", base, next_tid: first_tid, arrows: 0 })
    }

    pub(super) fn time(&self, ns: i64) -> Micros {
        Micros(i128::from(ns) - i128::from(self.base))
    }

    fn record(&mut self, members: fmt::Arguments<'_>) -> io::Result<()> {
        write!(self.out, "{}{{{members}}}", std::mem::replace(&mut self.separator, ",\n"))
    }

    pub(super) fn metadata(&mut self, pid: usize, name: &str, args: &Object) -> io::Result<()> {
        self.record(format_args!(r#""ph":"M","name":"{name}","pid":{pid},"args":{args}"#))
    }

    pub(super) fn process(&mut self, pid: usize, name: &str) -> io::Result<()> {
        self.metadata(pid, "process_name", Object::default().put("name", Some(Quoted(name))))?;
        self.metadata(pid, "process_sort_index", Object::default().put("sort_index", Some(pid)))
    }

    /// Adds a track below those that the process has. Of several with one name, `overflow` counts from 0.
    pub(super) fn track(&mut self, pid: usize, name: impl Display, overflow: usize) -> io::Result<Track> {
        let tid = self.next_tid;
        self.next_tid += 1;
        let name = if overflow == 0 { name.to_string() } else { format!("{name} (overlap {overflow})") };
        let place = format!(r#""ph":"M","pid":{pid},"tid":{tid}"#);
        self.record(format_args!(r#"{place},"name":"thread_name","args":{{"name":{}}}"#, Quoted(&name)))?;
        self.record(format_args!(r#"{place},"name":"thread_sort_index","args":{{"sort_index":{tid}}}"#))?;
        Ok(Track { pid, tid })
    }

    pub(super) fn slice(&mut self, on: Track, cat: &str, name: &str, at: Extent, args: &Object) -> io::Result<()> {
        let (Track { pid, tid }, name, ts) = (on, Quoted(name), self.time(at.start));
        let dur = Micros(i128::from(at.end) - i128::from(at.start));
        self.record(format_args!(
            r#""ph":"X","cat":"{cat}","name":{name},"pid":{pid},"tid":{tid},"ts":{ts},"dur":{dur},"args":{args}"#
        ))
    }

    pub(super) fn arrow(&mut self, ends: [(Track, i64); 2]) -> io::Result<()> {
        self.arrows += 1;
        // Without `bp`, an arrow would end at the next slice and not at the one that is open.
        for (phase, (Track { pid, tid }, moment)) in [r#""s""#, r#""f","bp":"e""#].into_iter().zip(ends) {
            let (id, ts) = (self.arrows, self.time(moment));
            self.record(format_args!(
                r#""ph":{phase},"cat":"match","name":"match","id":{id},"pid":{pid},"tid":{tid},"ts":{ts}"#
            ))?;
        }
        Ok(())
    }

    pub(super) fn end(mut self) -> io::Result<()> {
        self.out.write_all(b"\n]}\n")?;
        self.out.flush()
    }
}
