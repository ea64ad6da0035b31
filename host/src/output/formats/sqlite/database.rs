//! One SQLite file during a run. A new file is staged; an existing one is changed in one transaction.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, OpenFlags};

use crate::store::{Staged, Transaction};
use crate::{Error, Result};

/// Dropped without a commit, it is rolled back.
pub struct Database {
    name: String,
    path: PathBuf,
    connection: Option<Connection>,
    staged: Option<Staged>,
}

fn open(path: &Path) -> rusqlite::Result<Connection> {
    let connection = Connection::open_with_flags(
        path,
        OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX,
    )?;
    connection.busy_timeout(Duration::from_secs(5))?;
    Ok(connection)
}

impl Database {
    pub fn new(name: &str, path: &Path) -> Result<Database> {
        let staged =
            (!path.exists()).then(|| Staged::create(name, path)).transpose()?.map(|(staged, _)| staged);
        let path = staged.as_ref().map_or(path, |staged| &staged.temporary).to_owned();
        Ok(Database { name: name.to_owned(), path, connection: None, staged })
    }

    pub fn is_new(&self) -> bool {
        self.staged.is_some()
    }

    pub(super) fn connection(&mut self) -> Result<&Connection> {
        let begin = || {
            let connection = open(&self.path)?;
            // With foreign keys on, dropping a table could delete rows of other tables.
            connection.execute_batch("PRAGMA foreign_keys = OFF; PRAGMA cache_size = -16384")?;
            if self.staged.is_some() {
                connection.execute_batch("PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF")?;
            }
            connection.execute_batch("BEGIN IMMEDIATE").map(|()| connection)
        };
        let connection = self
            .connection
            .take()
            .map_or_else(begin, Ok)
            .map_err(|error| Error::writing(&self.name, error))?;
        Ok(self.connection.insert(connection))
    }

    fn end_transaction(&mut self) -> Result<()> {
        if let Some(connection) = &self.connection {
            connection.execute_batch("COMMIT").map_err(|error| Error::writing(&self.name, error))?;
        }
        self.connection = None;
        Ok(())
    }

    /// Closes a staged file. An existing one has to stay in its transaction.
    pub fn rest(&mut self) -> Result<()> {
        if self.is_new() { self.end_transaction() } else { Ok(()) }
    }
}

impl Transaction for Database {
    fn is_contended(&self) -> bool {
        true
    }

    /// Does all that may fail for lack of space.
    fn prepare(&mut self) -> Result<()> {
        self.rest()?;
        self.connection
            .as_ref()
            .map_or(Ok(()), Connection::cache_flush)
            .map_err(|error| Error::writing(&self.name, error))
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
        staged.publish_as_new()
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        // After a failed write, SQLite leaves the rollback to the next reader, who may not be allowed to write.
        if self.connection.take().is_some() && !self.is_new() {
            let _ = open(&self.path).and_then(|connection| connection.execute_batch("PRAGMA schema_version"));
        }
    }
}
