//! The registry, and graphs that a file builds from it.

use lagline_core::arrow::datatypes::SchemaRef;
use lagline_core::{
    Context, DerivedTable, OperatorFactory, OperatorPlan, Pipeline, Registry, Result, Settings, Sink, SinkFactory,
    Source, SourceFactory,
};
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
    for (content, cause) in [(&b""[..], "at least one [sources.NAME]"), (b"\xc3\x28", "not valid UTF-8")] {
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
