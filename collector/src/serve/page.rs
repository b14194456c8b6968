//! The live report. It is made by queries, so it has their limits and cannot hold up the nodes.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use axum::Router;
use axum::extract::{RawQuery, State};
use axum::http::header::{CACHE_CONTROL, X_FRAME_OPTIONS};
use axum::response::{Html, IntoResponse};
use axum::routing::get;
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, TryStreamExt};
use lagline_core::{Result, columns, lock};
use lagline_jobs::{self as jobs, JobId};
use lagline_reports::{Live, Page};

use crate::flight_sql::Queries;

const JOBS: &str = "SELECT job, job_run, min(step) AS first, max(step) AS last, count(*) AS size FROM activity
    WHERE job IS NOT NULL GROUP BY job, job_run ORDER BY max(start_ns) DESC NULLS LAST, job DESC, job_run DESC LIMIT 200";
/// The page covers a job's latest steps, as many as have about this many rows of `activity`.
const MAX_ROWS: f64 = 1e6;
const MIN_STEPS: f64 = 16.0;
/// A page is kept for this many times as long as it took to make, so that readers take little of the machine.
const KEPT_FOR: u32 = 4;

/// A page that is being made, or has been, with the end of its life.
type Making = Shared<BoxFuture<'static, (Instant, String)>>;

struct Pages {
    queries: Arc<dyn Queries>,
    /// By the job that was asked for.
    made: Mutex<HashMap<Option<String>, Making>>,
}

pub(super) fn routes(queries: Arc<dyn Queries>) -> Router {
    Router::new().route("/", get(answer)).with_state(Arc::new(Pages { queries, made: Mutex::default() }))
}

async fn answer(State(pages): State<Arc<Pages>>, RawQuery(query): RawQuery) -> impl IntoResponse {
    let mut pairs = url::form_urlencoded::parse(query.as_deref().unwrap_or_default().as_bytes());
    let job = pairs.find(|(key, _)| key == "job").map(|(_, job)| job.into_owned());
    ([(CACHE_CONTROL, "no-store"), (X_FRAME_OPTIONS, "DENY")], Html(pages.get(job).await.1))
}

impl Pages {
    /// All readers of a job share one page, which is finished even if they leave.
    fn get(self: &Arc<Self>, job: Option<String>) -> Making {
        let mut made = lock(&self.made);
        made.retain(|_, making| making.peek().is_none_or(|(end, _)| Instant::now() < *end));
        let start = |job: &Option<String>| {
            let making = self.clone().make(job.clone()).boxed().shared();
            tokio::spawn(making.clone());
            making
        };
        made.entry(job).or_insert_with_key(start).clone()
    }

    async fn make(self: Arc<Self>, job: Option<String>) -> (Instant, String) {
        let (began, mut live) = (Instant::now(), Live::default());
        let page = self.diagnose(job.as_deref(), &mut live).await.unwrap_or_else(|error| {
            live.remark = format!("The report cannot be made: {error}");
            Page::default()
        });
        let life = (began.elapsed() * KEPT_FOR).max(Duration::from_secs(1));
        (Instant::now() + life, page.to_live_html(&live))
    }

    /// Of the job that is `asked` for, or else of the one that ran last.
    async fn diagnose(&self, asked: Option<&str>, live: &mut Live) -> Result<Page> {
        let mut chosen = None;
        for batch in self.rows(JOBS).await? {
            let names = columns::texts(&batch, jobs::NAME)?;
            let [runs, first, last, size] =
                [jobs::RUN, "first", "last", "size"].map(|name| columns::integers(&batch, name));
            let (runs, first, last, size) = (runs?, first?, last?, size?);
            for (row, (first, last)) in std::iter::zip(&first, &last).enumerate() {
                let job = JobId::new(names.get(row).unwrap_or_default(), runs.value(row));
                live.jobs.push(job.to_string());
                if chosen.is_none() && asked.is_none_or(|asked| asked == job.to_string()) {
                    chosen = Some((job, first_shown(first.zip(last), size.value(row))));
                }
            }
        }
        let Some((job, from)) = chosen else {
            live.remark = asked.map_or("No job has sent a step yet.".into(), |job| format!("There is no job `{job}`."));
            return Ok(Page::default());
        };
        live.remark = from.map_or(String::new(), |step| format!("The job from step {step} on."));
        let steps = from.map_or(String::new(), |step| format!("AND (step IS NULL OR step >= {step})"));
        let rows = format!("SELECT * FROM activity WHERE {} {steps}", job.condition());
        Page::from_batches(&self.rows(&format!("SELECT * FROM diagnose(({rows}), table => 'pages')")).await?)
    }

    async fn rows(&self, query: &str) -> Result<Vec<RecordBatch>> {
        self.queries.query(query).await?.batches.try_collect().await
    }
}

/// `None` if the whole job fits.
fn first_shown(steps: Option<(i64, i64)>, rows: i64) -> Option<i64> {
    let (first, last) = steps?;
    let shown = ((last.abs_diff(first) as f64 + 1.0) * MAX_ROWS / rows as f64).max(MIN_STEPS);
    Some(last.saturating_sub(shown as i64 - 1)).filter(|from| *from > first)
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_large_job_is_cut_to_its_latest_steps() {
        let shown = [1_000, 10_000_000, 1 << 40].map(|rows| super::first_shown(Some((0, 999)), rows));
        assert_eq!(shown, [None, Some(900), Some(984)]);
    }
}
