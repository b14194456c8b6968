//! Has the scheduler run a plan, and fetches its rows.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{BufReader, Seek};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ballista_core::client::BallistaClient;
use ballista_core::extension::{BallistaConfigGrpcEndpoint, SessionConfigHelperExt};
use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use ballista_core::serde::protobuf::{
    CancelJobParams, CleanJobDataParams, ExecuteQueryParams, GetJobStatusParams, PartitionLocation,
    execute_query_params, execute_query_result, job_status,
};
use ballista_core::version::insert_version_header;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionConfig;
use datafusion_proto::bytes::physical_plan_to_bytes_with_extension_codec;
use futures::TryStreamExt;
use lagline::arrow::datatypes::Schema;
use lagline::arrow::ipc::reader::StreamReader;
use lagline::arrow::ipc::writer::StreamWriter;
use lagline::cli::cluster::note;
use lagline::{Error, Result};
use lagline_core::lock;
use tokio::time::{sleep, timeout};
use tonic::transport::Channel;

use crate::access::Credentials;
use crate::address::Contact;
use crate::codec::Codec;
use crate::{MESSAGE_BYTES, failure};

const POLL: Duration = Duration::from_millis(25);
const EXECUTOR_CHECK: Duration = Duration::from_secs(1);
/// For one answer of the scheduler, or one batch from an executor.
const ANSWER_TIME: Duration = Duration::from_secs(60);
const SHUTDOWN_GRACE: Duration = Duration::from_secs(2);
/// A query is run anew when rows are lost with an executor.
const ATTEMPTS: usize = 4;

type Scheduler = SchedulerGrpcClient<Channel>;
type Spooled = StreamReader<BufReader<File>>;

#[derive(Debug)]
pub(super) struct Cluster {
    contact: Contact,
    codec: Codec,
    /// The job that the scheduler is at work on.
    running: Mutex<Option<(Scheduler, String)>>,
}

impl Cluster {
    pub(super) fn new(contact: Contact, codec: Codec) -> Self {
        Self { contact, codec, running: Mutex::default() }
    }

    pub(super) async fn await_executor(&self) -> Result<()> {
        self.contact.await_executor().await
    }

    /// All rows of `plan`. They pass through a temporary file, so that none is printed of an attempt that fails.
    pub(super) async fn run(&self, plan: Arc<dyn ExecutionPlan>, config: &SessionConfig) -> Result<Spooled> {
        let schema = plan.schema();
        let plan = physical_plan_to_bytes_with_extension_codec(plan, &self.codec)
            .map_err(|cause| Error::config(format!("this query cannot run on a cluster: {}", cause.message())))?;
        let mut scheduler = Scheduler::new(self.contact.channel(ANSWER_TIME)?)
            .max_encoding_message_size(MESSAGE_BYTES as usize)
            .max_decoding_message_size(MESSAGE_BYTES as usize);
        let mut attempt = 1;
        loop {
            let job_id = self.submit(&mut scheduler, &plan, config).await?;
            self.set_running(Some((scheduler.clone(), job_id.clone())));
            let locations = tokio::select! {
                locations = self.outcome(&mut scheduler, &job_id) => locations?,
                error = self.loss_of_all_executors() => return Err(error),
            };
            self.set_running(None);
            let rows = match locations {
                Some(locations) => spool(locations, &schema, &self.contact.credentials).await,
                None => Err(Error::other(failure::LOST_ROWS)),
            };
            // The scheduler does this by itself after some minutes.
            let _ = scheduler.clean_job_data(CleanJobDataParams { job_id, remove_stage_ids: Vec::new() }).await;
            match rows {
                Err(Error::Other(cause)) if attempt < ATTEMPTS => note(format_args!("warning: {cause}; running again")),
                rows => return rows,
            }
            attempt += 1;
        }
    }

    /// Cancels the job that is running, if there is one and the scheduler can still be told.
    pub(super) async fn leave(&self) {
        if let Some((mut scheduler, job_id)) = self.set_running(None) {
            let _ = timeout(SHUTDOWN_GRACE, scheduler.cancel_job(CancelJobParams { job_id })).await;
        }
    }

    fn set_running(&self, job: Option<(Scheduler, String)>) -> Option<(Scheduler, String)> {
        std::mem::replace(&mut lock(&self.running), job)
    }

    async fn submit(&self, scheduler: &mut Scheduler, plan: &[u8], config: &SessionConfig) -> Result<String> {
        let id = format!("{:016x}", RandomState::new().hash_one(std::process::id()));
        let mut request = tonic::Request::new(ExecuteQueryParams {
            query: Some(execute_query_params::Query::PhysicalPlan(plan.into())),
            settings: config.to_key_value_pairs(),
            session_id: id.clone(),
            operation_id: id,
        });
        insert_version_header(request.metadata_mut());
        match scheduler.execute_query(request).await.map_err(|status| self.lost(&status))?.into_inner().result {
            Some(execute_query_result::Result::Success(accepted)) => Ok(accepted.job_id),
            refusal => Err(Error::other(format!("the scheduler refused the query: {refusal:?}"))),
        }
    }

    /// Where its rows are; `None` if some were lost.
    async fn outcome(&self, scheduler: &mut Scheduler, job_id: &str) -> Result<Option<Vec<PartitionLocation>>> {
        loop {
            let answer = scheduler.get_job_status(GetJobStatusParams { job_id: job_id.into() }).await;
            match answer.map_err(|status| self.lost(&status))?.into_inner().status.and_then(|job| job.status) {
                Some(job_status::Status::Successful(job)) => return Ok(Some(job.partition_location)),
                Some(job_status::Status::Failed(job)) => {
                    self.set_running(None);
                    let cause = failure::unseal(&job.error);
                    return if cause.to_string() == failure::LOST_ROWS { Ok(None) } else { Err(cause) };
                }
                _ => sleep(POLL).await,
            }
        }
    }

    async fn loss_of_all_executors(&self) -> Error {
        loop {
            sleep(EXECUTOR_CHECK).await;
            if let Err(error) = self.await_executor().await {
                return error;
            }
        }
    }

    fn lost(&self, status: &tonic::Status) -> Error {
        Error::other(format!("lost the scheduler at {}: {}", self.contact.scheduler, status.message()))
    }
}

/// An executor's failure is an [`Error::Other`], and one of the temporary file an [`Error::Io`].
async fn spool(mut locations: Vec<PartitionLocation>, schema: &Schema, credentials: &Credentials) -> Result<Spooled> {
    let no_room = |cause| Error::io(std::env::temp_dir(), cause);
    let unwritten = |cause| no_room(std::io::Error::other(cause));
    let mut file = tempfile::tempfile().map_err(no_room)?;
    let mut writer = StreamWriter::try_new_buffered(&mut file, schema).map_err(unwritten)?;
    locations.sort_by_key(|location| location.partition_id.as_ref().map(|id| id.partition_id));
    // An executor that was given up for lost may be back, with rows that another has made again.
    if locations.windows(2).any(|pair| pair[0].partition_id == pair[1].partition_id) {
        return Err(Error::other(failure::LOST_ROWS));
    }
    for location in locations {
        let layout = location.layout();
        let (Some(executor), Some(partition)) = (location.executor_meta, location.partition_id) else {
            return Err(Error::other("the scheduler does not say where the rows are"));
        };
        let (host, port, partition) = (&executor.host, executor.port as u16, partition.into());
        let lost = |cause| Error::other(format!("cannot fetch rows from executor {host}:{port}: {cause}"));
        let with_token = Some(Arc::new(BallistaConfigGrpcEndpoint::new(credentials.for_ballista())));
        let connecting = BallistaClient::try_new(host, port, MESSAGE_BYTES as usize, false, with_token, 1, 0, 0, 0);
        let mut client = in_time(connecting).await.map_err(lost)?;
        // As the file's bytes, since Flight's own encoding would spell out each dictionary.
        let fetching = client.fetch_partition(&executor.id, &partition, location.file_id, layout, false);
        let mut batches = in_time(fetching).await.map_err(lost)?;
        while let Some(batch) = in_time(batches.try_next()).await.map_err(lost)? {
            writer.write(&batch).map_err(unwritten)?;
        }
    }
    writer.finish().and_then(|()| writer.flush()).map_err(unwritten)?;
    drop(writer);
    file.rewind().map_err(no_room)?;
    StreamReader::try_new_buffered(file, None).map_err(unwritten)
}

async fn in_time<T, E: ToString>(answer: impl Future<Output = Result<T, E>>) -> Result<T, String> {
    timeout(ANSWER_TIME, answer).await.map_err(|_| "it does not answer")?.map_err(|cause| cause.to_string())
}
