//! The peers: receivers that only decode, count and discard.

use std::hint::black_box;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow_flight::decode::FlightRecordBatchStream;
use arrow_flight::flight_service_server::{FlightService, FlightServiceServer};
use arrow_flight::sql::server::{FlightSqlService, PeekableFlightDataStream};
use arrow_flight::sql::{Any, SqlInfo};
use futures::{StreamExt, TryStreamExt, stream};
use lagline_wire::Frame;
use tokio::io::AsyncReadExt;
use tokio::net::{TcpListener, UnixListener, UnixStream};
use tokio::task::JoinSet;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response, Status};

use crate::Outcome;
use crate::receive::ready_until_told;

static EVENTS: AtomicU64 = AtomicU64::new(0);

pub(crate) async fn from_socket(folder: &Path) -> Outcome<u64> {
    let path = folder.join("socket");
    let (listener, mut connections) = (UnixListener::bind(&path)?, JoinSet::new());
    let mut stop = std::pin::pin!(ready_until_told(path.display()));
    loop {
        tokio::select! {
            accepted = listener.accept() => connections.spawn(read_frames(accepted?.0)),
            () = &mut stop => break,
        };
    }
    connections.join_all().await.into_iter().collect::<Outcome<()>>()?;
    Ok(EVENTS.load(Relaxed))
}

async fn read_frames(mut socket: UnixStream) -> Outcome<()> {
    let mut bytes = Vec::with_capacity(256 << 10);
    while socket.read_buf(&mut bytes).await? > 0 {
        let mut used = 0;
        while let Some((frame, size)) = Frame::read(&bytes[used..])? {
            if let Frame::Events(records) = frame {
                EVENTS.fetch_add(records.iter().flatten().map(black_box).fold(0, |count, _| count + 1), Relaxed);
            }
            used += size;
        }
        bytes.drain(..used);
    }
    Ok(())
}

pub(crate) async fn from_flight() -> Outcome<u64> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let stop = ready_until_told(listener.local_addr()?);
    let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
    Server::builder().serve_with_incoming_shutdown(FlightServiceServer::new(Discard), incoming, stop).await?;
    Ok(EVENTS.load(Relaxed))
}

struct Discard;

/// This trait refuses all other calls by default, which `FlightService` does not.
#[tonic::async_trait]
impl FlightSqlService for Discard {
    type FlightService = Self;

    async fn do_put_fallback(
        &self,
        request: Request<PeekableFlightDataStream>,
        _: Any,
    ) -> Result<Response<<Self as FlightService>::DoPutStream>, Status> {
        let mut batches = FlightRecordBatchStream::new_from_flight_data(request.into_inner().map_err(Into::into));
        while let Some(batch) = batches.try_next().await? {
            EVENTS.fetch_add(batch.num_rows() as u64, Relaxed);
        }
        Ok(Response::new(stream::empty().boxed()))
    }

    async fn register_sql_info(&self, _: i32, _: &SqlInfo) {}
}
