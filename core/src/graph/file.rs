//! The pipeline file: a graph written in TOML.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use toml::Spanned;

use super::monitor::Role;
use super::{Node, Pipeline};
use crate::{Error, Options, Registry, Result, Scan, Settings, options};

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
        let bytes = std::fs::read(path).map_err(|error| Error::io(path, error))?;
        let (text, encoding, is_damaged) = encoding_rs::UTF_8.decode(&bytes);
        if is_damaged {
            return Err(Error::input(path, format!("it is not valid {} text; save it as UTF-8", encoding.name())));
        }
        build(&text, path, registry, settings)
    }

    /// Like [`from_file`](Self::from_file), for the file's text.
    pub fn from_toml(text: &str, registry: &Registry, settings: Settings) -> Result<Self> {
        build(text, Path::new("pipeline"), registry, settings)
    }

    fn add_entry(&mut self, entry: &Entry, inputs: &[Node], registry: &Registry) -> Result<()> {
        let Entry { name, section: Section { kind, options, .. }, .. } = entry;
        match entry.role {
            Role::Source if !inputs.is_empty() => Err(Error::config("a source takes no `inputs`").in_node(name)),
            Role::Source => self.registered_source(name, registry, kind, options, &Scan::default()).map(drop),
            Role::Operator => self.registered_operator(name, inputs, registry, kind, options).map(drop),
            Role::Sink => self.registered_sink(name, inputs, registry, kind, options),
        }
    }
}

fn build(text: &str, path: &Path, registry: &Registry, settings: Settings) -> Result<Pipeline> {
    let refuse = |offset: usize, cause: &dyn std::fmt::Display| {
        let line = 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        Error::input_at(path, format!("line {line}"), cause)
    };
    let file: File = toml::from_str(text)
        .map_err(|error| refuse(error.span().map_or(0, |span| span.start), &error.message().trim_end()))?;
    if file.sources.is_empty() {
        return Err(Error::input(path, "a pipeline needs at least one [sources.NAME] section"));
    }

    let mut waiting: Vec<Entry> =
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
    waiting.sort_by_key(|entry| entry.offset);

    let emitters: Vec<&str> =
        waiting.iter().filter(|entry| entry.role != Role::Sink).map(|entry| &*entry.name).collect();
    for entry in &waiting {
        if let Some(input) = entry.section.inputs.iter().find(|input| !emitters.contains(&input.as_str())) {
            let error = options::unknown("input", input, emitters.iter().copied());
            return Err(refuse(entry.offset, &error.in_node(&entry.name)));
        }
    }

    let mut pipeline = Pipeline::with_settings(settings);
    while !waiting.is_empty() {
        let inputs_of =
            |entry: &Entry| entry.section.inputs.iter().map(|name| pipeline.node(name)).collect::<Option<Vec<_>>>();
        let Some((position, inputs)) = waiting.iter().enumerate().find_map(|(at, entry)| Some((at, inputs_of(entry)?)))
        else {
            let entry = in_circle(&waiting);
            return Err(refuse(entry.offset, &Error::config("its inputs lead round in a circle").in_node(&entry.name)));
        };
        let entry = waiting.remove(position);
        pipeline.add_entry(&entry, &inputs, registry).map_err(|error| refuse(entry.offset, &error))?;
    }
    Ok(pipeline)
}

/// Of entries that all wait for one another, one that is part of a circle and does not merely read from it.
fn in_circle(waiting: &[Entry]) -> &Entry {
    let awaited = |entry: &Entry| waiting.iter().find(|other| entry.section.inputs.contains(&other.name));
    waiting.iter().fold(&waiting[0], |entry, _| awaited(entry).unwrap_or(entry))
}
