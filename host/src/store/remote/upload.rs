//! Writes an output's file to a store plugin.
//!
//! The bytes wait on disk, which bounds the memory of many files and lets a request be made again. A large file is sent
//! in parts before the commit. A small one takes a single request, which publishes it, and so waits for the commit.

use std::fs::File;
use std::io::{Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};

use jsonmill_runtime::connector::calls::Call;
use jsonmill_sdk::connector::Object;

use super::link::{Link, SentFile, read_spool};
use crate::parallel::lock;
use crate::store::draft::name_is_taken;
use crate::store::{Address, Draft, Ranges, Transaction};
use crate::{Error, Result};

/// Up to here a file's round trips take longer than its bytes.
const SMALL_BYTES: u64 = 1 << 20;

/// What the uploads of one output share.
#[derive(Default)]
pub struct Uploads {
    has_begun: AtomicBool,
    /// The small files of a commit wait one after another in a single file, as there may be more than can be open.
    small_files: Mutex<Weak<Mutex<File>>>,
}

impl Uploads {
    fn shelve(&self, bytes: &[u8]) -> std::io::Result<Stage> {
        let mut small_files = lock(&self.small_files);
        let shelf = match small_files.upgrade() {
            Some(shelf) => shelf,
            None => Arc::new(Mutex::new(tempfile::tempfile()?)),
        };
        *small_files = Arc::downgrade(&shelf);
        let start = lock(&shelf).seek(SeekFrom::End(0))?;
        lock(&shelf).write_all(bytes)?;
        Ok(Stage::Shelved { shelf, bytes: start..start + bytes.len() as u64 })
    }
}

/// `inner` is what follows the scheme.
pub fn draft(link: Arc<Link>, uploads: Arc<Uploads>, address: &Address, inner: &str) -> Result<Draft> {
    let spool = tempfile::tempfile().map_err(Error::spooling)?;
    let stream = Box::new(spool.try_clone().map_err(Error::spooling)?);
    let upload = Upload {
        link,
        uploads,
        name: address.name.clone(),
        inner: inner.to_owned(),
        must_be_new: address.must_be_new,
        stage: Stage::Spooled(Arc::new(spool)),
        to_repeat: None,
    };
    Ok(Draft { stream, room: None, transaction: Some(Box::new(upload)) })
}

struct Upload {
    link: Arc<Link>,
    uploads: Arc<Uploads>,
    name: String,
    inner: String,
    must_be_new: bool,
    stage: Stage,
    /// Its bytes, if they are to be put a second time to see that the server refuses that.
    to_repeat: Option<Arc<File>>,
}

enum Stage {
    Spooled(Arc<File>),
    Shelved { shelf: Arc<Mutex<File>>, bytes: Range<u64> },
    Sent(SentFile),
}

impl Upload {
    fn failed(&self, cause: Error) -> Error {
        Error::writing(&self.name, cause)
    }

    /// Fails if the name is taken. That is the only guard where the store or its server knows no conditions.
    ///
    /// Says whether it could look, which a role that may only write can't.
    fn check_absent(&self) -> Result<bool> {
        match self.link.ask::<Option<Object>>(&Call::Find { name: self.inner.clone() }) {
            Ok(Some(_)) => Err(name_is_taken(&self.name)),
            Ok(None) => Ok(true),
            Err(_) if self.link.layout.commits_new => Ok(false),
            Err(error) => Err(self.failed(error)),
        }
    }

    fn send_or_shelve(&self, spool: &File, is_first: bool) -> Result<Stage> {
        let length = spool.length().map_err(Error::spooling)?;
        // An output's first file shows that the store takes its files, while no other output has published any.
        if is_first || length > SMALL_BYTES {
            return self.link.send_in_parts(&self.inner, spool).map(Stage::Sent);
        }
        self.uploads.shelve(&read_spool(spool, 0..length)?).map_err(Error::spooling)
    }

    /// `false` if its name is taken.
    fn publish(&self) -> Result<bool> {
        let sent_now;
        let file = match &self.stage {
            Stage::Spooled(_) => return Err(Error::run("internal error: it was not prepared")),
            Stage::Sent(file) => file,
            Stage::Shelved { shelf, bytes } => {
                let bytes = read_spool(&lock(shelf), bytes.clone())?;
                sent_now = self.link.send_small(&self.inner, &bytes)?;
                &sent_now
            }
        };
        if !self.must_be_new || !self.link.layout.commits_new {
            self.link.commit(file)?;
            return Ok(true);
        }
        if !self.link.commit_new(file)? {
            return Ok(false);
        }
        if let Some(spool) = &self.to_repeat
            && self.link.commit_new(&self.link.send_in_parts(&self.inner, spool)?)?
        {
            return Err(Error::run(
                "the server ignores conditional puts, and the job may not read there, so nothing keeps it from \
                 replacing the files of earlier commits; let it read them",
            ));
        }
        Ok(true)
    }
}

impl Transaction for Upload {
    fn rest(&mut self) -> Result<()> {
        let Stage::Spooled(spool) = &self.stage else { return Ok(()) };
        let spool = spool.clone();
        let is_first = !self.uploads.has_begun.swap(true, Ordering::Relaxed);
        let rests_on_condition = self.must_be_new && !self.check_absent()?;
        self.stage = self.send_or_shelve(&spool, is_first).map_err(|error| self.failed(error))?;
        if is_first && rests_on_condition {
            self.to_repeat = Some(spool);
        }
        Ok(())
    }

    fn prepare(&mut self) -> Result<()> {
        self.rest()
    }

    fn is_contended(&self) -> bool {
        true
    }

    fn new_name(&self) -> Option<&str> {
        if self.must_be_new { Some(&self.name) } else { None }
    }

    fn commit(self: Box<Self>) -> Result<()> {
        let name = self.name.clone();
        if self.commit_new()? { Ok(()) } else { Err(name_is_taken(&name)) }
    }

    fn commit_new(self: Box<Self>) -> Result<bool> {
        self.publish().map_err(|error| self.failed(error))
    }
}
