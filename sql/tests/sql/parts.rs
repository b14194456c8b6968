//! A source and an operator that show what the engine does to them.

use std::sync::Arc;

use lagline_core::arrow::array::{Float64Array, Int64Array, RecordBatch, StringArray};
use lagline_core::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use lagline_core::events::{self, Event, EventBuilder, Kind};
use lagline_core::{
    Context, DerivedTable, Error, Message, Notice, NoticeKind, Operator, OperatorFactory, OperatorPlan, Output,
    Registry, Result, Scan, Settings, Source, SourceFactory, Watermark, async_trait, columns,
};
use lagline_sql::Session;
use serde::Deserialize;

pub(crate) fn registry() -> Registry {
    let mut registry = Registry::new();
    registry.add_source::<Sample>().unwrap().add_operator::<Total>().unwrap();
    registry.add_table(DerivedTable::new("totals", "total", "events").shared()).unwrap();
    registry
        .add_table(DerivedTable::new("doubled", "total", "totals").option("value", "total").option("scale", 2))
        .unwrap();
    registry
}

pub(crate) fn session(settings: Settings) -> Session {
    Session::new(registry(), settings).unwrap()
}

/// Event `i` has rank `i % 2` and step `i / 2`, and takes `10 * (i + 1)` ns. Every third is `Relu`, the others `gemm`.
///
/// It skips all that a scan allows it to, and tells in notices that it was built and how it was narrowed.
#[derive(Deserialize)]
pub(crate) struct Sample {
    pub(crate) rows: Option<i64>,
    pub(crate) fail_at: Option<i64>,
}

impl SourceFactory for Sample {
    const NAME: &str = "sample";
    const ABOUT: &str = "Made-up kernels.";
    const IN_SQL: bool = true;

    fn build(self, context: &Context) -> Result<Box<dyn Source>> {
        context.report(Notice::new(NoticeKind::Repaired, "built"));
        Ok(Box::new(Reader { options: self, next: 0, scan: Scan::default(), context: context.clone(), is_over: false }))
    }
}

struct Reader {
    options: Sample,
    next: i64,
    scan: Scan,
    context: Context,
    is_over: bool,
}

impl Reader {
    fn columns(&self) -> Vec<usize> {
        let all = events::schema();
        (0..all.fields().len()).filter(|&index| self.scan.reads(all.field(index).name())).collect()
    }
}

#[async_trait]
impl Source for Reader {
    fn schema(&self) -> SchemaRef {
        Arc::new(events::schema().project(&self.columns()).unwrap())
    }

    fn narrow(&mut self, scan: &Scan) {
        self.scan = scan.clone();
        self.context.report(Notice::new(NoticeKind::Repaired, format!("{:?} {:?}", scan.columns, scan.filters)));
    }

    async fn next(&mut self) -> Result<Option<Message>> {
        let end = self.options.rows.unwrap_or(6).min(self.next + self.context.settings().batch_rows as i64);
        if self.next == end {
            let was_over = std::mem::replace(&mut self.is_over, true);
            return Ok((!was_over).then(|| Message::Watermark(Watermark::complete())));
        }
        let mut rows = EventBuilder::new();
        for i in std::mem::replace(&mut self.next, end)..end {
            if self.options.fail_at == Some(i) {
                return Err(Error::input_at("sample.json", format!("line {i}"), "broken"));
            }
            let mut event = Event::new(Kind::Kernel, if i % 3 == 2 { "Relu" } else { "gemm" });
            (event.rank, event.step, event.duration_ns) = (Some(i % 2), Some(i / 2), Some(10 * (i + 1)));
            event.start_ns = Some(1_700_000_000_000_000_000 + i);
            event.attrs = if i == 1 { &[("grid", "8")] } else { &[] };
            if self.scan.admits("rank", i % 2)
                && self.scan.admits("step", i / 2)
                && self.scan.admits("name", event.name)
            {
                rows.push(&event)?;
            }
        }
        Ok(Some(Message::Batch(rows.finish()?.project(&self.columns())?)))
    }
}

/// One row: the scaled sum of a column, how many watermarks came, and the other options as it got them.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Total {
    value: Option<String>,
    scale: Option<f64>,
    labels: Vec<String>,
    window: bool,
    #[serde(skip)]
    sum: f64,
    #[serde(skip)]
    watermarks: i64,
}

impl Total {
    fn column(&self) -> &str {
        self.value.as_deref().unwrap_or("duration_ns")
    }

    fn schema() -> SchemaRef {
        let columns = [("total", DataType::Float64), ("watermarks", DataType::Int64), ("options", DataType::Utf8)];
        Arc::new(Schema::new(columns.map(|(name, data_type)| Field::new(name, data_type, false)).to_vec()))
    }
}

impl OperatorFactory for Total {
    const NAME: &str = "total";
    const ABOUT: &str = "The sum of a column.";

    fn plan(self, input: &SchemaRef) -> Result<OperatorPlan> {
        let column = columns::number_field(input, self.column())?.name();
        Ok(OperatorPlan::new(Self::schema(), move || self.clone()).reads([column]))
    }
}

impl Operator for Total {
    fn push(&mut self, batch: RecordBatch, _: &mut Output) -> Result<()> {
        self.sum += columns::numbers(&batch, self.column())?.iter().flatten().sum::<f64>();
        if self.sum < 0.0 { Err(Error::other("the sum is negative")) } else { Ok(()) }
    }

    fn advance(&mut self, _: &Watermark, _: &mut Output) -> Result<()> {
        self.watermarks += 1;
        Ok(())
    }

    fn finish(&mut self, out: &mut Output) -> Result<()> {
        let total = Arc::new(Float64Array::from(vec![self.sum * self.scale.unwrap_or(1.0)]));
        let watermarks = Arc::new(Int64Array::from(vec![self.watermarks]));
        let options = Arc::new(StringArray::from(vec![format!("{:?} {}", self.labels, self.window)]));
        out.batch(RecordBatch::try_new(Self::schema(), vec![total, watermarks, options])?);
        Ok(())
    }
}
