//! Writes a file to a store plugin, in parts.

use std::fs::File;
use std::sync::Arc;

use jsonmill_runtime::connector::calls::Call;
use jsonmill_runtime::driver::Peer;

use super::link::{BLOCK_BYTES, Link};
use crate::store::{Draft, Ranges, Transaction};
use crate::{Error, Result};

/// S3 takes no more for one file.
const MOST_PARTS: u64 = 10_000;

/// `name` is the file's in the job, and `inner` what follows the scheme.
pub fn draft(link: Arc<Link>, name: &str, inner: &str) -> Result<Draft> {
    let spool = tempfile::tempfile().map_err(Error::spooling)?;
    let stream = Box::new(spool.try_clone().map_err(Error::spooling)?);
    let upload =
        Upload { link, name: name.to_owned(), inner: inner.to_owned(), spool: Some(spool), peer: None };
    Ok(Draft { stream, room: None, transaction: Some(Box::new(upload)) })
}

/// The bytes wait on disk, which bounds the memory of many files and lets a part be sent again.
struct Upload {
    link: Arc<Link>,
    name: String,
    inner: String,
    /// Until the bytes are sent.
    spool: Option<File>,
    /// The plugin's upload, once it has the bytes.
    peer: Option<Peer>,
}

impl Upload {
    fn send(&self, spool: &File) -> Result<Peer> {
        let Link { connector, peer } = &*self.link;
        let create = Call::Create { name: self.inner.clone() };
        let upload = connector.retrying(|| peer.call(&create, None, &[])?.into_peer())?;
        let bytes = spool.length().map_err(Error::spooling)?;
        let part_bytes = BLOCK_BYTES.max(bytes.div_ceil(MOST_PARTS));
        // An empty file is one empty part.
        for start in (0..bytes.max(1)).step_by(part_bytes as usize) {
            let mut part = vec![0; part_bytes.min(bytes - start) as usize];
            spool.read_exact_at(start, &mut part).map_err(Error::spooling)?;
            connector.retrying(|| upload.call(&Call::Write, None, &part))?;
        }
        Ok(upload)
    }
}

impl Transaction for Upload {
    fn rest(&mut self) -> Result<()> {
        if let Some(spool) = self.spool.take() {
            self.peer = Some(self.send(&spool).map_err(|error| Error::writing(&self.name, error))?);
        }
        Ok(())
    }

    fn prepare(&mut self) -> Result<()> {
        self.rest()
    }

    fn is_contended(&self) -> bool {
        true
    }

    fn commit(self: Box<Self>) -> Result<()> {
        let Some(peer) = &self.peer else { return Ok(()) };
        let committed = self.link.connector.retrying(|| peer.ask::<()>(&Call::Commit));
        committed.map_err(|error| Error::writing(&self.name, error))
    }
}
