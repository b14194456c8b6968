//! The server's side: where it may listen, whom it lets in, and the certificate that it shows.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::path::Path;

use axum::Router;
use axum::extract::State;
use axum::http::uri::Authority;
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use lagline_core::{Error, Result};
use tokio::net::{TcpListener, lookup_host};
use tonic::service::Interceptor;
use tonic::transport::Server;
use tonic::{Request, Status};

use super::tls::Tls;
use super::{Token, root_cause};

/// Who may call a server. The default lets anybody in, and so listens on loopback only.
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
    /// Refuses each call that comes without this token.
    #[must_use]
    pub fn token(self, token: Token) -> Self {
        Self { token: Some(token), ..self }
    }

    /// Speaks TLS, with the certificate chain and the private key in these PEM files. Both are checked now.
    pub fn tls(self, certificate: impl AsRef<Path>, key: impl AsRef<Path>) -> Result<Self> {
        Ok(Self { tls: Some(Tls::from_files(certificate.as_ref(), key.as_ref())?), ..self })
    }

    /// Whether clients have to use `grpc+tls://`.
    #[doc(hidden)]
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

    /// A server that speaks TLS if it should. Each of its services still needs the [`guard`](Self::guard).
    pub(crate) fn server(&self) -> Result<Server> {
        let Some(tls) = &self.tls else { return Ok(Server::builder()) };
        Server::builder().tls_config(tls.for_grpc()).map_err(|error| Error::config(root_cause(&error)))
    }

    /// Serves `routes` over HTTP or HTTPS to those who have the token, until the future is dropped.
    pub(crate) async fn serve_http(&self, listener: TcpListener, routes: Router) -> Result<()> {
        self.check_listener(&listener)?;
        let routes = routes.layer(middleware::from_fn_with_state(self.clone(), guard_http));
        let ended = match &self.tls {
            Some(tls) => axum::serve(tls.for_http(listener)?, routes).await,
            None => axum::serve(listener, routes).await,
        };
        ended.map_err(Error::other)
    }

    /// Has browsers ask their user for the token, as a password.
    pub(crate) fn for_browsers(&self, routes: Router) -> Router {
        routes.route_layer(middleware::from_fn_with_state(self.clone(), guard_page))
    }

    /// Holds a listener that did not come from [`listen`](Self::listen) to the same rule.
    pub(crate) fn check_listener(&self, listener: &TcpListener) -> Result<()> {
        let address = listener.local_addr().map_err(Error::other)?;
        self.check_addresses(&[address]).map_err(|cause| Error::config(format!("cannot serve on {address}: {cause}")))
    }

    fn check_addresses(&self, addresses: &[SocketAddr]) -> Result<(), &'static str> {
        match self.token.is_some() || addresses.iter().all(is_loopback) {
            true => Ok(()),
            false => Err("off loopback a token is required; set LAGLINE_TOKEN, or give --token-file"),
        }
    }

    /// Checks the token of every call: `InterceptedService::new(service, access.guard())`.
    pub(crate) fn guard(&self) -> impl Interceptor + Clone + Send + Sync + use<> {
        let access = self.clone();
        move |request: Request<()>| {
            let header = request.metadata().get("authorization").map(|header| header.as_bytes());
            access.admit(header).map_err(Status::unauthenticated).map(|()| request)
        }
    }

    /// Checks a call's `authorization` header.
    fn admit(&self, header: Option<&[u8]>) -> Result<(), &'static str> {
        match (&self.token, header.and_then(Token::from_header)) {
            (None, _) => Ok(()),
            (Some(_), None) => Err("a token is required"),
            (Some(token), Some(given)) if token.matches(&given) => Ok(()),
            (Some(_), Some(_)) => Err("the token is wrong"),
        }
    }
}

impl fmt::Debug for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Access").field("token", &self.token).field("tls", &self.uses_tls()).finish()
    }
}

async fn guard_http(State(access): State<Access>, request: axum::extract::Request, next: Next) -> Response {
    match access.admit(request.headers().get(header::AUTHORIZATION).map(|header| header.as_bytes())) {
        Ok(()) => next.run(request).await,
        Err(why) => (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], why).into_response(),
    }
}

async fn guard_page(State(access): State<Access>, request: axum::extract::Request, next: Next) -> Response {
    let headers = request.headers();
    if let Err(why) = access.admit(headers.get(header::AUTHORIZATION).map(|header| header.as_bytes())) {
        return (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Basic realm=\"lagline\"")], why)
            .into_response();
    }
    // Another site can point its own name at loopback, and its scripts could then read the page.
    let named = headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let host = named.as_ref().or(request.uri().authority()).map_or("", Authority::host);
    let is_local = host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
    if access.token.is_none() && !is_local {
        return (StatusCode::FORBIDDEN, "without a token, ask for localhost or an IP address").into_response();
    }
    next.run(request).await
}

fn is_loopback(address: &SocketAddr) -> bool {
    address.ip().to_canonical().is_loopback()
}
