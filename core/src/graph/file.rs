//! The pipeline file: a graph written in TOML.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use serde::Deserialize;
use toml::Spanned;

use super::monitor::Role;
use super::{Node, Pipeline};
use crate::{Error, Options, Registry, Result, Scan, Settings, decode, options};

const MAX_BYTES: usize = 1 << 20;
const MAX_NODES: usize = 1000;
const MAX_NAME_BYTES: usize = 256;

type Sections = BTreeMap<String, Spanned<Section>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    sources: Sections,
    #[serde(default)]
    operators: Sections,
    #[serde(default)]
    sinks: Sections,
}

#[derive(Deserialize)]
struct Section {
    #[serde(rename = "type")]
    kind: String,
    #[serde(default, deserialize_with = "options::one_or_many")]
    inputs: Vec<String>,
    #[serde(flatten)]
    options: Options,
}

struct Entry {
    name: String,
    role: Role,
    offset: usize,
    section: Section,
}

impl Pipeline {
    /// Builds the graph that a pipeline file describes. Paths in it are relative to the working directory.
    ///
    /// Unknown keys, wrong columns and broken connections are refused here, before anything runs.
    pub fn from_file(path: impl AsRef<Path>, registry: &Registry, settings: Settings) -> Result<Self> {
        let path = path.as_ref();
        build(&decode::read_file(path, "a pipeline file", MAX_BYTES)?, path, registry, settings)
    }

    /// Like [`from_file`](Self::from_file), for the file's text.
    pub fn from_toml(text: &str, registry: &Registry, settings: Settings) -> Result<Self> {
        build(text, Path::new("pipeline"), registry, settings)
    }

    /// Returns the node, if others can read from it.
    fn add_entry(&mut self, entry: &Entry, inputs: &[Node], registry: &Registry) -> Result<Option<Node>> {
        let Entry { name, section: Section { kind, options, .. }, .. } = entry;
        match entry.role {
            Role::Source if !inputs.is_empty() => Err(Error::config("a source takes no `inputs`").in_node(name)),
            Role::Source => self.registered_source(name, registry, kind, options, &Scan::default()).map(Some),
            Role::Operator => self.registered_operator(name, inputs, registry, kind, options).map(Some),
            Role::Sink => self.registered_sink(name, inputs, registry, kind, options).map(|()| None),
        }
    }
}

fn build(text: &str, path: &Path, registry: &Registry, settings: Settings) -> Result<Pipeline> {
    if text.len() > MAX_BYTES {
        return Err(Error::input(path, format!("a pipeline file may have {} MiB at most", MAX_BYTES >> 20)));
    }
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let line_of = |offset: usize| text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
    let refuse = |offset: usize, cause: &dyn std::fmt::Display| {
        Error::input_at(path, format!("line {}", line_of(offset) + 1), cause)
    };
    let file: File = toml::from_str(&text).map_err(|error| {
        let offset = error.span().map_or(0, |span| span.start);
        let hint = text.lines().nth(line_of(offset)).map_or("", hint_for);
        refuse(offset, &format!("{}{hint}", error.message().trim_end()))
    })?;
    if file.sources.is_empty() {
        return Err(Error::input(path, "a pipeline needs at least one [sources.NAME] section"));
    }

    let mut entries: Vec<Entry> =
        [(Role::Source, file.sources), (Role::Operator, file.operators), (Role::Sink, file.sinks)]
            .into_iter()
            .flat_map(|(role, sections)| {
                sections.into_iter().map(move |(name, section)| Entry {
                    name,
                    role,
                    offset: section.span().start,
                    section: section.into_inner(),
                })
            })
            .collect();
    entries.sort_by_key(|entry| entry.offset);
    if let Some(entry) = entries.get(MAX_NODES) {
        return Err(refuse(entry.offset, &format!("a pipeline may have {MAX_NODES} nodes at most")));
    }

    let inputs = places_of_inputs(&entries).map_err(|(entry, error)| refuse(entry.offset, &error))?;
    let order = in_order(&inputs).map_err(|at| {
        refuse(entries[at].offset, &Error::config("its inputs lead round in a circle").in_node(&entries[at].name))
    })?;
    let (mut pipeline, mut nodes) = (Pipeline::with_settings(settings), vec![None; entries.len()]);
    for at in order {
        let inputs: Vec<Node> = inputs[at].iter().filter_map(|&input| nodes[input]).collect();
        let added = pipeline.add_entry(&entries[at], &inputs, registry);
        nodes[at] = added.map_err(|error| refuse(entries[at].offset, &error))?;
    }
    Ok(pipeline)
}

/// What a word processor, a web page or a habit may have done to a line that does not parse.
fn hint_for(line: &str) -> &'static str {
    let line = line.trim_matches([' ', '\t']);
    match line.split_once('=').map(|(_, value)| value.trim()) {
        _ if line.contains(|c: char| c.is_whitespace() && !c.is_ascii()) => "; the line has a no-break space",
        _ if line.contains(['“', '”', '„', '‘', '’']) => "; the line has curly quotes",
        _ if line.starts_with("```") => "; remove the Markdown fence",
        Some(value) if value.contains(',') && value.replace(',', ".").parse::<f64>().is_ok() => {
            "; write a number with a decimal point, and no commas"
        }
        Some(value) if value.starts_with('[') && value.contains(';') => "; a list has commas, not semicolons",
        Some(value) if value.starts_with('"') && value.contains('\\') => "; put a Windows path in single quotes",
        None if line.starts_with(char::is_alphabetic) => "; begin a title or a comment with `#`",
        _ => "",
    }
}

/// For each entry, the places of those that it reads.
fn places_of_inputs(entries: &[Entry]) -> Result<Vec<Vec<usize>>, (&Entry, Error)> {
    let emitters = || entries.iter().enumerate().filter(|(_, entry)| entry.role != Role::Sink);
    let places: HashMap<&String, usize> = emitters().map(|(at, entry)| (&entry.name, at)).collect();
    let is_long = |name: &String| name.len() > MAX_NAME_BYTES;
    if let Some(entry) = entries.iter().find(|entry| is_long(&entry.name) || entry.section.inputs.iter().any(is_long)) {
        return Err((entry, Error::config(format!("a node's name may have {MAX_NAME_BYTES} bytes at most"))));
    }
    let inputs = entries.iter().map(|entry| {
        let unknown = |input: &str| options::unknown("input", input, emitters().map(|(_, entry)| &*entry.name));
        let place =
            |input: &String| places.get(input).copied().ok_or_else(|| (entry, unknown(input).in_node(&entry.name)));
        entry.section.inputs.iter().map(place).collect()
    });
    inputs.collect()
}

/// The places in the file's order, but each after its `inputs`. The error is a place that is part of a circle.
fn in_order(inputs: &[Vec<usize>]) -> Result<Vec<usize>, usize> {
    let (mut awaited, mut readers) = (inputs.iter().map(Vec::len).collect::<Vec<_>>(), vec![Vec::new(); inputs.len()]);
    for (at, inputs) in inputs.iter().enumerate() {
        inputs.iter().for_each(|&input| readers[input].push(at));
    }
    let (mut ready, mut order) =
        ((0..inputs.len()).filter(|&at| awaited[at] == 0).collect::<BTreeSet<_>>(), Vec::new());
    while let Some(at) = ready.pop_first() {
        order.push(at);
        for &reader in &readers[at] {
            awaited[reader] -= 1;
            ready.extend((awaited[reader] == 0).then_some(reader));
        }
    }
    let Some(stuck) = awaited.iter().position(|count| *count > 0) else { return Ok(order) };
    // It may merely read from the circle. Going back this often ends inside it.
    let before: Vec<_> = inputs.iter().map(|inputs| inputs.iter().find(|&&input| awaited[input] > 0)).collect();
    Err(inputs.iter().fold(stuck, |at, _| before[at].copied().unwrap_or(at)))
}
