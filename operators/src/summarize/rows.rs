//! Clusters as columns.

use std::sync::{Arc, LazyLock};

use arrow::array::{
    ArrayBuilder, ArrayRef, Float64Builder, Int64Builder, ListBuilder, RecordBatch, StringDictionaryBuilder,
};
use arrow::datatypes::{Field, Int32Type, Schema, SchemaRef};
use lagline_core::Result;

use super::Owner;
use super::durations::Cluster;
use super::texts::Shared;

type TextBuilder = StringDictionaryBuilder<Int32Type>;

#[derive(Default)]
pub(super) struct Rows {
    job: TextBuilder,
    rank: Int64Builder,
    kind: TextBuilder,
    name: TextBuilder,
    stream: Int64Builder,
    clock: TextBuilder,
    window_start: Int64Builder,
    window_end: Int64Builder,
    cluster: Int64Builder,
    count: Int64Builder,
    sum_ns: Int64Builder,
    p50: Float64Builder,
    p99: Float64Builder,
    log_lo: Float64Builder,
    log_hi: Float64Builder,
    first_bucket: Int64Builder,
    counts: ListBuilder<Int64Builder>,
    job_run: Int64Builder,
}

pub(super) fn schema() -> SchemaRef {
    static SCHEMA: LazyLock<SchemaRef> = LazyLock::new(|| {
        let field = |(name, array): (&str, ArrayRef)| Field::new(name, array.data_type().clone(), true);
        Arc::new(Schema::new(Rows::default().arrays().map(field).to_vec()))
    });
    SCHEMA.clone()
}

impl Rows {
    pub(super) fn len(&self) -> usize {
        self.count.len()
    }

    pub(super) fn add(
        &mut self,
        (job, rank, run): &Owner,
        window: Option<(i64, i64)>,
        texts: &[Option<Shared>; 3],
        stream: Option<i64>,
        clusters: &[Cluster],
    ) {
        let [kind, name, clock] = texts.each_ref().map(|text| text.as_ref().map(Shared::as_str));
        for (number, cluster) in (0..).zip(clusters) {
            self.job.append_option(job.as_deref());
            self.rank.append_option(*rank);
            self.kind.append_option(kind);
            self.name.append_option(name);
            self.stream.append_option(stream);
            self.clock.append_option(clock);
            self.window_start.append_option(window.map(|(start, _)| start));
            self.window_end.append_option(window.map(|(_, end)| end));
            self.cluster.append_value(number);
            self.count.append_value(cluster.count);
            self.sum_ns.append_value(cluster.sum);
            self.p50.append_value(cluster.percentiles[0]);
            self.p99.append_value(cluster.percentiles[1]);
            self.log_lo.append_option(cluster.log_bounds.map(|(low, _)| low));
            self.log_hi.append_option(cluster.log_bounds.map(|(_, high)| high));
            self.first_bucket.append_value(cluster.first_bucket.into());
            self.counts.values().append_slice(&cluster.counts);
            self.counts.append(true);
            self.job_run.append_value(*run);
        }
    }

    pub(super) fn finish(self) -> Result<RecordBatch> {
        Ok(RecordBatch::try_new(schema(), self.arrays().map(|(_, array)| array).to_vec())?)
    }

    fn arrays(mut self) -> [(&'static str, ArrayRef); 18] {
        let builders: [(_, &mut dyn ArrayBuilder); 18] = [
            ("job", &mut self.job),
            ("rank", &mut self.rank),
            ("kind", &mut self.kind),
            ("name", &mut self.name),
            ("stream", &mut self.stream),
            ("clock", &mut self.clock),
            ("window_start", &mut self.window_start),
            ("window_end", &mut self.window_end),
            ("cluster", &mut self.cluster),
            ("count", &mut self.count),
            ("sum_ns", &mut self.sum_ns),
            ("p50", &mut self.p50),
            ("p99", &mut self.p99),
            ("log_lo", &mut self.log_lo),
            ("log_hi", &mut self.log_hi),
            ("first_bucket", &mut self.first_bucket),
            ("counts", &mut self.counts),
            (lagline_jobs::RUN, &mut self.job_run),
        ];
        builders.map(|(name, builder)| (name, builder.finish()))
    }
}
