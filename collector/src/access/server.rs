//! The server's side: where it may listen, whom it lets in, and the certificate that it shows.

use std::fmt;
use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use axum::Router;
use futures::{StreamExt, TryFutureExt};
use lagline_core::{Error, Result};
use tokio::net::{TcpListener, TcpStream, lookup_host};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::service::Routes;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;

use super::tls::Tls;
use super::{Peer, Token, guard, root_cause};

/// A client whose machine has died closes no connection.
const PING_INTERVAL: Duration = Duration::from_secs(60);
/// How many new connections have their user looked up at once.
const MAX_LOOKUPS: usize = 8;

/// Who may call a server. The default lets in only the user of this process, and so listens on loopback only.
///
/// ```
/// use lagline_collector::access::{Access, Token};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> lagline_core::Result<()> {
/// let access = Access::default().token(Token::new("a-long-random-word")?);
/// let listener = access.listen("127.0.0.1:0").await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Default)]
pub struct Access {
    token: Option<Token>,
    tls: Option<Tls>,
}

impl Access {
    /// Lets in each call that comes with this token, whoever makes it, and no other.
    #[must_use]
    pub fn token(self, token: Token) -> Self {
        Self { token: Some(token), ..self }
    }

    /// Speaks TLS, with the certificate chain and the private key in these PEM files. Both are checked now.
    pub fn tls(self, certificate: impl AsRef<Path>, key: impl AsRef<Path>) -> Result<Self> {
        Ok(Self { tls: Some(Tls::from_files(certificate.as_ref(), key.as_ref())?), ..self })
    }

    /// Whether clients have to use `grpc+tls://`.
    pub fn uses_tls(&self) -> bool {
        self.tls.is_some()
    }

    /// Listens at `HOST:PORT`. Without a token, any address but loopback is refused before a socket is opened.
    pub async fn listen(&self, address: &str) -> Result<TcpListener> {
        let failed = |cause: &dyn fmt::Display| Error::config(format!("cannot listen on {address}: {cause}"));
        let candidates: Vec<SocketAddr> = lookup_host(address).await.map_err(|error| failed(&error))?.collect();
        self.check_addresses(&candidates).map_err(|cause| failed(&cause))?;
        TcpListener::bind(&*candidates).await.map_err(|error| failed(&error))
    }

    /// What to tell the user about listening at `address`, if that is unsafe.
    pub fn warning(&self, address: SocketAddr) -> Option<String> {
        (self.token.is_some() && !self.uses_tls() && !is_loopback(&address)).then(|| {
            format!("{address} has no TLS, so the token and the data can be read on the network; give --tls-cert")
        })
    }

    /// Serves `routes` over gRPC and HTTP to those who are let in, until `stop` completes and their calls have ended.
    pub async fn serve(&self, listener: TcpListener, routes: Router, stop: impl Future<Output = ()>) -> Result<()> {
        self.check_listener(&listener)?;
        // The connections of other users go to a server of their own, which only says why they are refused.
        let (turn_away, turned_away) = mpsc::channel(MAX_LOOKUPS);
        let admit = |connection: std::io::Result<TcpStream>| async {
            match connection {
                Ok(connection) if self.token.is_none() && Peer::of(&connection).await != Peer::SameUser => {
                    let _ = turn_away.send(std::io::Result::Ok(connection)).await;
                    None
                }
                connection => Some(connection),
            }
        };
        let connections = TcpIncoming::from(listener).with_nodelay(Some(true));
        let admitted = connections.map(admit).buffer_unordered(MAX_LOOKUPS).filter_map(std::future::ready);
        let routes = Routes::from(guard::by_token(routes, self.token.clone(), guard::ASK_USER)).prepare();
        let serving = self.server()?.serve_with_incoming_shutdown(routes, admitted, stop);
        let refusals = Routes::from(guard::owner_only());
        let refusing = self.server()?.serve_with_incoming(refusals, ReceiverStream::new(turned_away));
        tokio::select! {
            ended = serving => ended,
            ended = refusing.and_then(|()| std::future::pending()) => ended,
        }
        .map_err(Error::other)
    }

    fn server(&self) -> Result<Server> {
        let server = Server::builder().accept_http1(true).http2_keepalive_interval(Some(PING_INTERVAL));
        let Some(tls) = &self.tls else { return Ok(server) };
        server.tls_config(tls.for_grpc()).map_err(|error| Error::config(root_cause(&error)))
    }

    /// Serves `routes` over HTTP or HTTPS, until the future is dropped. Without a token, every user is let in.
    pub(crate) async fn serve_to_all_users(&self, listener: TcpListener, routes: Router) -> Result<()> {
        self.check_listener(&listener)?;
        let routes = guard::by_token(routes, self.token.clone(), guard::ASK_PROGRAM);
        let ended = match &self.tls {
            Some(tls) => axum::serve(tls.for_http(listener)?, routes).await,
            None => axum::serve(listener, routes).await,
        };
        ended.map_err(Error::other)
    }

    /// Keeps other sites' scripts, which run in the owner's browser, from `routes`.
    pub(crate) fn for_browsers(&self, routes: Router) -> Router {
        if self.token.is_some() { routes } else { guard::by_host(routes) }
    }

    /// Holds a listener that did not come from [`listen`](Self::listen) to the same rule.
    fn check_listener(&self, listener: &TcpListener) -> Result<()> {
        let address = listener.local_addr().map_err(Error::other)?;
        self.check_addresses(&[address]).map_err(|cause| Error::config(format!("cannot serve on {address}: {cause}")))
    }

    fn check_addresses(&self, addresses: &[SocketAddr]) -> Result<(), &'static str> {
        match self.token {
            None if !addresses.iter().all(is_loopback) => {
                Err("off loopback a token is required; set LAGLINE_TOKEN, or give --token-file")
            }
            None if !Peer::can_be_told() => {
                Err("this system does not tell which user calls, so a token is required; set LAGLINE_TOKEN")
            }
            _ => Ok(()),
        }
    }
}

impl fmt::Debug for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Access").field("token", &self.token).field("tls", &self.uses_tls()).finish()
    }
}

fn is_loopback(address: &SocketAddr) -> bool {
    address.ip().to_canonical().is_loopback()
}
