//! A server in this process, and a plain Flight client for it.

use std::path::Path;

use arrow::array::RecordBatch;
use arrow_flight::encode::FlightDataEncoderBuilder;
use arrow_flight::flight_service_client::FlightServiceClient;
use arrow_flight::{FlightData, FlightDescriptor};
use futures::{TryStreamExt, stream};
use lagline_collector::access::Address;
use lagline_collector::serve::Server;
use lagline_collector::{Alerts, WallClock};
use lagline_core::{Monitor, Result};
use serde_json::Value;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tonic::Status;
use tonic::transport::Endpoint;

pub(crate) struct Serving {
    pub(crate) place: String,
    pub(crate) alerts: Alerts,
    pub(crate) monitor: Monitor,
    stop: oneshot::Sender<()>,
    task: JoinHandle<Result<()>>,
}

/// Its clock is paused, so that a busy machine makes no node look silent.
pub(crate) fn server(store: &Path) -> Server {
    Server::new(store).listen("127.0.0.1:0").clock(WallClock::paused())
}

impl Serving {
    pub(crate) async fn start(server: Server) -> Self {
        let (server, (stop, stopped)) = (server.bind().await.unwrap(), oneshot::channel());
        let (place, alerts, monitor) = (server.address().to_string(), server.alerts(), server.monitor());
        Self { place, alerts, monitor, stop, task: tokio::spawn(server.run(async { drop(stopped.await) })) }
    }

    pub(crate) fn address(&self) -> Address {
        Address::parse(&self.place).unwrap()
    }

    pub(crate) async fn stop(self) {
        drop(self.stop);
        self.task.await.unwrap().unwrap();
    }

    /// The replies to one `DoPut`.
    pub(crate) async fn put(&self, path: &[&str], batch: &RecordBatch) -> Result<Vec<Value>, Status> {
        self.put_messages(messages(path, batch).await).await
    }

    pub(crate) async fn put_messages(&self, messages: Vec<FlightData>) -> Result<Vec<Value>, Status> {
        let channel = Endpoint::from_shared(format!("http://{}", self.place)).unwrap().connect().await.unwrap();
        let replies = FlightServiceClient::new(channel).do_put(stream::iter(messages)).await?.into_inner();
        replies.map_ok(|reply| serde_json::from_slice::<Value>(&reply.app_metadata).unwrap()).try_collect().await
    }
}

pub(crate) async fn messages(path: &[&str], batch: &RecordBatch) -> Vec<FlightData> {
    let descriptor = FlightDescriptor::new_path(path.iter().map(|&word| word.into()).collect());
    let encoder = FlightDataEncoderBuilder::new()
        .with_flight_descriptor(Some(descriptor))
        .with_dictionary_handling(arrow_flight::encode::DictionaryHandling::Resend);
    encoder.build(stream::iter([Ok(batch.clone())])).try_collect().await.unwrap()
}
