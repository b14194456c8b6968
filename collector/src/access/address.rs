//! The client's side: where a server is, and what it takes to be let in.

use std::fmt;
use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use lagline_core::{Error, Result};
use tonic::codegen::http::uri::Authority;
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint};
use tonic::{Code, Request, Status};

use super::{Token, root_cause, tls};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A server whose machine has died closes no connection, so a call in progress asks whether it is still there.
const PING_INTERVAL: Duration = Duration::from_secs(20);

/// Where a server is, and what it takes to be let in.
///
/// ```
/// use lagline_collector::access::{Address, Token};
///
/// let address = Address::parse("grpc+tls://collector:7447")?.token(Token::new("a-long-random-word")?);
/// assert_eq!(address.to_string(), "grpc+tls://collector:7447");
/// # Ok::<(), lagline_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Address {
    authority: Authority,
    uses_tls: bool,
    token: Option<Token>,
    trusted: Option<Certificate>,
}

impl Address {
    /// Reads `HOST:PORT`, `grpc://HOST:PORT` or `grpc+tls://HOST:PORT`.
    pub fn parse(text: &str) -> Result<Self> {
        // The text is not repeated here, since what stands before the @ may be a secret.
        if text.contains('@') {
            return Err(Error::config("an address holds no user or password; set LAGLINE_TOKEN, or give --token-file"));
        }
        let wrong = || Error::config(format!("`{text}` is no address; write HOST:PORT or grpc+tls://HOST:PORT"));
        let (uses_tls, rest) = match text.split_once("://").unwrap_or(("grpc", text)) {
            ("grpc" | "grpc+tcp", rest) => (false, rest),
            ("grpc+tls", rest) => (true, rest),
            _ => return Err(wrong()),
        };
        let authority = rest.trim_end_matches('/').parse::<Authority>().ok();
        let authority = authority.filter(|it| it.port().is_some() && !it.host().is_empty()).ok_or_else(wrong)?;
        Ok(Self { authority, uses_tls, token: None, trusted: None })
    }

    /// Sends this token with each call.
    #[must_use]
    pub fn token(self, token: Token) -> Self {
        Self { token: Some(token), ..self }
    }

    /// Trusts the certificates in this PEM file, in place of the system's. The address has to be `grpc+tls://`.
    pub fn ca_file(self, path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        if !self.uses_tls {
            return Err(Error::config(format!(
                "{self} has no certificate to check; write grpc+tls://{}",
                self.authority
            )));
        }
        let (pem, _) = tls::read_certificates(path)?;
        Ok(Self { trusted: Some(Certificate::from_pem(pem)), ..self })
    }

    /// What to tell the user about this address, if it is unsafe.
    pub fn warning(&self) -> Option<String> {
        let host = self.authority.host().trim_matches(['[', ']']);
        let is_loopback = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.to_canonical().is_loopback());
        (self.token.is_some() && !self.uses_tls && !is_loopback)
            .then(|| format!("{self} has no TLS, so the token can be read on the network; use grpc+tls://"))
    }

    /// A connection for `FlightServiceClient::new`, which sends the token with each call.
    pub(crate) async fn connect(&self) -> Result<InterceptedService<Channel, Bearer>> {
        let connected = async { self.endpoint()?.connect().await }.await;
        let channel = connected.map_err(|error| self.unreachable(&root_cause(&error)))?;
        Ok(InterceptedService::new(channel, Bearer(self.token.clone())))
    }

    /// Why a call failed, in words for the user.
    pub(crate) fn explain(&self, status: &Status) -> Error {
        match (status.code(), std::error::Error::source(status)) {
            (Code::Unauthenticated, _) => Error::config(format!(
                "{self} refused the call: {}; set LAGLINE_TOKEN, or give --token-file",
                status.message()
            )),
            (Code::PermissionDenied, None) => Error::config(format!("{self} refused the call: {}", status.message())),
            (_, Some(cause)) if !self.uses_tls => Error::other(format!(
                "the connection to {self} broke: {}; if the server has TLS, write grpc+tls://",
                root_cause(cause)
            )),
            (_, Some(cause)) => Error::other(format!("the connection to {self} broke: {}", root_cause(cause))),
            (Code::InvalidArgument, None) => Error::config(status.message()),
            (code, None) if status.message().is_empty() => Error::other(format!("{self}: {code}")),
            (_, None) => Error::other(status.message()),
        }
    }

    fn endpoint(&self) -> Result<Endpoint, tonic::transport::Error> {
        let scheme = if self.uses_tls { "https" } else { "http" };
        let endpoint = Endpoint::from_shared(format!("{scheme}://{}", self.authority))?
            .connect_timeout(CONNECT_TIMEOUT)
            .http2_keep_alive_interval(PING_INTERVAL);
        let tls = ClientTlsConfig::new().timeout(CONNECT_TIMEOUT);
        match &self.trusted {
            Some(trusted) => endpoint.tls_config(tls.ca_certificate(trusted.clone())),
            None if self.uses_tls => endpoint.tls_config(tls.with_native_roots()),
            None => Ok(endpoint),
        }
    }

    /// tonic hands the causes of TLS on only as `dyn Error`, so they are told apart by their text.
    fn unreachable(&self, cause: &str) -> Error {
        let advice = match cause {
            _ if cause.contains("UnknownIssuer") => "; give --tls-ca the certificate that signed the server's",
            _ if cause.contains("CaUsedAsEndEntity") => {
                "; the server's own certificate needs basicConstraints=CA:FALSE"
            }
            _ if cause.contains("corrupt message") => "; if the server has no TLS, write grpc://",
            _ => "",
        };
        Error::other(format!("cannot connect to {self}: {cause}{advice}"))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", if self.uses_tls { "grpc+tls" } else { "grpc" }, self.authority)
    }
}

/// Adds the token to a call.
#[derive(Clone, Debug)]
pub(crate) struct Bearer(Option<Token>);

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let Some(token) = &self.0 {
            request.metadata_mut().insert("authorization", token.header());
        }
        Ok(request)
    }
}
