//! The Flight service: `DoPut` brings rows, and every other call is Flight SQL's.

use std::sync::Weak;

use arrow_flight::flight_service_server::FlightService;
use arrow_flight::sql::Any;
use arrow_flight::{
    Action, Criteria, Empty, FlightData, FlightDescriptor, FlightInfo, HandshakeRequest, PollInfo, PutResult,
    SchemaResult, Ticket,
};
use futures::{StreamExt, stream};
use prost::Message;
use tokio::sync::{mpsc, watch};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, Streaming};

use super::graph::Inlets;
use super::put::{Put, Taken, stopped};
use super::replies::{self, News};
use crate::flight::Origin;
use crate::flight_sql::FlightSql;
use crate::{Alerts, Metrics};

const QUEUED_REPLIES: usize = 16;

type Reply<T> = Result<Response<T>, Status>;

pub(super) struct Service {
    /// A connection that stays open must not keep the graph from ending.
    pub(super) inlets: Weak<Inlets>,
    pub(super) alerts: Alerts,
    pub(super) metrics: Metrics,
    pub(super) stopping: watch::Receiver<bool>,
    pub(super) sql: Option<FlightSql>,
}

impl Service {
    fn sql(&self) -> Result<&FlightSql, Status> {
        self.sql
            .as_ref()
            .ok_or_else(|| Status::unimplemented("this server takes rows by DoPut, and answers no queries"))
    }
}

fn origin(first: &FlightData) -> Result<Option<Origin>, Status> {
    let Some(descriptor) = &first.flight_descriptor else { return Ok(None) };
    if Any::decode(&descriptor.cmd[..]).is_ok_and(|command| command.type_url.contains("flight.protocol.sql")) {
        return Err(FlightSql::read_only());
    }
    Origin::at(&descriptor.path)
}

#[tonic::async_trait]
impl FlightService for Service {
    type HandshakeStream = <FlightSql as FlightService>::HandshakeStream;
    type ListFlightsStream = <FlightSql as FlightService>::ListFlightsStream;
    type DoGetStream = <FlightSql as FlightService>::DoGetStream;
    type DoPutStream = ReceiverStream<Result<PutResult, Status>>;
    type DoExchangeStream = <FlightSql as FlightService>::DoExchangeStream;
    type DoActionStream = <FlightSql as FlightService>::DoActionStream;
    type ListActionsStream = <FlightSql as FlightService>::ListActionsStream;

    async fn do_put(&self, request: Request<Streaming<FlightData>>) -> Reply<Self::DoPutStream> {
        let mut messages = request.into_inner();
        let first = messages.message().await?.ok_or_else(|| Status::invalid_argument("the stream is empty"))?;
        let (origin, inlets) = (origin(&first)?, self.inlets.upgrade().ok_or_else(stopped)?);
        let ((replier, replies), (taker, taken)) = (mpsc::channel(QUEUED_REPLIES), watch::channel(Taken::default()));
        let mut news = News::new(origin.as_ref(), &self.alerts, &replier);
        let node = origin.clone().map(|origin| (inlets.writer(origin.table).committed.clone(), origin));
        let put = Put::new(origin, inlets, taker).run(stream::iter([Ok(first)]).chain(messages), self.stopping.clone());
        // A node has three streams, and counts once.
        let connection = news.is_some().then(|| self.metrics.connection());
        tokio::spawn(async move {
            let _connection = connection;
            let acknowledge = async {
                let Some((committed, origin)) = &node else { return Ok(()) };
                replies::acknowledge(origin, taken.clone(), committed.clone(), &replier).await
            };
            let follow = async {
                if let Some(news) = &mut news {
                    news.follow(taken.clone()).await;
                }
            };
            let (taken, acknowledged, ()) = tokio::join!(put, acknowledge, follow);
            match (taken.and(acknowledged), &mut news) {
                (Ok(()), Some(news)) if node.is_some() => news.await_last().await,
                (Ok(()), _) => {}
                (Err(status), _) => drop(replier.send(Err(status)).await),
            }
        });
        Ok(Response::new(ReceiverStream::new(replies)))
    }

    async fn handshake(&self, request: Request<Streaming<HandshakeRequest>>) -> Reply<Self::HandshakeStream> {
        self.sql()?.handshake(request).await
    }

    async fn list_flights(&self, request: Request<Criteria>) -> Reply<Self::ListFlightsStream> {
        self.sql()?.list_flights(request).await
    }

    async fn get_flight_info(&self, request: Request<FlightDescriptor>) -> Reply<FlightInfo> {
        self.sql()?.get_flight_info(request).await
    }

    async fn poll_flight_info(&self, request: Request<FlightDescriptor>) -> Reply<PollInfo> {
        self.sql()?.poll_flight_info(request).await
    }

    async fn get_schema(&self, request: Request<FlightDescriptor>) -> Reply<SchemaResult> {
        self.sql()?.get_schema(request).await
    }

    async fn do_get(&self, request: Request<Ticket>) -> Reply<Self::DoGetStream> {
        self.sql()?.do_get(request).await
    }

    async fn do_exchange(&self, request: Request<Streaming<FlightData>>) -> Reply<Self::DoExchangeStream> {
        self.sql()?.do_exchange(request).await
    }

    async fn do_action(&self, request: Request<Action>) -> Reply<Self::DoActionStream> {
        self.sql()?.do_action(request).await
    }

    async fn list_actions(&self, request: Request<Empty>) -> Reply<Self::ListActionsStream> {
        self.sql()?.list_actions(request).await
    }
}
