//! Which failures of a connection may pass.

use std::io::ErrorKind;

use jsonmill_sdk::Error;
use ureq::Error::{BadUri, ConnectProxyFailed, ConnectionFailed, HostNotFound, Io, Protocol, Timeout};

pub fn connection_failed(error: ureq::Error) -> Error {
    match error {
        // rustls reports a bad certificate so.
        Io(cause) if cause.kind() == ErrorKind::InvalidData => Error::fail(cause),
        Io(_) | Timeout(_) | HostNotFound | ConnectionFailed | ConnectProxyFailed(_) | Protocol(_) => {
            Error::transient(error)
        }
        // Its own message would show the query, which may hold a secret.
        BadUri(_) => Error::fail("the address can't be requested"),
        _ => Error::fail(error),
    }
}
