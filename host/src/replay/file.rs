//! Changes the replay file together with a commit, though no transaction spans both.
//!
//! The lines that one commit adds are a *batch*, with a random name. First a journal beside the file names the batch.
//! Then its lines are appended and synced, and then the commit stores the name in the state. Last the journal goes.
//! A run that finds a journal asks the state whether that batch was committed. If not, its lines are taken out,
//! since their records will be read again.
//!
//! A replay appends the records that stay as a batch too. Once that has committed, all other lines are taken out.
//! Lines are told by their batch and never by their offset, as a person may edit the file between any two runs.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::PathBuf;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::Line;
use crate::store::{Address, Lock, Showing, Staged, Transaction, identity, make_private, sync_file};
use crate::{Error, Result};

/// What follows the replay file's name in that of the file for the lines that are [set aside](ReplayFile::set_aside).
pub const SET_ASIDE: &str = ".forgotten";

/// What the journal holds.
#[derive(Clone, Serialize, Deserialize)]
pub struct Batch {
    pub name: String,
    /// It is a replay's, and takes the place of all other lines.
    pub replaces: bool,
    /// The name of the state that can tell what has become of it, if there is one.
    pub state: Option<String>,
}

impl Batch {
    pub fn new(replaces: bool, state: Option<String>) -> Batch {
        let random = RandomState::new().hash_one(std::time::SystemTime::now());
        Batch { name: format!("{random:016x}"), replaces, state }
    }
}

pub struct ReplayFile {
    address: Address,
    path: PathBuf,
    lock: Option<Lock>,
}

impl ReplayFile {
    /// `None` unless the address is of a plain file on this machine, or of none yet.
    pub fn at(address: Address) -> Option<ReplayFile> {
        let path = identity(address.path.as_deref()?);
        let is_plain = crate::store::descriptor(&path).is_none() && (path.is_file() || !path.exists());
        is_plain.then_some(ReplayFile { address, path, lock: None })
    }

    pub fn name(&self) -> &str {
        &self.address.name
    }

    pub fn path(&self) -> &std::path::Path {
        &self.path
    }

    fn failure(&self, error: io::Error) -> Error {
        Error::writing(self.name(), error)
    }

    fn journal(&self) -> PathBuf {
        self.path.with_file_name(format!(".{}.journal", self.path.file_name().unwrap_or_default().display()))
    }

    /// Keeps other runs and replays off it.
    pub fn claim(&mut self) -> Result<()> {
        self.lock = Lock::try_beside(&self.path, "replay").map_err(|error| self.failure(error))?;
        if self.lock.is_none() {
            return Err(Error::run(format!("another run is using {}; wait until it has ended", self.name())));
        }
        Ok(())
    }

    pub fn create(&self) -> Result<()> {
        make_private(&self.path).map_err(|error| self.failure(error))
    }

    /// Its size and time, which differ once anybody has written to it.
    pub fn stamp(&self) -> Option<(u64, SystemTime)> {
        let metadata = self.path.metadata().ok()?;
        Some((metadata.len(), metadata.modified().ok()?))
    }

    /// Gives each line, with its line end if it has one.
    pub fn read(&self, mut each: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let unreadable = |error| Error::reading(self.name(), error);
        let mut reader = match File::open(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            opened => BufReader::new(opened.map_err(unreadable)?),
        };
        let mut line = Vec::new();
        while reader.read_until(b'\n', &mut line).map_err(unreadable)? > 0 {
            each(&line)?;
            line.clear();
        }
        Ok(())
    }

    /// Adds the lines that `fill` gives, and has them on disk. The batch is then to be finished or taken back.
    pub fn append(
        &self,
        batch: &Batch,
        fill: impl FnOnce(&mut dyn FnMut(Line) -> Result<()>) -> Result<()>,
    ) -> Result<()> {
        let journal = self.journal();
        fs::write(&journal, serde_json::to_string(batch).unwrap_or_default())
            .and_then(|()| sync_file(&journal))
            .map_err(|error| self.failure(error))?;
        // It is opened anew, as an editor may have replaced it.
        self.create()?;
        let mut stream = BufWriter::new(self.address.put(Showing::Appended)?.stream);
        fill(&mut |line| {
            stream.write_all(line.in_batch(&batch.name).as_bytes()).map_err(|error| self.failure(error))
        })?;
        stream.flush().and_then(|()| sync_file(&self.path)).map_err(|error| self.failure(error))
    }

    /// The batch that an earlier run has neither finished nor taken back.
    pub fn open_batch(&self) -> Result<Option<Batch>> {
        match fs::read(self.journal()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(Error::reading(self.journal().display(), error)),
            // A journal that was cut short has no lines yet.
            Ok(bytes) => Ok(serde_json::from_slice(&bytes).ok()),
        }
    }

    /// For a batch whose commit has happened.
    pub fn finish(&self, batch: &Batch) -> Result<()> {
        if batch.replaces {
            self.retain(|line| Line::batch_of(line).as_ref() == Some(&batch.name))?;
        }
        self.close_journal()
    }

    /// For one whose commit has not.
    pub fn take_back(&self, batch: &Batch) -> Result<()> {
        self.retain(|line| Line::batch_of(line).as_ref() != Some(&batch.name) && !is_torn(line, batch))?;
        self.close_journal()
    }

    /// For one of which nobody can tell. No record is lost so, though one may be kept or replayed twice.
    pub fn leave_in_doubt(&self, batch: &Batch) -> Result<()> {
        if batch.replaces {
            return self.take_back(batch);
        }
        self.retain(|line| !is_torn(line, batch))?;
        self.close_journal()
    }

    /// Moves the chosen lines to the end of a file beside this one, and counts them. They are not dropped, since
    /// nobody can tell whether a file that has changed still has their records.
    pub fn set_aside(&self, mut is_chosen: impl FnMut(&Line) -> bool) -> Result<u64> {
        let mut goes = |bytes: &[u8]| {
            let text = String::from_utf8_lossy(bytes);
            let Ok(mut line) = Line::parse(text.trim_start_matches('\u{FEFF}').trim()) else { return false };
            line.unseal();
            is_chosen(&line)
        };
        let mut count = 0;
        self.read(|bytes| {
            count += u64::from(goes(bytes));
            Ok(())
        })?;
        if count == 0 {
            return Ok(0);
        }

        let mut path = self.address.path.as_ref().unwrap_or(&self.path).clone();
        path.as_mut_os_string().push(SET_ASIDE);
        let failed = |error| Error::writing(path.display(), error);
        make_private(&path).map_err(failed)?;
        let mut stream = BufWriter::new(File::options().append(true).open(&path).map_err(failed)?);
        self.read(|bytes| {
            if goes(bytes) {
                stream.write_all(bytes.trim_ascii_end()).map_err(failed)?;
                stream.write_all(b"\n").map_err(failed)?;
            }
            Ok(())
        })?;
        stream.flush().and_then(|()| sync_file(&path)).map_err(failed)?;
        self.retain(|bytes| !goes(bytes))?;
        Ok(count)
    }

    fn close_journal(&self) -> Result<()> {
        match fs::remove_file(self.journal()) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(self.failure(error)),
            _ => Ok(()),
        }
    }

    fn retain(&self, mut stays: impl FnMut(&[u8]) -> bool) -> Result<()> {
        // The new file takes its rights from the old.
        self.create()?;
        let (mut staged, file) = Staged::create(self.name(), &self.path)?;
        let mut stream = BufWriter::new(file);
        self.read(|line| {
            if stays(line) { stream.write_all(line).map_err(|error| self.failure(error)) } else { Ok(()) }
        })?;
        stream.flush().map_err(|error| self.failure(error))?;
        staged.prepare()?;
        staged.sync()?;
        Box::new(staged).commit()
    }
}

/// Whether a crash has cut this line of the batch short.
fn is_torn(line: &[u8], batch: &Batch) -> bool {
    let start = Line::start_in(&batch.name);
    let text = line.trim_ascii_end();
    let shared = text.len().min(start.len());
    text[..shared] == start.as_bytes()[..shared] && Line::batch_of(line).is_none()
}
