//! The connection to a store plugin, whose calls are tried again when a fault may pass.

use std::io;
use std::ops::Range;

use jsonmill_runtime::connector::calls::Call;
use jsonmill_runtime::driver::Peer;
use jsonmill_sdk::connector::Object;

use crate::Result;
use crate::connector::Connector;

/// The size of one request's bytes: enough to hide the round trip, and above S3's least size of a part.
pub const BLOCK_BYTES: u64 = 8 << 20;

pub struct Link {
    pub connector: Connector,
    pub peer: Peer,
}

impl Link {
    pub fn ask<T: serde::de::DeserializeOwned>(&self, call: &Call) -> Result<T> {
        self.connector.retrying(|| self.peer.ask(call))
    }

    pub fn fetch(&self, object: &Object, bytes: Range<u64>) -> io::Result<Vec<u8>> {
        let length = bytes.end - bytes.start;
        let call = Call::Fetch { object: object.clone(), bytes };
        let fetched = self
            .connector
            .retrying(|| self.peer.call(&call, None, &[]))
            .map_err(io::Error::other)?
            .into_bytes();
        if fetched.len() as u64 == length {
            Ok(fetched)
        } else {
            Err(io::Error::other("the store gave other bytes than were asked for"))
        }
    }
}
