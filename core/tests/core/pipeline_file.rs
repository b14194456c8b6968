//! The registry, and graphs that a file builds from it.

use lagline_core::arrow::datatypes::SchemaRef;
use lagline_core::{
    Context, DerivedTable, OperatorFactory, OperatorPlan, Pipeline, Registry, Result, Settings, Sink, SinkFactory,
    Source, SourceFactory,
};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde::Deserialize;

use crate::support::*;

#[derive(Deserialize)]
struct List {
    values: Vec<i64>,
}

impl SourceFactory for List {
    const NAME: &str = "list";
    const ABOUT: &str = "The given numbers.";

    fn build(self, _: &Context) -> Result<Box<dyn Source>> {
        Ok(Box::new(script([rows(self.values)])))
    }
}

#[derive(Deserialize)]
struct Unique {
    key: Option<String>,
}

impl OperatorFactory for Unique {
    const NAME: &str = "unique";
    const ABOUT: &str = "Each number once.";

    fn plan(self, _: &SchemaRef) -> Result<OperatorPlan> {
        Ok(distinct().keyed_by(self.key))
    }
}

#[derive(Deserialize)]
struct Discard {}

impl SinkFactory for Discard {
    const NAME: &str = "discard";
    const ABOUT: &str = "Writes nothing.";

    fn build(self, _: &SchemaRef, _: &Context) -> Result<Box<dyn Sink>> {
        Ok(Box::new(spy().0))
    }
}

fn registry() -> Registry {
    let mut registry = Registry::new();
    registry.add_source::<List>().unwrap().add_operator::<Unique>().unwrap().add_sink::<Discard>().unwrap();
    registry
}

const FILE: &str = r#"[sinks.out]
type = "discard"
inputs = "once"

[operators.once]
type = "unique"
inputs = ["numbers"]
key = "n"

[sources.numbers]
type = "list"
values = [3, 1, 3]
"#;

#[tokio::test]
async fn a_file_may_list_its_nodes_in_any_order() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("pipeline.toml");
    std::fs::write(&path, format!("\u{feff}{}", FILE.replace('\n', "\r\n"))).unwrap();
    let monitor = Pipeline::from_file(&path, &registry(), Settings::default()).unwrap().run().await.unwrap();
    assert_eq!(values(&monitor.table("out").unwrap()), [1, 3]);
}

#[tokio::test]
async fn a_file_saved_another_way_gives_the_same_graph() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
    let ways: [Vec<u8>; 4] = [
        utf16(&format!("\u{feff}{FILE}"), u16::to_le_bytes),
        utf16(&format!("\u{feff}{FILE}"), u16::to_be_bytes),
        FILE.replace('\n', "\r").into(),
        FILE.replace('\n', " \n\t\n ").replace('.', " . ").into(),
    ];
    for content in ways {
        std::fs::write(&file, content).unwrap();
        let monitor = Pipeline::from_file(&file, &registry(), Settings::default()).unwrap().run().await.unwrap();
        assert_eq!(values(&monitor.table("out").unwrap()), [1, 3]);
    }
}

#[test]
fn what_is_no_toml_or_past_a_limit_is_refused_with_its_cause() {
    let nodes: String = (0..1000).map(|node| format!("[sinks.s{node}]\ntype = 'discard'\n")).collect();
    for (right, wrong, expected) in [
        ("[sinks.out]", "My pipeline\n[sinks.out]", "begin a title or a comment with `#`"),
        ("[sinks.out]", "```toml\n[sinks.out]", "remove the Markdown fence"),
        ("[sinks.out]", "[Sinks.out]", "unknown field `Sinks`, expected one of `sources`"),
        ("key = ", "key\u{a0}= ", "the line has a no-break space"),
        ("\"n\"", "“n”", "the line has curly quotes"),
        ("\"n\"", "1,5", "write a number with a decimal point"),
        ("\"n\"", "\"C:\\Users\"", "put a Windows path in single quotes"),
        ("[3, 1, 3]", "[3; 1]", "a list has commas, not semicolons"),
        ("[3, 1, 3]", &"[".repeat(100_000), "recurs"),
        ("key", &"a.".repeat(100_000), "line 8: "),
        ("numbers", &"n".repeat(257), "a node's name may have 256 bytes at most"),
        ("[sinks.out]", &format!("{nodes}[sinks.out]"), "a pipeline may have 1000 nodes at most"),
        ("key", &" ".repeat(1 << 20), "a pipeline file may have 1 MiB at most"),
    ] {
        let error = refusal(Pipeline::from_toml(&FILE.replace(right, wrong), &registry(), Settings::default()));
        assert!(error.contains(expected), "{error}");
    }
}

/// A chain of nodes from `n0` on, in any order.
fn chain() -> impl Strategy<Value = Vec<String>> {
    let section = |node: usize| match node {
        0 => "[sources.n0]\ntype = 'list'\nvalues = [1]\n".to_string(),
        _ => format!("[operators.n{node}]\ntype = 'unique'\ninputs = ['n{}']\n", node - 1),
    };
    (1..9_usize).prop_map(move |count| (0..count).map(section).collect::<Vec<_>>()).prop_shuffle()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn each_node_is_built_after_its_input(sections in chain()) {
        let pipeline = Pipeline::from_toml(&sections.concat(), &registry(), Settings::default()).unwrap();
        let expected: Vec<String> = (0..sections.len()).map(|node| format!("n{node}")).collect();
        let monitor = pipeline.monitor();
        prop_assert_eq!(&monitor.table_names()[..sections.len()], &expected[..]);
    }

    #[test]
    fn a_damaged_file_is_built_or_refused_by_name(
        sections in chain(),
        damage in prop::collection::vec((any::<Index>(), 0..9_usize, select(&["", "[", "'", "1", "\r", "é", "\0"][..])), 1..4),
    ) {
        let mut letters: Vec<char> = sections.concat().chars().collect();
        for (place, lost, put) in damage {
            let at = place.index(letters.len());
            letters.splice(at..letters.len().min(at + lost), put.chars());
        }
        if let Err(error) = Pipeline::from_toml(&String::from_iter(letters), &registry(), Settings::default()) {
            prop_assert!(error.to_string().starts_with("pipeline"), "{error}");
        }
    }
}

#[test]
fn a_mistake_is_refused_with_its_line() {
    for (right, wrong, expected) in [
        ("key =", "keys =", "line 5: node `once`: unknown option `keys`; did you mean `key`?"),
        ("\"n\"", "\"m\"", "line 5: node `once`: unknown column `m`"),
        ("\"unique\"", "\"uniq\"", "line 5: node `once`: unknown operator type `uniq`; did you mean `unique`?"),
        ("[\"numbers\"]", "[\"number\"]", "line 5: node `once`: unknown input `number`; did you mean `numbers`?"),
        ("[\"numbers\"]", "[\"out\"]", "line 5: node `once`: unknown input `out`"),
        ("[\"numbers\"]", "[\"once\"]", "line 5: node `once`: its inputs lead round in a circle"),
        ("inputs = \"once\"", "", "line 1: node `out`: it needs at least one input"),
        ("[3, 1, 3]", "[3, \"x\"]", "line 10: node `numbers`: option `values[1]`: invalid type"),
        ("values = [3, 1, 3]", "", "line 10: node `numbers`: missing option `values`"),
        ("type = \"list\"", "", "line 10: missing field `type`"),
        ("[sinks.out]", "[sink.out]", "line 1: unknown field `sink`"),
        ("key = \"n\"", "key = ", "line 8: "),
    ] {
        let error = refusal(Pipeline::from_toml(&FILE.replace(right, wrong), &registry(), Settings::default()));
        assert!(error.starts_with(&format!("pipeline, {expected}")), "{error}");
    }
}

#[test]
fn an_unusable_file_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("pipeline.toml");
    let error = || refusal(Pipeline::from_file(&path, &registry(), Settings::default()));
    assert!(error().starts_with(path.to_str().unwrap()));
    for (content, cause) in [(&b""[..], "at least one [sources.NAME]"), (b"\xc3\x28", "save it as UTF-8")] {
        std::fs::write(&path, content).unwrap();
        assert!(error().starts_with(path.to_str().unwrap()) && error().contains(cause), "{}", error());
    }
}

#[test]
fn the_registry_lists_its_parts_and_refuses_a_name_twice() {
    let mut registry = registry();
    let parts = [registry.sources(), registry.operators(), registry.sinks()].concat();
    let listed: Vec<_> = parts.iter().map(|part| (part.name, part.options.join(" "), part.in_sql)).collect();
    assert_eq!(
        listed,
        [("list", "values".into(), false), ("unique", "key".into(), true), ("discard", "".into(), false)]
    );
    assert_eq!(refusal(registry.add_operator::<Unique>()), "the operator type `unique` is already registered");
    assert!(
        refusal(registry.add_table(DerivedTable::new("a", "nothing", "events"))).contains("operator type `nothing`")
    );
    assert!(refusal(registry.add_table(DerivedTable::new("a", "unique", "b"))).contains("unknown table `b`"));
}

#[tokio::test]
async fn derived_tables_share_the_tables_they_come_from() {
    let mut registry = registry();
    registry.add_table(DerivedTable::new("base", "unique", "events").option("key", "n")).unwrap();
    let mut pipeline = Pipeline::new();
    let events = pipeline.source("events", List { values: vec![2, 2, 1] }).unwrap();
    for name in ["left", "right"] {
        registry.add_table(DerivedTable::new(name, "unique", "base")).unwrap();
        pipeline.derived_table(name, events, &registry).unwrap();
    }
    let monitor = pipeline.run().await.unwrap();
    assert_eq!(monitor.table_names()[..4], ["events", "base", "left", "right"]);
    assert_eq!(values(&monitor.table("right").unwrap()), [1, 2]);
}
