//! Where the scheduler is, and whether it is there.

use std::fmt;
use std::io;
use std::str::FromStr;
use std::time::{Duration, Instant};

use hyper_util::rt::TokioIo;
use lagline::collector::access::Peer;
use lagline::{Error, Result};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use tonic::transport::{Channel, Endpoint};

use crate::access::{Credentials, TokenOption};

const ANSWER_TIME: Duration = Duration::from_secs(10);
const NAP: Duration = Duration::from_millis(100);
/// The pause between checks of a connection that the scheduler has not yet accepted.
const SHORT_NAP: Duration = Duration::from_millis(5);
/// The scheduler answers 200 here if it has an executor, and else 503.
pub(crate) const READY_PATH: &str = "/readyz";

/// The options by which executors and clients find the scheduler.
#[derive(Debug, clap::Args)]
pub(crate) struct ContactOptions {
    /// The scheduler's address
    #[arg(long, value_name = "HOST:PORT")]
    scheduler: Address,
    /// How long to wait for a part of the cluster that is not there
    #[arg(long, value_name = "SECONDS", default_value_t = 10)]
    wait: u64,
    #[command(flatten)]
    token: TokenOption,
}

impl ContactOptions {
    pub(crate) fn contact(&self) -> Result<Contact> {
        Ok(Contact { scheduler: self.scheduler.clone(), wait: self.wait, credentials: self.token.read()? })
    }
}

/// The way to the scheduler.
#[derive(Clone, Debug)]
pub(crate) struct Contact {
    pub(crate) scheduler: Address,
    pub(crate) credentials: Credentials,
    wait: u64,
}

impl Contact {
    /// Waits until the scheduler answers.
    pub(crate) async fn await_scheduler(&self) -> Result<()> {
        self.await_that(|_| true).await
    }

    /// Waits until the scheduler has an executor.
    pub(crate) async fn await_executor(&self) -> Result<()> {
        self.await_that(|has_executor| has_executor).await
    }

    async fn await_that(&self, is_enough: impl Fn(bool) -> bool) -> Result<()> {
        let (Self { scheduler, wait, .. }, began) = (self, Instant::now());
        loop {
            let answer = timeout(ANSWER_TIME, self.has_executor()).await;
            let problem = match answer.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into())) {
                Ok(has_executor) if is_enough(has_executor) => return Ok(()),
                Ok(_) => format!("the scheduler at {scheduler} has no executor; start one: `lagline-cluster executor`"),
                Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => {
                    return Err(Error::config(format!("cannot use the scheduler at {scheduler}: {cause}")));
                }
                Err(cause) => format!("no scheduler answers at {scheduler}: {cause}"),
            };
            if began.elapsed().as_secs() >= *wait {
                return Err(Error::other(problem));
            }
            sleep(NAP).await;
        }
    }

    /// For calls that may each take `limit`. It connects when it is first used, and again after a break.
    pub(crate) fn channel(&self, limit: Duration) -> Result<Channel> {
        let endpoint = self.scheduler.endpoint().and_then(|endpoint| self.credentials.attach(endpoint));
        let contact = self.clone();
        let connector = tower::service_fn(move |_| {
            let contact = contact.clone();
            async move { contact.connect().await.map(TokioIo::new) }
        });
        Ok(endpoint.map_err(Error::other)?.timeout(limit).connect_with_connector_lazy(connector))
    }

    /// An executor runs whatever its scheduler gives it. So without a token, that has to be the same user's.
    async fn connect(&self) -> io::Result<TcpStream> {
        let stream = TcpStream::connect(self.scheduler.to_string()).await?;
        stream.set_nodelay(true)?;
        while self.credentials.header().is_none() {
            if !stream.peer_addr()?.ip().to_canonical().is_loopback() {
                return Err(refused("off loopback a token is required"));
            }
            match Peer::of(&stream).await {
                Peer::SameUser => break,
                Peer::OtherUser => return Err(refused("it is another user's, so a token is required")),
                Peer::Unknown => sleep(SHORT_NAP).await,
            }
        }
        Ok(stream)
    }

    async fn has_executor(&self) -> io::Result<bool> {
        let (mut stream, host, token) = (self.connect().await?, &self.scheduler, self.credentials.header());
        let header = token.as_ref().map_or(String::new(), |token| format!("Authorization: {token}\r\n"));
        stream.write_all(format!("GET {READY_PATH} HTTP/1.1\r\nHost: {host}\r\n{header}\r\n").as_bytes()).await?;
        let mut status = [0; 12];
        match stream.read_exact(&mut status).await.map(|_| &status) {
            Ok(b"HTTP/1.1 200") => Ok(true),
            Ok(b"HTTP/1.1 503") => Ok(false),
            Ok(b"HTTP/1.1 401") => {
                Err(refused(if token.is_some() { "the token is wrong" } else { "a token is required" }))
            }
            Ok(b"HTTP/1.1 403") => Err(io::Error::new(io::ErrorKind::PermissionDenied, "it lets in only its owner")),
            _ => Err(io::Error::other("something else listens there")),
        }
    }
}

fn refused(why: &str) -> io::Error {
    io::Error::new(io::ErrorKind::PermissionDenied, format!("{why}; set LAGLINE_TOKEN, or give --token-file"))
}

/// A host's name or IP address, and a port.
#[derive(Clone, Debug)]
pub(crate) struct Address {
    /// An IPv6 address has its brackets.
    host: String,
    port: u16,
}

impl Address {
    fn endpoint(&self) -> Result<Endpoint, tonic::transport::Error> {
        Ok(Endpoint::from_shared(format!("http://{self}"))?.connect_timeout(ANSWER_TIME))
    }
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts = text.rsplit_once(':').filter(|(host, _)| !host.is_empty() && !host.contains(['/', '@']));
        let address = parts.and_then(|(host, port)| Some(Self { host: host.into(), port: port.parse().ok()? }));
        address.filter(|address| address.endpoint().is_ok()).ok_or("write HOST:PORT, as in node1:50050")
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}
