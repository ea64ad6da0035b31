//! The connection to a store plugin, whose calls are tried again when a fault may pass.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use jsonmill_runtime::connector::calls::{Call, StoreLayout};
use jsonmill_runtime::driver::Peer;
use jsonmill_sdk::connector::Object;

use crate::connector::Connector;
use crate::connector::retry::DEFAULT_RETRIES;
use crate::store::Ranges;
use crate::{Control, Error, Result};

/// The size of one request's bytes: enough to hide the round trip, and above S3's least size of a part.
pub const BLOCK_BYTES: u64 = 8 << 20;
/// S3 takes no more for one file.
const MOST_PARTS: u64 = 10_000;

/// How long an input or output bears with a store's passing faults.
#[derive(Clone)]
pub struct Patience {
    pub retries: u32,
    /// Ends the waits.
    pub control: Arc<Control>,
}

impl Patience {
    pub fn new(retries: Option<u32>, control: &Arc<Control>) -> Patience {
        Patience { retries: retries.unwrap_or(DEFAULT_RETRIES), control: control.clone() }
    }
}

impl Default for Patience {
    fn default() -> Patience {
        Patience { retries: DEFAULT_RETRIES, control: Arc::default() }
    }
}

#[derive(Clone)]
pub struct Link {
    pub connector: Connector,
    pub peer: Arc<Peer>,
    pub layout: StoreLayout,
}

/// The plugin's upload, which has all its bytes and waits for its commit.
pub struct SentFile(Peer);

impl Link {
    /// The same connection for another input or output.
    pub fn with_patience(&self, patience: &Patience) -> Link {
        let mut link = self.clone();
        link.connector.retries = patience.retries;
        link.connector.control = patience.control.clone();
        link
    }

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

    pub fn fetch_latest(&self, name: &str, bytes: Range<u64>) -> Result<Option<Vec<u8>>> {
        let call = Call::FetchLatest { name: name.to_owned(), bytes };
        let answer = self.connector.retrying(|| self.peer.call(&call, None, &[]))?;
        let is_found = answer.json().map_err(Error::run)?;
        Ok(if is_found { Some(answer.into_bytes()) } else { None })
    }

    /// Makes a file appear, by as few requests as the store can.
    pub fn put(&self, name: &str, spool: &File) -> Result<()> {
        let length = spool.length().map_err(Error::spooling)?;
        if length > BLOCK_BYTES {
            return self.commit(&self.send_in_parts(name, spool)?);
        }
        self.commit(&self.send_small(name, &read_spool(spool, 0..length)?)?)
    }

    /// Its commit must follow at once, as the plugin may hold the bytes until then.
    pub fn send_small(&self, name: &str, bytes: &[u8]) -> Result<SentFile> {
        let upload = self.begin(&Call::Create { name: name.to_owned(), is_small: true })?;
        self.connector.retrying(|| upload.call(&Call::Write, None, bytes))?;
        Ok(SentFile(upload))
    }

    pub fn send_in_parts(&self, name: &str, spool: &File) -> Result<SentFile> {
        let upload = self.begin(&Call::Create { name: name.to_owned(), is_small: false })?;
        let length = spool.length().map_err(Error::spooling)?;
        let part_bytes = BLOCK_BYTES.max(length.div_ceil(MOST_PARTS));
        // An empty file is one empty part.
        for start in (0..length.max(1)).step_by(part_bytes as usize) {
            let part = read_spool(spool, start..length.min(start + part_bytes))?;
            self.connector.retrying(|| upload.call(&Call::Write, None, &part))?;
        }
        Ok(SentFile(upload))
    }

    pub fn commit(&self, file: &SentFile) -> Result<()> {
        self.connector.retrying(|| file.0.ask(&Call::Commit))
    }

    /// `false` if another file has the name. Only for a store whose layout has `commits_new`.
    pub fn commit_new(&self, file: &SentFile) -> Result<bool> {
        self.connector.retrying(|| file.0.ask(&Call::CommitNew))
    }

    fn begin(&self, create: &Call) -> Result<Peer> {
        self.connector.retrying(|| self.peer.call(create, None, &[])?.into_peer())
    }
}

pub fn read_spool(spool: &File, bytes: Range<u64>) -> Result<Vec<u8>> {
    let mut buffer = vec![0; (bytes.end - bytes.start) as usize];
    spool.read_exact_at(bytes.start, &mut buffer).map_err(Error::spooling)?;
    Ok(buffer)
}
