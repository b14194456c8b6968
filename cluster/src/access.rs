//! Who may use the cluster: without a token only its owner, on loopback, as with `lagline serve`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use ballista_core::extension::EndpointOverrideFn;
use lagline::cli::cluster::{note, token};
use lagline::collector::access::{Access, Token};
use lagline::{Error, Result};
use tokio::net::TcpListener;
use tonic::transport::Endpoint;

#[derive(Debug, clap::Args)]
pub(crate) struct TokenOption {
    /// A file that holds the cluster's token; off loopback one is required [default: the value of LAGLINE_TOKEN]
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
}

impl TokenOption {
    pub(crate) fn read(&self) -> Result<Credentials> {
        token(self.token_file.as_ref()).map(Credentials)
    }
}

/// The token that a part of the cluster both sends and asks for, if there is one.
#[derive(Clone, Debug)]
pub(crate) struct Credentials(Option<Token>);

impl Credentials {
    pub(crate) fn access(&self) -> Access {
        self.0.clone().into_iter().fold(Access::default(), Access::token)
    }

    /// Binds a port, and tells which one it got.
    pub(crate) async fn listen(&self, address: SocketAddr) -> Result<(TcpListener, SocketAddr)> {
        let listener = self.access().listen(&address.to_string()).await?;
        let address = listener.local_addr().map_err(Error::other)?;
        if self.access().warning(address).is_some() {
            note(format_args!("warning: {address} has no TLS, so the token and the data can be read on the network"));
        }
        Ok((listener, address))
    }

    /// The value of an `authorization` header.
    pub(crate) fn header(&self) -> Option<String> {
        self.0.as_ref().map(|token| String::from_utf8_lossy(token.header().as_bytes()).into())
    }

    /// Sends the token with each call. It goes in `user-agent`, the only header that Ballista lets its callers set.
    pub(crate) fn attach(&self, endpoint: Endpoint) -> Result<Endpoint, tonic::transport::Error> {
        self.header().into_iter().try_fold(endpoint, Endpoint::user_agent)
    }

    /// The same, for the connections that Ballista opens.
    pub(crate) fn for_ballista(&self) -> EndpointOverrideFn {
        let credentials = self.clone();
        Arc::new(move |endpoint| Ok(credentials.attach(endpoint)?))
    }
}
