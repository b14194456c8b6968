//! The options of the commands that serve, and of those that call a server.
//!
//! No option takes the token itself, since every user of a machine can read a process's arguments.

use std::path::PathBuf;

use super::console::Console;
use crate::collector::access::{Access, Address, Token};
use crate::{Error, Result};

pub(super) const TOKEN_VARIABLE: &str = "LAGLINE_TOKEN";

/// What a client needs to be let in.
#[derive(Debug, clap::Args)]
pub(super) struct ClientOptions {
    /// A file that holds the server's token [default: the value of LAGLINE_TOKEN]
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// The PEM certificates to trust for a grpc+tls:// address [default: the system's]
    #[arg(long, value_name = "FILE")]
    tls_ca: Option<PathBuf>,
}

impl ClientOptions {
    /// Whether any of them is set, which is a mistake where no server is called.
    pub(super) fn is_given(&self) -> bool {
        self.token_file.is_some() || self.tls_ca.is_some()
    }

    /// The server at `text`, with the token and the certificates.
    pub(super) fn address(&self, text: &str, console: &Console) -> Result<Address> {
        let mut address = Address::parse(text)?;
        if let Some(token) = token(self.token_file.as_ref())? {
            address = address.token(token);
        }
        if let Some(path) = &self.tls_ca {
            address = address.ca_file(path)?;
        }
        address.warning().inspect(|warning| console.warn(warning));
        Ok(address)
    }
}

/// Whom a server lets in.
#[derive(Debug, clap::Args)]
pub(super) struct ServerOptions {
    /// A file that holds the token that clients must send; off loopback one is required [default: the value of LAGLINE_TOKEN]
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Speak TLS, with the certificate chain in this PEM file
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, as a PEM file
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

impl ServerOptions {
    pub(super) fn access(&self) -> Result<Access> {
        let mut access = Access::default();
        if let Some(token) = token(self.token_file.as_ref())? {
            access = access.token(token);
        }
        match (&self.tls_cert, &self.tls_key) {
            (Some(certificate), Some(key)) => access.tls(certificate, key),
            _ => Ok(access),
        }
    }
}

/// The token in `file`, or else in `LAGLINE_TOKEN`. An empty variable counts as none, as it does for most programs.
pub fn token(file: Option<&PathBuf>) -> Result<Option<Token>> {
    match (file, std::env::var_os(TOKEN_VARIABLE).filter(|text| !text.is_empty())) {
        (Some(path), _) => Token::from_file(path).map(Some),
        (None, Some(text)) => match Token::new(&text.to_string_lossy()) {
            Ok(token) => Ok(Some(token)),
            Err(error) => Err(Error::config(format!("{TOKEN_VARIABLE}: {error}"))),
        },
        (None, None) => Ok(None),
    }
}
