//! A server's certificate and key.

use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::serve::Listener;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, future};
use lagline_core::{Error, Result};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ServerConfig, crypto};
use tokio_rustls::server::TlsStream;
use tonic::transport::{Identity, ServerTlsConfig};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// Handshakes go on side by side, so that a silent client holds up no other.
const MAX_HANDSHAKES: usize = 256;

#[derive(Clone)]
pub(super) struct Tls {
    identity: Identity,
    acceptor: TlsAcceptor,
}

impl Tls {
    pub(super) fn from_files(certificate_file: &Path, key_file: &Path) -> Result<Self> {
        let (certificate_pem, chain) = read_certificates(certificate_file)?;
        let key_pem = read(key_file)?;
        // The parser's own error may quote the file.
        let key = PrivateKeyDer::from_pem_slice(&key_pem);
        let key = key.map_err(|_| Error::input(key_file, "it holds no unencrypted PEM private key"))?;
        #[allow(deprecated, reason = "tonic uses ring too, and the other provider is a large C library")]
        let provider =
            crypto::CryptoProvider::get_default().cloned().unwrap_or_else(|| crypto::ring::default_provider().into());
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .and_then(|config| config.with_no_client_auth().with_single_cert(chain, key))
            .map_err(|error| {
                Error::input(key_file, format!("it is no usable key for {}: {error}", certificate_file.display()))
            })?;
        Ok(Self { identity: Identity::from_pem(certificate_pem, key_pem), acceptor: Arc::new(config).into() })
    }

    pub(super) fn for_grpc(&self) -> ServerTlsConfig {
        ServerTlsConfig::new().identity(self.identity.clone()).timeout(HANDSHAKE_TIMEOUT)
    }

    pub(super) fn for_http(&self, listener: TcpListener) -> Result<TlsListener> {
        let (address, acceptor) = (listener.local_addr().map_err(Error::other)?, self.acceptor.clone());
        let connections =
            stream::unfold(
                listener,
                |mut listener| async move { Some((Listener::accept(&mut listener).await, listener)) },
            );
        let handshakes = connections.map(move |(connection, peer)| {
            let handshake = timeout(HANDSHAKE_TIMEOUT, acceptor.accept(connection));
            async move { Some((handshake.await.ok()?.ok()?, peer)) }
        });
        Ok(TlsListener {
            address,
            clients: handshakes.buffer_unordered(MAX_HANDSHAKES).filter_map(future::ready).boxed(),
        })
    }
}

/// Yields the clients whose handshake has succeeded.
pub(super) struct TlsListener {
    address: SocketAddr,
    clients: BoxStream<'static, (TlsStream<TcpStream>, SocketAddr)>,
}

impl Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        self.clients.next().await.expect("a listener has no last connection")
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        Ok(self.address)
    }
}

/// The text of a PEM file, and the certificates in it.
pub(super) fn read_certificates(path: &Path) -> Result<(Vec<u8>, Vec<CertificateDer<'static>>)> {
    let pem = read(path)?;
    let chain: Option<Vec<_>> = CertificateDer::pem_slice_iter(&pem).map(Result::ok).collect();
    let chain = chain.filter(|chain| !chain.is_empty());
    Ok((pem, chain.ok_or_else(|| Error::input(path, "it holds no PEM certificate"))?))
}

fn read(path: &Path) -> Result<Vec<u8>> {
    std::fs::read(path).map_err(|error| Error::io(path, error))
}
