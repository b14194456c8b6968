//! Reads a host file: a table with a header, lines of `RANK HOST [DEVICE]`, or a launcher's list.

use std::collections::BTreeMap;
use std::path::Path;

use lagline_core::{Error, Result, decode};

use super::Hosts;

const MAX_BYTES: usize = 16 << 20;
/// How many lines may stand above the header.
const MAX_TITLE_LINES: usize = 30;
const DELIMITERS: [char; 4] = [',', ';', '\t', '|'];
const RANKS: &[&str] = &["rank", "globalrank", "worldrank", "rankid"];
const HOSTS: &[&str] = &["host", "hosts", "hostname", "hostnames", "node", "nodes", "nodename", "machine"];
const DEVICES: &[&str] = &["device", "deviceid", "gpu", "gpuid", "localrank"];

/// What one line says: a rank and its device, or else a number of slots.
type Entry<'a> = (Option<i64>, &'a str, Option<i64>);

pub(super) fn read(path: &Path) -> Result<Hosts> {
    parse(&decode::read_file(path, "a host file", MAX_BYTES)?, path)
}

fn parse(text: &str, path: &Path) -> Result<Hosts> {
    let text = text.replace("\r\n", "\n");
    let lines = (1..).zip(text.split(['\n', '\r']).map(|line| line.split('#').next().unwrap_or_default()));
    let lines = lines.filter(|(_, line): &(u64, &str)| line.contains(char::is_alphanumeric));
    let header = lines.clone().take(MAX_TITLE_LINES + 1).find_map(|(number, line)| Some((number, Header::of(line)?)));
    let (titles, header) = header.map_or((0, None), |(number, header)| (number, Some(header)));

    let (mut by_rank, mut in_order) = (BTreeMap::new(), Vec::new());
    for (number, line) in lines.filter(|(number, line)| *number > titles && Header::of(line).is_none()) {
        let refuse = |cause: &str| Error::input_at(path, format!("line {number}"), cause);
        match header.as_ref().map_or_else(|| plain_entry(line), |header| header.entry(line)).map_err(refuse)? {
            (_, host, _) if host.contains('[') => {
                return Err(refuse("a range of hosts; list them with `scontrol show hostnames`"));
            }
            (Some(rank), host, device) => {
                if by_rank.insert(rank, (host.to_string(), device)).is_some() {
                    return Err(refuse(&format!("rank {rank} is listed twice")));
                }
            }
            (None, host, slots) => in_order.push((host.to_string(), slots)),
        }
        if !by_rank.is_empty() && !in_order.is_empty() {
            return Err(refuse("some lines begin with a rank and some do not; begin a title with `#`"));
        }
    }
    match (by_rank.is_empty(), in_order.is_empty()) {
        (true, true) => Err(Error::input(path, "it names no host")),
        (false, _) => Ok(Hosts::ByRank(by_rank)),
        (true, false) => Ok(Hosts::InOrder(in_order)),
    }
}

fn plain_entry(line: &str) -> Result<Entry<'_>, &'static str> {
    let words = line.split(|letter: char| letter.is_whitespace() || letter == '"' || DELIMITERS.contains(&letter));
    match words.filter(|word| !word.is_empty()).take(3).collect::<Vec<_>>()[..] {
        [rank, host, ref rest @ ..] if let Some(rank) = whole(rank) => {
            Ok((Some(rank), host, rest.first().map(|word| device(word)).transpose()?))
        }
        [word] if let Some((host, slots @ Some(_))) = word.split_once(':').map(|(a, b)| (a, whole(b))) => {
            Ok((None, host, slots))
        }
        [host] => Ok((None, host, None)),
        [host, slots, ..] if let slots @ Some(_) = slots.strip_prefix("slots=").and_then(whole) => {
            Ok((None, host, slots))
        }
        _ => Err("expected `RANK HOST [DEVICE]`, or `HOST [slots=N]`; begin a title with `#`"),
    }
}

/// The places of a table's columns.
struct Header {
    delimiter: Option<char>,
    host: Option<usize>,
    rank: Option<usize>,
    device: Option<usize>,
    slots: Option<usize>,
}

impl Header {
    fn of(line: &str) -> Option<Self> {
        // No line of data needs the closer look.
        if line.trim_start().starts_with(|first: char| first.is_ascii_digit()) || line.contains('=') {
            return None;
        }
        let delimiter = DELIMITERS.into_iter().find(|delimiter| line.contains(*delimiter));
        let letters = |name: &str| name.replace(|c: char| !c.is_alphanumeric(), "").to_lowercase();
        let names: Vec<String> = fields(line, delimiter).take(64).map(letters).collect();
        let find = |wanted: &[&str]| wanted.iter().find_map(|word| names.iter().position(|name| name == word));
        let (host, rank, device, slots) = (find(HOSTS), find(RANKS), find(DEVICES), find(&["slots"]));
        let is_header = match (rank, host) {
            (Some(_), None) => delimiter.is_some(),
            (None, Some(_)) => slots.is_some() || (names.len() == 1 && !["node", "machine"].contains(&&*names[0])),
            _ => rank.is_some(),
        };
        is_header.then_some(Self { delimiter, host, rank, device, slots })
    }

    fn entry<'a>(&self, line: &'a str) -> Result<Entry<'a>, &'static str> {
        if self.rank.is_none() && self.slots.is_none() {
            return plain_entry(line);
        }
        let field = |place: Option<usize>| fields(line, self.delimiter).nth(place?).filter(|field| !field.is_empty());
        let host = field(self.host).ok_or("it has no host, in a column called `host`")?;
        if self.rank.is_none() {
            let slots = field(self.slots).map(|slots| whole(slots).ok_or("the slots are not a whole number"));
            return Ok((None, host, slots.transpose()?));
        }
        let rank = field(self.rank).and_then(whole).ok_or("the rank is not a whole number")?;
        Ok((Some(rank), host, field(self.device).map(device).transpose()?))
    }
}

/// Without a delimiter, any run of spaces is one.
fn fields(line: &str, delimiter: Option<char>) -> impl Iterator<Item = &str> {
    let mut is_quoted = false;
    let parts = line.split(move |letter: char| {
        is_quoted ^= letter == '"';
        !is_quoted && delimiter.map_or(letter.is_whitespace(), |delimiter| letter == delimiter)
    });
    parts.filter(move |part| delimiter.is_some() || !part.is_empty()).map(|part| part.trim().trim_matches('"'))
}

/// Spreadsheets also write `2.0`, `2,0` and `2.00E+00`.
fn whole(word: &str) -> Option<i64> {
    let number: f64 = word.replace(',', ".").parse().ok()?;
    ((0.0..=f64::from(u32::MAX)).contains(&number) && number.fract() == 0.0).then_some(number as i64)
}

fn device(word: &str) -> Result<i64, &'static str> {
    let number = ["cuda", "gpu", "GPU"].iter().find_map(|prefix| word.strip_prefix(prefix)).unwrap_or(word);
    whole(number.trim_start_matches([':', ' '])).ok_or("the device is not a number")
}
