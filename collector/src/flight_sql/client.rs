//! Asks a Flight SQL server.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::{Schema, SchemaRef};
use arrow_flight::decode::FlightRecordBatchStream;
use arrow_flight::error::FlightError;
use arrow_flight::flight_service_client::FlightServiceClient;
use arrow_flight::sql::{Any, CommandGetTables, CommandStatementQuery, ProstMessageExt};
use arrow_flight::{FlightDescriptor, IpcMessage};
use bytes::Bytes;
use futures::{TryStreamExt, stream};
use lagline_core::{Error, Result, async_trait, columns};
use prost::Message;

use super::{Answer, Queries};
use crate::access::Address;

/// The server cuts its batches to 2 MB, but cannot cut one row.
const LARGEST_MESSAGE: usize = 1 << 30;

/// The [`Queries`] of a server. Each call connects anew, so it outlasts a restart of the server.
///
/// ```no_run
/// use lagline_collector::access::Address;
/// use lagline_collector::flight_sql::{Client, Queries};
///
/// # async fn ask() -> lagline_core::Result<()> {
/// let answer = Client::new(Address::parse("localhost:7447")?).query("SELECT * FROM alerts").await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Client {
    address: Address,
}

impl Client {
    /// A client of the server at `address`.
    pub fn new(address: Address) -> Self {
        Self { address }
    }

    async fn ask(&self, command: Any) -> Result<Answer> {
        let address = self.address.clone();
        let flight = FlightServiceClient::new(address.connect().await?).max_decoding_message_size(LARGEST_MESSAGE);
        let info = flight.clone().get_flight_info(FlightDescriptor::new_cmd(command.encode_to_vec())).await;
        let info = info.map_err(|status| address.explain(&status))?.into_inner();
        let schema = Arc::new(Schema::try_from(IpcMessage(info.schema))?);
        let tickets =
            info.endpoint.into_iter().map(|endpoint| Ok::<_, FlightError>(endpoint.ticket.unwrap_or_default()));
        let parts = stream::iter(tickets).and_then(move |ticket| {
            let mut flight = flight.clone();
            async move {
                let data = flight.do_get(ticket).await?.into_inner().map_err(FlightError::from);
                Ok(FlightRecordBatchStream::new_from_flight_data(data))
            }
        });
        let batches = parts.try_flatten().map_err(move |error| match error {
            FlightError::Tonic(status) => address.explain(&status),
            other => Error::other(format!("cannot read the answer of {address}: {other}")),
        });
        Ok(Answer::new(schema, batches))
    }
}

#[async_trait]
impl Queries for Client {
    async fn query(&self, sql: &str) -> Result<Answer> {
        self.ask(statement(sql)).await
    }

    async fn tables(&self) -> Result<Vec<(String, SchemaRef)>> {
        tables_in(self.ask(table_list()).await?).await
    }
}

pub(super) fn statement(sql: &str) -> Any {
    CommandStatementQuery { query: sql.into(), transaction_id: None }.as_any()
}

pub(super) fn table_list() -> Any {
    CommandGetTables { include_schema: true, ..Default::default() }.as_any()
}

/// Reads the answer to [`table_list`].
pub(super) async fn tables_in(mut answer: Answer) -> Result<Vec<(String, SchemaRef)>> {
    let mut tables = Vec::new();
    while let Some(batch) = answer.batches.try_next().await? {
        let names = columns::texts(&batch, "table_name")?;
        let schemas = columns::array(&batch, "table_schema")?.as_binary_opt::<i32>();
        let schemas = schemas.ok_or_else(|| Error::other("the list of tables has no schemas"))?;
        for row in 0..batch.num_rows() {
            let schema = Schema::try_from(IpcMessage(Bytes::copy_from_slice(schemas.value(row))))?;
            tables.push((names.get(row).unwrap_or_default().into(), Arc::new(schema)));
        }
    }
    Ok(tables)
}
