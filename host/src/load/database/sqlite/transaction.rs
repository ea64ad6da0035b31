//! One SQLite file during a commit. A new file is staged; an existing one is changed in one transaction.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, OpenFlags};

use super::Faults;
use crate::store::{Staged, Transaction};
use crate::{Error, Result};

/// Dropped without a commit, it is rolled back.
pub struct SqliteSession {
    name: String,
    path: PathBuf,
    writes: bool,
    connection: Option<Connection>,
    staged: Option<Staged>,
    pub notes: Vec<String>,
    pub(super) faults: Faults,
    /// The watched tables with a deferred foreign key, and how many of their rows broke one at the start.
    pub(super) broken_references: Vec<(String, i64)>,
}

/// A writer may be waiting in the midst of a commit, where no signal stops it. So it gives up soon, and tries again.
const WRITER_PATIENCE: Duration = Duration::from_secs(5);
const READER_PATIENCE: Duration = Duration::from_secs(600);

fn open(path: &Path, patience: Duration) -> rusqlite::Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(patience)?;
    Ok(connection)
}

impl SqliteSession {
    pub fn reading(name: &str, path: &Path) -> SqliteSession {
        SqliteSession {
            name: name.to_owned(),
            path: path.to_owned(),
            writes: false,
            connection: None,
            staged: None,
            notes: Vec::new(),
            faults: Faults::default(),
            broken_references: Vec::new(),
        }
    }

    pub(super) fn writing(name: &str, path: &Path, faults: Faults) -> Result<SqliteSession> {
        let mut session = SqliteSession::reading(name, path);
        session.writes = true;
        session.faults = faults;
        if !path.exists() {
            let (staged, _) = Staged::create(name, path)?;
            session.path.clone_from(&staged.temporary);
            session.staged = Some(staged);
        }
        Ok(session)
    }

    pub fn is_new(&self) -> bool {
        self.staged.is_some()
    }

    /// Runs `work` within the transaction.
    pub fn with<T>(&mut self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        work(self.connection()?).map_err(|error| self.faults.classify(error))
    }

    pub fn connection(&mut self) -> Result<&Connection> {
        let begin = || {
            let connection = open(&self.path, if self.writes { WRITER_PATIENCE } else { READER_PATIENCE })?;
            // With foreign keys on, dropping a table could delete rows of other tables.
            connection.execute_batch("PRAGMA foreign_keys = OFF; PRAGMA cache_size = -16384")?;
            if self.staged.is_some() {
                connection.execute_batch("PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF")?;
            }
            connection
                .execute_batch(if self.writes { "BEGIN IMMEDIATE" } else { "BEGIN" })
                .map(|()| connection)
        };
        let connection =
            self.connection.take().map_or_else(begin, Ok).map_err(|error| self.faults.classify(error))?;
        Ok(self.connection.insert(connection))
    }

    pub fn end_transaction(&mut self) -> Result<()> {
        if let Some(connection) = &self.connection {
            connection
                .execute_batch("COMMIT")
                .map_err(|error| Error::writing(&self.name, self.faults.classify(error)))?;
        }
        self.connection = None;
        Ok(())
    }
}

impl Transaction for SqliteSession {
    /// Closes a staged file. An existing one has to stay in its transaction.
    fn rest(&mut self) -> Result<()> {
        if self.is_new() { self.end_transaction() } else { Ok(()) }
    }

    fn is_contended(&self) -> bool {
        true
    }

    /// Does all that may fail for lack of space.
    fn prepare(&mut self) -> Result<()> {
        if self.is_new() {
            self.end_transaction()?;
        }
        let flushed = self.connection.as_ref().map_or(Ok(()), Connection::cache_flush);
        flushed.map_err(|error| Error::writing(&self.name, self.faults.classify(error)))
    }

    fn sync(&mut self) -> Result<()> {
        self.staged.as_mut().map_or(Ok(()), Staged::sync)
    }

    fn commit(mut self: Box<Self>) -> Result<()> {
        self.end_transaction()?;
        let Some(staged) = self.staged.take() else { return Ok(()) };
        // What a deleted database has left under this name would be played into the new one.
        for suffix in ["-wal", "-shm", "-journal"] {
            let mut leftover = staged.destination.clone().into_os_string();
            leftover.push(suffix);
            if Path::new(&leftover).exists() && !staged.destination.exists() {
                std::fs::remove_file(&leftover).map_err(|error| Error::writing(leftover.display(), error))?;
            }
        }
        let destination = staged.destination.clone();
        let published = staged.publish_as_new();
        if published.is_err() && destination.is_file() {
            // Another run has been first to create the file. Done again, this one's work joins that one's.
            self.faults.note_interruption();
        }
        published
    }
}

impl Drop for SqliteSession {
    fn drop(&mut self) {
        // After a failed write, SQLite leaves the rollback to the next reader, who may not be allowed to write.
        if self.connection.take().is_some() && self.writes && !self.is_new() {
            let _ = open(&self.path, WRITER_PATIENCE)
                .and_then(|connection| connection.execute_batch("PRAGMA schema_version"));
        }
    }
}
