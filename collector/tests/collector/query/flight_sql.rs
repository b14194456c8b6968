use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use arrow_flight::flight_service_client::FlightServiceClient;
use arrow_flight::sql::client::FlightSqlServiceClient;
use arrow_flight::sql::{CommandGetDbSchemas, CommandGetPrimaryKeys, CommandGetTables, SqlInfo};
use arrow_flight::{Action, Criteria, Empty, FlightData, FlightDescriptor, FlightInfo, HandshakeRequest, Ticket};
use futures::{TryStreamExt, stream};
use lagline_collector::access::{Access, Address};
use lagline_collector::flight_sql::{Client, Queries};
use tonic::Code;
use tonic::transport::Channel;

use super::{SECRET, answer, assert_says, echo_server, texts, token};

async fn channel(access: Access) -> Channel {
    Channel::from_shared(format!("http://{}", echo_server(access).await)).unwrap().connect().await.unwrap()
}

async fn rows(client: &FlightSqlServiceClient<Channel>, info: FlightInfo) -> Vec<RecordBatch> {
    let rows = client.clone().do_get(info.endpoint[0].ticket.clone().unwrap()).await.unwrap();
    let batches: Vec<RecordBatch> = rows.try_collect().await.unwrap();
    let promised = info.try_decode_schema().unwrap();
    assert!(batches.iter().all(|batch| *batch.schema() == promised));
    batches
}

#[tokio::test]
async fn rows_and_errors_reach_the_client() {
    let client = Client::new(Address::parse(&echo_server(Access::default()).await).unwrap());
    assert_eq!(answer(&client, "é b é").await.unwrap(), "é b é");
    assert_eq!(answer(&client, "refuse \"é\"\n100%").await.unwrap_err(), "refuse \"é\"\n100%");
    assert_eq!(answer(&client, "break after rows").await.unwrap_err(), "it broke");
    assert_says(answer(&client, &format!("refuse {}", "é".repeat(50_000))).await, &["refuse ééé"]);
    assert_eq!(client.query("").await.unwrap().schema.field(0).data_type(), &DataType::Utf8);
    let tables = client.tables().await.unwrap();
    assert_eq!(Vec::from_iter(tables.iter().map(|(name, _)| name)), ["alerts", "events"]);
    assert_eq!(tables[0].1.field(0).name(), "word");
}

#[tokio::test]
async fn arrows_own_client_logs_in_prepares_and_browses() {
    let mut client = FlightSqlServiceClient::new(channel(Access::default().token(token())).await);
    assert_says(client.handshake("anybody", "wrong").await, &["the token is wrong"]);
    client.handshake("anybody", SECRET).await.unwrap();

    let mut prepared = client.prepare("one two".into(), None).await.unwrap();
    assert_eq!(prepared.dataset_schema().unwrap().field(0).name(), "word");
    assert_eq!(texts(&rows(&client, prepared.execute().await.unwrap()).await, "word"), ["one", "two"]);
    prepared.close().await.unwrap();

    let some_tables = CommandGetTables { table_name_filter_pattern: Some("ev%".into()), ..Default::default() };
    for (info, column, expected) in [
        (client.get_catalogs().await, "catalog_name", vec!["lagline"]),
        (client.get_db_schemas(CommandGetDbSchemas::default()).await, "db_schema_name", vec!["public"]),
        (client.get_table_types().await, "table_type", vec!["TABLE"]),
        (client.get_tables(some_tables).await, "table_name", vec!["events"]),
        (client.get_primary_keys(CommandGetPrimaryKeys::default()).await, "column_name", vec![]),
        (client.get_sql_info(vec![SqlInfo::FlightSqlServerReadOnly]).await, "info_name", vec!["3"]),
    ] {
        assert_eq!(texts(&rows(&client, info.unwrap()).await, column), expected);
    }
    assert_says(client.execute_update("DROP TABLE events".into(), None).await, &["only answers queries"]);
}

#[tokio::test]
async fn every_call_needs_the_token() {
    let mut client = FlightServiceClient::new(channel(Access::default().token(token())).await);
    let refusals = [
        client.handshake(stream::empty::<HandshakeRequest>()).await.err(),
        client.list_flights(Criteria::default()).await.err(),
        client.get_flight_info(FlightDescriptor::default()).await.err(),
        client.poll_flight_info(FlightDescriptor::default()).await.err(),
        client.get_schema(FlightDescriptor::default()).await.err(),
        client.do_get(Ticket::default()).await.err(),
        client.do_put(stream::empty::<FlightData>()).await.err(),
        client.do_exchange(stream::empty::<FlightData>()).await.err(),
        client.do_action(Action::default()).await.err(),
        client.list_actions(Empty {}).await.err(),
    ];
    assert_eq!(refusals.map(|refusal| refusal.map(|status| status.code())), [Some(Code::Unauthenticated); 10]);
}

#[tokio::test]
async fn a_ticket_that_is_no_flight_sql_is_refused() {
    let mut client = FlightServiceClient::new(channel(Access::default()).await);
    let refusal = client.do_get(Ticket::new("SELECT 1")).await.unwrap_err();
    assert_eq!(refusal.code(), Code::InvalidArgument);
    assert!(refusal.message().starts_with("not a Flight SQL request"), "{refusal}");
}
