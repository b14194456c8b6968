//! Reads the rows of a share.

use std::sync::Arc;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use lagline::arrow::array::{Array, BooleanArray, RecordBatch};
use lagline::arrow::compute::filter_record_batch;
use lagline::sources::Store;
use lagline::store::Snapshot;
use lagline::{Context, Filter, Message, Result, Scan, columns, jobs};

use super::{Hint, Ranks, Read, Share};

const JOB: &str = "job";
const RANK: &str = "rank";

pub(super) type Messages = BoxStream<'static, Result<Message>>;

impl Read {
    /// The rows of `share`, and the watermarks that say when a rank is whole.
    pub(super) async fn messages(&self, share: Share, store: Arc<Snapshot>, context: &Context) -> Result<Messages> {
        let open = |columns, filters| {
            let (files, schema) = (share.files.clone(), self.columns.0.clone());
            let mut source = Store::share(store.clone(), self.table.clone(), files, schema, context);
            source.narrow(&Scan::new(columns, filters));
            stream::try_unfold(source, async |mut source| Ok(source.next().await?.map(|it| (it, source)))).boxed()
        };
        let mut filters: Vec<Filter> = self.hints.iter().map(Hint::filter).collect();
        match &share.ranks {
            Ranks::All if self.skipped_jobs.is_empty() => return Ok(open(None, filters)),
            Ranks::All => {}
            Ranks::Within(ranges) => {
                let bounds = ranges.iter().map(|it| (it.low, it.high)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
                filters.extend(bounds.map(|(low, high)| Filter::Between(RANK.into(), low, high)));
            }
            // Commit records do not tell whether there are such rows. Most stores have none, and one column shows it.
            Ranks::Missing => {
                if !lacks_a_rank(open(Some(vec![RANK.into()]), filters.clone())).await? {
                    return Ok(stream::empty().boxed());
                }
            }
        }
        let (messages, ranks, skipped_jobs) = (open(None, filters), share.ranks, self.skipped_jobs.clone());
        let select = move |message: Result<Message>| match message? {
            Message::Batch(batch) => {
                selected(&jobs::filter(&batch, |job| !skipped_jobs.contains(job))?, &ranks).map(Message::Batch)
            }
            other => Ok(other),
        };
        Ok(messages.map(select).boxed())
    }
}

async fn lacks_a_rank(mut messages: Messages) -> Result<bool> {
    while let Some(message) = messages.try_next().await? {
        if let Message::Batch(batch) = message
            && columns::array(&batch, RANK)?.null_count() > 0
        {
            return Ok(true);
        }
    }
    Ok(false)
}

fn selected(batch: &RecordBatch, wanted: &Ranks) -> Result<RecordBatch> {
    let (jobs, ranks) = (columns::texts(batch, JOB)?, columns::integers(batch, RANK)?);
    // Whether a job's rows without a rank are wanted, and which of its ranks are.
    let of_job = |job: Option<&str>| match wanted {
        Ranks::All => (true, Some(i64::MIN..=i64::MAX)),
        Ranks::Missing => (true, None),
        Ranks::Within(ranges) => {
            let found = ranges.binary_search_by(|range| range.job.as_deref().cmp(&job));
            (false, found.ok().map(|index| ranges[index].low..=ranges[index].high))
        }
    };
    let (by_code, of_no_job) = (Vec::from_iter(jobs.dictionary().iter().map(of_job)), of_job(None));
    let is_wanted = |(row, rank): (usize, Option<i64>)| {
        let (takes_missing, range) = jobs.code(row).map_or(&of_no_job, |code| &by_code[code]);
        Some(rank.map_or(*takes_missing, |rank| range.as_ref().is_some_and(|range| range.contains(&rank))))
    };
    Ok(filter_record_batch(batch, &ranks.iter().enumerate().map(is_wanted).collect::<BooleanArray>())?)
}
