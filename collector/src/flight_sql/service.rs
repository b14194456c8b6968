//! The calls of Flight SQL. The server keeps nothing between them: a ticket or a handle is the query's own text.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use arrow::ipc::writer::IpcWriteOptions;
use arrow_flight::encode::FlightDataEncoderBuilder;
use arrow_flight::flight_service_server::{FlightService, FlightServiceServer};
use arrow_flight::sql::{
    ActionCreatePreparedStatementRequest, ActionCreatePreparedStatementResult, Any, Command, ProstMessageExt,
    TicketStatementQuery,
};
use arrow_flight::{
    Action, ActionType, Criteria, Empty, FlightData, FlightDescriptor, FlightEndpoint, FlightInfo, HandshakeRequest,
    HandshakeResponse, PollInfo, PutResult, SchemaAsIpc, SchemaResult, Ticket,
};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use lagline_core::Error;
use prost::Message;
use tokio::net::TcpListener;
use tonic::service::Routes;
use tonic::{Request, Response, Status, Streaming};

use super::{Answer, Queries, catalog};
use crate::access::{Access, Token};

const PREPARE: &str = "CreatePreparedStatement";
const CLOSE: &str = "ClosePreparedStatement";
/// An error travels in a header, where a byte may take three, and clients drop a call whose headers pass 8 KB.
const MAX_ERROR_BYTES: usize = 2000;

type Reply<T> = Result<Response<T>, Status>;
type Many<T> = BoxStream<'static, Result<T, Status>>;

/// A read-only Flight SQL service: statements, prepared statements without parameters, and the catalog.
///
/// [`serve`](Self::serve) checks who calls. As a bare `FlightService` it lets anybody in.
#[derive(Clone)]
pub struct FlightSql {
    queries: Arc<dyn Queries>,
}

impl FlightSql {
    /// A service that `queries` answers for.
    pub fn new(queries: impl Queries) -> Self {
        Self { queries: Arc::new(queries) }
    }

    /// Answers those whom `access` lets in, until the future is dropped.
    pub async fn serve(self, listener: TcpListener, access: &Access) -> lagline_core::Result<()> {
        let routes = Routes::new(FlightServiceServer::new(self)).into_axum_router();
        access.serve(listener, routes, std::future::pending()).await
    }

    /// The answer to any call that would change something.
    pub(crate) fn read_only() -> Status {
        Status::permission_denied("this server only answers queries: it takes no updates, parameters or transactions")
    }

    /// The answer to an encoded command or ticket.
    pub(super) async fn answer(&self, command: &[u8]) -> Result<Answer, Status> {
        let answer = match Command::try_from(decode(command)?).map_err(malformed)? {
            Command::CommandStatementQuery(statement) => self.queries.query(&statement.query).await,
            Command::TicketStatementQuery(ticket) => self.queries.query(text(&ticket.statement_handle)?).await,
            Command::CommandPreparedStatementQuery(it) => {
                self.queries.query(text(&it.prepared_statement_handle)?).await
            }
            other => {
                let unknown = Status::unimplemented(format!("not supported: {:.100}", other.type_url()));
                Ok(catalog::describe(other, &*self.queries).await.map_err(status)?.ok_or(unknown)?.into())
            }
        };
        answer.map_err(status)
    }

    async fn prepare(&self, request: &[u8]) -> Result<ActionCreatePreparedStatementResult, Status> {
        let request: Option<ActionCreatePreparedStatementRequest> = decode(request)?.unpack().map_err(malformed)?;
        let query = request.ok_or_else(|| malformed("it names no query"))?.query;
        let schema = self.queries.query(&query).await.map_err(status)?.schema;
        Ok(ActionCreatePreparedStatementResult {
            prepared_statement_handle: query.into(),
            dataset_schema: encoded(schema)?.schema,
            ..Default::default()
        })
    }
}

#[tonic::async_trait]
impl FlightService for FlightSql {
    type HandshakeStream = Many<HandshakeResponse>;
    type ListFlightsStream = Many<FlightInfo>;
    type DoGetStream = Many<FlightData>;
    type DoPutStream = Many<PutResult>;
    type DoExchangeStream = Many<FlightData>;
    type DoActionStream = Many<arrow_flight::Result>;
    type ListActionsStream = Many<ActionType>;

    /// JDBC and ADBC trade a password for a bearer token here. They are the same word, which the guard has checked.
    async fn handshake(&self, request: Request<Streaming<HandshakeRequest>>) -> Reply<Self::HandshakeStream> {
        let mut response = Response::new(stream::iter([Ok(HandshakeResponse::default())]).boxed());
        if let Some(token) = request.metadata().get("authorization").and_then(|it| Token::from_header(it.as_bytes())) {
            response.metadata_mut().insert("authorization", token.header());
        }
        Ok(response)
    }

    async fn list_flights(&self, _: Request<Criteria>) -> Reply<Self::ListFlightsStream> {
        Ok(Response::new(stream::empty().boxed()))
    }

    async fn get_flight_info(&self, request: Request<FlightDescriptor>) -> Reply<FlightInfo> {
        let descriptor = request.into_inner();
        let schema = encoded(self.answer(&descriptor.cmd).await?.schema)?.schema;
        let ticket = match Command::try_from(decode(&descriptor.cmd)?) {
            Ok(Command::CommandStatementQuery(statement)) => {
                Ticket::new(TicketStatementQuery { statement_handle: statement.query.into() }.as_any().encode_to_vec())
            }
            _ => Ticket::new(descriptor.cmd.clone()),
        };
        let info = FlightInfo { schema, ..FlightInfo::new() }.with_ordered(true).with_descriptor(descriptor);
        Ok(Response::new(info.with_endpoint(FlightEndpoint::new().with_ticket(ticket))))
    }

    async fn poll_flight_info(&self, request: Request<FlightDescriptor>) -> Reply<PollInfo> {
        let info = self.get_flight_info(request).await?.into_inner();
        Ok(Response::new(PollInfo { info: Some(info), progress: Some(1.0), ..Default::default() }))
    }

    async fn get_schema(&self, request: Request<FlightDescriptor>) -> Reply<SchemaResult> {
        encoded(self.answer(&request.get_ref().cmd).await?.schema).map(Response::new)
    }

    async fn do_get(&self, request: Request<Ticket>) -> Reply<Self::DoGetStream> {
        Ok(Response::new(messages(self.answer(&request.get_ref().ticket).await?)))
    }

    async fn do_put(&self, _: Request<Streaming<FlightData>>) -> Reply<Self::DoPutStream> {
        Err(Self::read_only())
    }

    async fn do_exchange(&self, _: Request<Streaming<FlightData>>) -> Reply<Self::DoExchangeStream> {
        Err(Self::read_only())
    }

    async fn do_action(&self, request: Request<Action>) -> Reply<Self::DoActionStream> {
        let Action { r#type: name, body } = request.into_inner();
        let result = match name.as_str() {
            PREPARE => Some(arrow_flight::Result::new(self.prepare(&body).await?.as_any().encode_to_vec())),
            CLOSE => None,
            _ => return Err(Status::unimplemented(format!("not supported: the action {name:.100}"))),
        };
        Ok(Response::new(stream::iter(result.map(Ok)).boxed()))
    }

    async fn list_actions(&self, _: Request<Empty>) -> Reply<Self::ListActionsStream> {
        let actions = [(PREPARE, "Checks a query without parameters."), (CLOSE, "Ends the use of a prepared query.")];
        let actions = actions.map(|(name, about)| Ok(ActionType { r#type: name.into(), description: about.into() }));
        Ok(Response::new(stream::iter(actions).boxed()))
    }
}

impl fmt::Debug for FlightSql {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FlightSql").finish_non_exhaustive()
    }
}

/// The columns, and then the rows.
pub(super) fn messages(Answer { schema, batches }: Answer) -> Many<FlightData> {
    let data = FlightDataEncoderBuilder::new().with_schema(schema).build(batches.map_err(|it| status(it).into()));
    data.map_err(Status::from).boxed()
}

fn encoded(schema: SchemaRef) -> Result<SchemaResult, Status> {
    let encoded = SchemaAsIpc::new(&catalog::as_sent(schema), &IpcWriteOptions::default()).try_into();
    encoded.map_err(|error: ArrowError| status(error.into()))
}

fn decode(message: &[u8]) -> Result<Any, Status> {
    Any::decode(message).map_err(malformed)
}

fn text(handle: &[u8]) -> Result<&str, Status> {
    str::from_utf8(handle).map_err(malformed)
}

fn malformed(cause: impl fmt::Display) -> Status {
    Status::invalid_argument(format!("not a Flight SQL request: {cause}"))
}

fn status(error: Error) -> Status {
    let mut message = error.to_string();
    message.truncate(message.floor_char_boundary(MAX_ERROR_BYTES));
    match error {
        Error::Config(_) => Status::invalid_argument(message),
        _ => Status::unknown(message),
    }
}
