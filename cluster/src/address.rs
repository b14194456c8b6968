//! Where the scheduler is, and whether it is there.

use std::fmt;
use std::io;
use std::str::FromStr;
use std::time::{Duration, Instant};

use lagline::{Error, Result};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use tonic::transport::Endpoint;

const ANSWER_TIME: Duration = Duration::from_secs(10);
const NAP: Duration = Duration::from_millis(100);

/// The options by which executors and clients find the scheduler.
#[derive(Clone, Debug, clap::Args)]
pub(crate) struct Contact {
    /// The scheduler's address
    #[arg(long, value_name = "HOST:PORT")]
    pub(crate) scheduler: Address,
    /// How long to wait for a part of the cluster that is not there
    #[arg(long, value_name = "SECONDS", default_value_t = 10)]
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
        let (Self { scheduler, wait }, began) = (self, Instant::now());
        loop {
            let answer = timeout(ANSWER_TIME, scheduler.has_executor()).await;
            let problem = match answer.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into())) {
                Ok(has_executor) if is_enough(has_executor) => return Ok(()),
                Ok(_) => format!("the scheduler at {scheduler} has no executor; start one: `lagline-cluster executor`"),
                Err(cause) => format!("no scheduler answers at {scheduler}: {cause}"),
            };
            if began.elapsed().as_secs() >= *wait {
                return Err(Error::other(problem));
            }
            sleep(NAP).await;
        }
    }
}

/// A host's name or IP address, and a port.
#[derive(Clone, Debug)]
pub(crate) struct Address {
    /// An IPv6 address has its brackets.
    pub(crate) host: String,
    pub(crate) port: u16,
}

impl Address {
    pub(crate) fn endpoint(&self) -> Result<Endpoint, tonic::transport::Error> {
        Ok(Endpoint::from_shared(format!("http://{self}"))?.connect_timeout(ANSWER_TIME))
    }

    /// Ballista tells this only over plain HTTP, on the scheduler's one port.
    async fn has_executor(&self) -> io::Result<bool> {
        let mut stream = TcpStream::connect(self.to_string()).await?;
        stream.write_all(format!("GET /readyz HTTP/1.1\r\nHost: {self}\r\n\r\n").as_bytes()).await?;
        let mut status = [0; 12];
        match stream.read_exact(&mut status).await.map(|_| &status) {
            Ok(b"HTTP/1.1 200") => Ok(true),
            Ok(b"HTTP/1.1 503") => Ok(false),
            _ => Err(io::Error::other("something else listens there")),
        }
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
