//! The secret that a server and its clients share.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use axum::http::{HeaderMap, header};
use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use lagline_core::{Error, Result};
use subtle::ConstantTimeEq;
use tonic::metadata::AsciiMetadataValue;

const MAX_BYTES: usize = 4096;

/// The secret that a server and its clients share. No message and no `Debug` output shows it.
#[derive(Clone)]
pub struct Token(Arc<str>);

impl Token {
    /// Takes printable ASCII without spaces, which is what a header can carry. Blanks around it are dropped.
    pub fn new(text: &str) -> Result<Self> {
        match text.trim() {
            "" => Err(Error::config("the token is empty")),
            text if text.len() > MAX_BYTES => Err(Error::config(format!("the token is longer than {MAX_BYTES} bytes"))),
            text if text.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(Self(text.into())),
            _ => Err(Error::config("a token is one word of printable ASCII characters")),
        }
    }

    /// The token that a file holds.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let (path, mut bytes) = (path.as_ref(), Vec::new());
        let read = File::open(path).and_then(|file| file.take(2 * MAX_BYTES as u64).read_to_end(&mut bytes));
        read.map_err(|error| Error::io(path, error))?;
        Self::new(&String::from_utf8_lossy(&bytes)).map_err(|error| Error::input(path, error))
    }

    /// The token of a request. Ballista's clients can set no header but `user-agent`, so the cluster's come there.
    pub(super) fn from_headers(headers: &HeaderMap) -> Option<Self> {
        let in_user_agent =
            || Some(headers.get(header::USER_AGENT)?.to_str().ok()?.rsplit_once(" tonic/")?.0.as_bytes());
        Self::from_header(headers.get(header::AUTHORIZATION).map(|value| value.as_bytes()).or_else(in_user_agent)?)
    }

    /// The token in an `authorization` header: a bearer token, or the password of basic authentication.
    pub(crate) fn from_header(header: &[u8]) -> Option<Self> {
        let (scheme, credentials) = str::from_utf8(header).ok()?.split_once(' ')?;
        match scheme.to_ascii_lowercase().as_str() {
            "bearer" => Self::new(credentials).ok(),
            "basic" => {
                // Arrow's Go client leaves the padding out.
                let pair = BASE64_STANDARD_NO_PAD.decode(credentials.trim().trim_end_matches('=')).ok()?;
                Self::new(String::from_utf8_lossy(&pair).split_once(':')?.1).ok()
            }
            _ => None,
        }
    }

    /// The value of an `authorization` header.
    pub fn header(&self) -> AsciiMetadataValue {
        let mut header: AsciiMetadataValue = format!("Bearer {}", self.0).parse().expect("a token is printable ASCII");
        header.set_sensitive(true);
        header
    }

    /// Compares in constant time.
    pub(crate) fn matches(&self, other: &Self) -> bool {
        self.0.as_bytes().ct_eq(other.0.as_bytes()).into()
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token(..)")
    }
}
