//! Fits OpenSSL to the `postgres` crate.
//!
//! The crate `postgres-openssl` does that too, but parses the system's roots for every connector, wanted or not.

use std::convert::Infallible;
use std::io;
use std::net::IpAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};

use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::ssl::{self, ErrorCode, Ssl};
use openssl::x509::X509VerifyResult;
use postgres::Socket;
use postgres::tls::{ChannelBinding, MakeTlsConnect, TlsConnect, TlsStream};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_openssl::SslStream;

use super::{Roots, Tls, names};

/// An `io::Error` is one that may pass.
type HandshakeError = Box<dyn std::error::Error + Send + Sync>;

/// OpenSSL's reason for a peer that has hung up without a word.
const UNEXPECTED_EOF: i32 = 294;

#[derive(Clone)]
pub struct Handshake {
    tls: Tls,
    /// The crate fills it in.
    host: String,
    has_begun: Arc<AtomicBool>,
}

impl Handshake {
    pub fn new(tls: Tls) -> Handshake {
        Handshake { tls, host: String::new(), has_begun: Arc::default() }
    }

    /// Whether the server has agreed to TLS, with this or a clone.
    pub fn has_begun(&self) -> bool {
        self.has_begun.load(Ordering::Relaxed)
    }

    async fn carry_out(self, socket: Socket) -> Result<Stream, HandshakeError> {
        self.has_begun.store(true, Ordering::Relaxed);
        let context = self.tls.context()?;
        let mut session = Ssl::new(&context)?;
        if self.tls.sends_name && self.host.parse::<IpAddr>().is_err() {
            session.set_hostname(&self.host)?;
        }
        let mut stream = SslStream::new(session, socket)?;
        if let Err(error) = Pin::new(&mut stream).connect().await {
            return Err(self.explain(error, stream.ssl().verify_result()));
        }
        let certificate = stream.ssl().peer_certificate();
        if self.tls.checks_name() && !certificate.is_some_and(|own| names::is_for_host(&own, &self.host)) {
            return Err(format!("the server's certificate is not for the host {}", self.host).into());
        }
        Ok(Stream(stream))
    }

    fn explain(&self, error: ssl::Error, verdict: X509VerifyResult) -> HandshakeError {
        if self.tls.roots != Roots::Anyone && verdict != X509VerifyResult::OK {
            let reason = verdict.error_string();
            return format!("the server's certificate is not trusted ({reason}); see to `sslrootcert`")
                .into();
        }
        let cause = error.ssl_error().and_then(|stack| stack.errors().first());
        if error.code() != ErrorCode::SSL || cause.is_some_and(|cause| cause.reason_code() == UNEXPECTED_EOF)
        {
            return Box::new(io::Error::other(error));
        }
        cause.and_then(|cause| cause.reason()).unwrap_or("it has failed").into()
    }
}

impl MakeTlsConnect<Socket> for Handshake {
    type Stream = Stream;
    type TlsConnect = Handshake;
    type Error = Infallible;

    fn make_tls_connect(&mut self, host: &str) -> Result<Handshake, Infallible> {
        Ok(Handshake { host: host.to_owned(), ..self.clone() })
    }
}

impl TlsConnect<Socket> for Handshake {
    type Stream = Stream;
    type Error = HandshakeError;
    type Future = Pin<Box<dyn Future<Output = Result<Stream, HandshakeError>> + Send>>;

    fn connect(self, socket: Socket) -> Self::Future {
        Box::pin(self.carry_out(socket))
    }
}

pub struct Stream(SslStream<Socket>);

impl Stream {
    /// The hash of the server's certificate, to which SCRAM binds a login (RFC 5929).
    fn server_end_point(&self) -> Option<Vec<u8>> {
        let certificate = self.0.ssl().peer_certificate()?;
        let digest = match certificate.signature_algorithm().object().nid().signature_algorithms()?.digest {
            Nid::MD5 | Nid::SHA1 => MessageDigest::sha256(),
            own => MessageDigest::from_nid(own)?,
        };
        Some(certificate.digest(digest).ok()?.to_vec())
    }
}

impl TlsStream for Stream {
    fn channel_binding(&self) -> ChannelBinding {
        self.server_end_point().map_or_else(ChannelBinding::none, ChannelBinding::tls_server_end_point)
    }
}

impl AsyncRead for Stream {
    fn poll_read(mut self: Pin<&mut Self>, task: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(task, buffer)
    }
}

impl AsyncWrite for Stream {
    fn poll_write(mut self: Pin<&mut Self>, task: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(task, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, task: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(task)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, task: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(task)
    }
}
