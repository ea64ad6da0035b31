//! Writes a file to a store plugin, in parts.

use std::fs::File;
use std::sync::Arc;

use super::link::{Link, SentFile};
use crate::store::{Draft, Transaction};
use crate::{Error, Result};

/// `name` is the file's in the job, and `inner` what follows the scheme.
pub fn draft(link: Arc<Link>, name: &str, inner: &str) -> Result<Draft> {
    let spool = tempfile::tempfile().map_err(Error::spooling)?;
    let stream = Box::new(spool.try_clone().map_err(Error::spooling)?);
    let upload =
        Upload { link, name: name.to_owned(), inner: inner.to_owned(), spool: Some(spool), sent: None };
    Ok(Draft { stream, room: None, transaction: Some(Box::new(upload)) })
}

/// The bytes wait on disk, which bounds the memory of many files and lets a part be sent again.
struct Upload {
    link: Arc<Link>,
    name: String,
    inner: String,
    /// Until the bytes are sent.
    spool: Option<File>,
    sent: Option<SentFile>,
}

impl Transaction for Upload {
    fn rest(&mut self) -> Result<()> {
        if let Some(spool) = self.spool.take() {
            let sent = self.link.send_in_parts(&self.inner, &spool);
            self.sent = Some(sent.map_err(|error| Error::writing(&self.name, error))?);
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
        let Some(sent) = &self.sent else { return Ok(()) };
        self.link.commit(sent).map_err(|error| Error::writing(&self.name, error))
    }
}
