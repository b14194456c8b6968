//! `lagline functions`, whose output is also `docs/sql-reference.md`.

use std::collections::BTreeSet;

use super::app::App;
use crate::arrow::datatypes::{DataType, SchemaRef};
use crate::sql::{Function, Functions as _};
use crate::{Context, Options, PartInfo, Registry, Result, Settings, events, options};

const EXAMPLES: &str = "\
Examples:
  The options of one function, and the columns that it returns:
    lagline functions zscore
  The columns of one table:
    lagline functions step_profiles
  The whole reference:
    lagline functions > reference.md";

const INTRODUCTION: &str = "\
# SQL reference

`lagline functions` prints this page from the definitions of the functions, and `lagline functions NAME` one entry.
[Query with SQL](sql.md#functions) shows how to call them, and explains the statistics behind them.
";

/// Describe the SQL functions and the tables, in Markdown
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Functions {
    /// One function or table [default: all]
    name: Option<String>,
}

impl Functions {
    pub(super) fn run(self, app: &App) -> Result<()> {
        let reference = Reference::of(&app.registry)?;
        app.console.print(self.name.map_or_else(|| Ok(reference.page()), |name| reference.entry(&name))?)
    }
}

struct Reference {
    functions: Vec<Entry>,
    tables: Vec<Entry>,
}

struct Entry {
    name: String,
    markdown: String,
}

struct Table {
    name: String,
    origin: String,
    schema: SchemaRef,
}

impl Reference {
    fn of(registry: &Registry) -> Result<Self> {
        let tables = tables(registry)?;
        let operators = registry.operators().into_iter().map(|part| operator_entry(registry, &part, &tables));
        let sources = registry.sources().into_iter().filter(|part| part.in_sql);
        let mut functions: Vec<Entry> =
            operators.chain(sources.map(|part| source_entry(registry, &part, &tables))).collect();
        functions.extend(registry.functions().flat_map(value_entries));
        functions.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(Self { functions, tables: tables.iter().map(table_entry).collect() })
    }

    fn page(&self) -> String {
        let section = |entries: &[Entry]| Vec::from_iter(entries.iter().map(|entry| &*entry.markdown)).join("\n");
        let (functions, tables) = (section(&self.functions), section(&self.tables));
        format!("{INTRODUCTION}\n## Functions\n\n{functions}\n## Tables\n\n{tables}")
    }

    /// A function and a table may have one name.
    fn entry(&self, name: &str) -> Result<String> {
        let entries = || self.functions.iter().chain(&self.tables);
        let found: Vec<&str> = entries().filter(|entry| entry.name == name).map(|entry| &*entry.markdown).collect();
        if found.is_empty() {
            let names = BTreeSet::from_iter(entries().map(|entry| entry.name.as_str()));
            return Err(options::unknown("name", name, names));
        }
        Ok(found.join("\n"))
    }
}

/// `events`, and then the tables that are derived from it.
fn tables(registry: &Registry) -> Result<Vec<Table>> {
    let origin = "Every event of the input.".into();
    let mut tables = vec![Table { name: events::TABLE.into(), origin, schema: events::schema() }];
    for table in registry.tables() {
        let input = tables.iter().find(|input| input.name == table.input).expect("a table comes after its input");
        let schema = registry.plan_operator(&table.operator, &table.options, &input.schema)?.schema().clone();
        let options = table.options.iter().map(|(name, value)| format!(", {name} => {value}").replace('"', "'"));
        let origin = format!("The rows of `{}({}{})`.", table.operator, table.input, String::from_iter(options));
        tables.push(Table { name: table.name.clone(), origin, schema });
    }
    Ok(tables)
}

fn table_entry(Table { name, origin, schema }: &Table) -> Entry {
    Entry { name: name.clone(), markdown: format!("### Table {name}\n\n{origin}\n\n{}", columns(schema)) }
}

/// The entries of a scalar or aggregate function: one for its name, and one for each alias.
fn value_entries(function: &Function) -> impl Iterator<Item = Entry> {
    let entry = |name: &str, text: String| Entry { name: name.into(), markdown: format!("### {name}\n\n{text}\n") };
    let (name, kind) = (function.name(), if function.is_aggregate() { "An aggregate" } else { "A scalar" });
    let aliases = function.aliases().iter().map(move |alias| entry(alias, format!("The same as [`{name}`](#{name}).")));
    aliases.chain([entry(name, format!("{kind} function. {}", function.about()))])
}

/// Its columns are those that it returns over the first table that it accepts.
fn operator_entry(registry: &Registry, part: &PartInfo, tables: &[Table]) -> Entry {
    let planned = tables.iter().find_map(|table| {
        let plan = registry.plan_operator(part.name, &Options::new(), &table.schema).ok()?;
        Some((format!("{}({})", part.name, table.name), plan.schema().clone()))
    });
    function_entry(part, planned.ok_or_else(|| format!("{}({}, ...)", part.name, events::TABLE)), tables)
}

fn source_entry(registry: &Registry, part: &PartInfo, tables: &[Table]) -> Entry {
    let source = registry.build_source(part.name, &Options::new(), &Context::new(Settings::default()));
    let planned = source.map(|source| (format!("{}()", part.name), source.schema()));
    function_entry(part, planned.map_err(|_| format!("{}(...)", part.name)), tables)
}

/// `planned` is a call without options and its columns, or the outline of a call where some option is required.
fn function_entry(part: &PartInfo, planned: Result<(String, SchemaRef), String>, tables: &[Table]) -> Entry {
    let mut markdown = format!("### {}\n\n{}\n\n", part.name, part.about);
    if !part.options.is_empty() {
        markdown += "| option | meaning |\n|---|---|\n";
        for option in part.options {
            markdown += &format!("| `{option}` | {} |\n", option_doc(part, option).unwrap_or_default());
        }
        markdown += "\n";
    }
    markdown += &match planned {
        Ok((call, schema)) => match tables.iter().find(|table| table.schema == schema) {
            Some(Table { name, .. }) => format!("`{call}` returns the columns of [`{name}`](#table-{name}).\n"),
            None => format!("`{call}` returns:\n\n{}", columns(&schema)),
        },
        Err(call) => format!("It needs options, so ask for its columns with `DESCRIBE SELECT * FROM {call}`.\n"),
    };
    Entry { name: part.name.into(), markdown }
}

fn option_doc(part: &PartInfo, option: &str) -> Option<&'static str> {
    part.option_docs.iter().find(|(name, _)| *name == option).map(|(_, sentence)| *sentence)
}

/// A row for each run of columns that have one type.
fn columns(schema: &SchemaRef) -> String {
    let typed = Vec::from_iter(schema.fields().iter().map(|field| (field.name(), type_name(field.data_type()))));
    let rows = typed.chunk_by(|a, b| a.1 == b.1).map(|run| {
        let names = Vec::from_iter(run.iter().map(|(name, _)| format!("`{name}`")));
        format!("| {} | {} |\n", names.join(", "), run[0].1)
    });
    format!("| columns | type |\n|---|---|\n{}", String::from_iter(rows))
}

fn type_name(data_type: &DataType) -> String {
    match data_type {
        DataType::Dictionary(_, values) => type_name(values),
        DataType::List(item) => format!("list of {}", type_name(item.data_type())),
        DataType::Map(..) => "map".into(),
        DataType::Boolean => "boolean".into(),
        text if text.is_string() => "text".into(),
        integer if integer.is_integer() => "integer".into(),
        float if float.is_floating() => "float".into(),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_has_the_current_reference() {
        let page = Reference::of(&crate::registry()).unwrap().page();
        let is_current = page == include_str!("../../docs/sql-reference.md");
        assert!(is_current, "run: cargo run -- functions > docs/sql-reference.md");
    }

    #[test]
    fn each_built_in_option_has_a_sentence_and_each_sentence_an_option() {
        let registry = crate::registry();
        for part in registry.operators().iter().chain(&registry.sources()).filter(|part| part.in_sql) {
            let documented = Vec::from_iter(part.option_docs.iter().map(|(name, _)| *name));
            assert_eq!(documented, part.options, "the options of `{}`", part.name);
        }
    }

    #[test]
    fn a_plugins_function_is_listed() {
        let mut registry = crate::registry();
        registry.add_function(Function::of_numbers("ms", "Nanoseconds as milliseconds.", |[ns]| ns / 1e6)).unwrap();
        let entry = Reference::of(&registry).unwrap().entry("ms").unwrap();
        assert_eq!(entry, "### ms\n\nA scalar function. Nanoseconds as milliseconds.\n");
    }

    #[test]
    fn a_name_gives_its_entries_or_a_suggestion() {
        let reference = Reference::of(&crate::registry()).unwrap();
        let both = reference.entry("activity").unwrap();
        assert!(both.starts_with("### activity\n") && both.contains("### Table activity\n"), "{both}");
        assert!(reference.entry("zscor").unwrap_err().to_string().contains("did you mean `zscore`?"));
    }
}
