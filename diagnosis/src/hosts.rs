//! Which machine each rank ran on, where the events do not say.

use std::collections::BTreeMap;
use std::path::Path;

use lagline_core::{Error, Result};

#[derive(Clone, Debug, Default)]
pub(crate) enum Hosts {
    #[default]
    Unknown,
    /// Lines of `RANK HOST [DEVICE]`.
    ByRank(BTreeMap<i64, (String, Option<i64>)>),
    /// A launcher's host file: lines of `HOST [slots=N]`, in rank order. Without slots, the hosts share the ranks evenly.
    InOrder(Vec<(String, Option<i64>)>),
}

impl Hosts {
    pub(crate) fn from_file(path: &Path) -> Result<Self> {
        let bytes = std::fs::read(path).map_err(|error| Error::io(path, error))?;
        let (text, _, is_damaged) = encoding_rs::UTF_8.decode(&bytes);
        if is_damaged {
            return Err(Error::input(path, "it is not text; save it as UTF-8"));
        }
        let (mut by_rank, mut in_order) = (BTreeMap::new(), Vec::new());
        for (index, line) in text.split_terminator(if text.contains('\n') { '\n' } else { '\r' }).enumerate() {
            let refuse = |cause: &str| Error::input_at(path, format!("line {}", index + 1), cause);
            let content = line.split('#').next().unwrap_or_default();
            let words = content.split(|letter: char| letter.is_whitespace() || ",;\"".contains(letter));
            let words: Vec<&str> = words.filter(|word| !word.is_empty()).collect();
            let number = |word: &str| word.parse::<i64>().ok().filter(|number| *number >= 0);
            match words[..] {
                [] => {}
                [header, ..] if header.eq_ignore_ascii_case("rank") => {}
                [rank, host, ref rest @ ..] if let Some(rank) = number(rank) => {
                    let device =
                        rest.first().map(|device| number(device).ok_or_else(|| refuse("the device is not a number")));
                    if by_rank.insert(rank, (host.to_string(), device.transpose()?)).is_some() {
                        return Err(refuse(&format!("rank {rank} is listed twice")));
                    }
                }
                [host] => in_order.push((host.to_string(), None)),
                [host, slots, ..] if let Some(slots) = slots.strip_prefix("slots=").and_then(number) => {
                    in_order.push((host.to_string(), Some(slots)));
                }
                _ => return Err(refuse("expected `RANK HOST [DEVICE]`, or `HOST [slots=N]`")),
            }
        }
        match (by_rank.is_empty(), in_order.is_empty()) {
            (true, true) => Err(Error::input(path, "it names no host")),
            (false, false) => Err(Error::input(path, "some lines begin with a rank and some do not")),
            (false, true) => Ok(Self::ByRank(by_rank)),
            (true, false) => Ok(Self::InOrder(in_order)),
        }
    }

    /// The host and device of a rank in a job of `size` ranks.
    pub(crate) fn place_of(&self, rank: i64, size: i64) -> Option<(&str, Option<i64>)> {
        match self {
            Self::Unknown => None,
            Self::ByRank(places) => places.get(&rank).map(|(host, device)| (host.as_str(), *device)),
            Self::InOrder(hosts) => {
                let even_share = (size.max(1) as u64).div_ceil(hosts.len() as u64) as i64;
                let mut after = 0i64;
                let holds_rank = |(_, slots): &&(String, Option<i64>)| {
                    after = after.saturating_add(slots.unwrap_or(even_share));
                    rank < after
                };
                hosts.iter().find(holds_rank).map(|(host, _)| (host.as_str(), None))
            }
        }
    }
}
