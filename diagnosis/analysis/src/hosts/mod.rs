//! Which machine each rank ran on, where the events do not say.

mod file;

use std::collections::BTreeMap;
use std::path::Path;

use lagline_core::Result;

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
        file::read(path)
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

#[cfg(test)]
mod tests {
    use super::*;

    fn places(content: impl AsRef<[u8]>) -> String {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, content).unwrap();
        match Hosts::from_file(file.path()) {
            Ok(hosts) => format!("{:?}", [0, 1].map(|rank| hosts.place_of(rank, 2))),
            Err(error) => error.to_string().replace(&*file.path().to_string_lossy(), "hosts"),
        }
    }

    #[test]
    fn a_file_saved_another_way_names_the_same_places() {
        let clean = "rank,host,device\n0,a,2\n1,b,3\n";
        let texts = [
            clean,
            "0 a 2\n1 b cuda:3 # spare",
            "\u{feff}rank,host,device\r\n0,a,2\r\n1,b,3",
            "rank\thost\tdevice\r0\ta\t2\n1\tb\t3\r",
            "sep=;\nRank ; Host name ; GPU\n0,0;a;2,0\n;;\n\n1;b;3.00E+00\n",
            "Our hosts,,\nin May\n,,\nnote,device,\"HOST\",rank\n\"x, y\",2,a,0\n,3,\"b\",1\n",
            "| rank | host | device |\n|---|---|---|\n| 0 | a | 2 |\n| 1 | b | 3 |\n",
        ];
        let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
        let others = [u16::to_le_bytes, u16::to_be_bytes].map(|order| utf16(&format!("\u{feff}{clean}"), order));
        let unmarked: Vec<u8> = utf16(clean, u16::to_le_bytes);
        assert!(places(unmarked).ends_with("save it as UTF-8") && places(b"0 caf\xe9").ends_with("save it as UTF-8"));
        for content in texts.map(Vec::from).into_iter().chain(others) {
            assert_eq!(places(&content), r#"[Some(("a", Some(2))), Some(("b", Some(3)))]"#, "{content:?}");
        }
        for list in ["a\nb", "a slots=1\nb slots=4", "a:1\nb:4", "Hosts\n\na\nb", "host,slots\na,1\nb,4"] {
            assert_eq!(places(list), r#"[Some(("a", None)), Some(("b", None))]"#, "{list}");
        }
    }

    #[test]
    fn what_is_unclear_is_refused_with_its_line() {
        for (content, expected) in [
            ("rank,host,device\n0,,2\n", "line 2: it has no host"),
            ("rank,device\n0,2\n", "line 2: it has no host"),
            ("rank,host\n0.5,a\n", "line 2: the rank is not a whole number"),
            ("0 a\n\n0 b\n", "line 3: rank 0 is listed twice"),
            ("Our machines\n0 a\n", "line 1: expected `RANK HOST [DEVICE]`"),
            ("Cluster\n0 a\n", "line 2: some lines begin with a rank and some do not"),
            ("gpu[01-04]\n", "line 1: a range of hosts"),
        ] {
            assert!(places(content).starts_with(&format!("hosts, {expected}")), "{}", places(content));
        }
    }
}
