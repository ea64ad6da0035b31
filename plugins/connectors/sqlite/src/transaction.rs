//! One transaction in a SQLite file.

use std::path::Path;
use std::time::Duration;

use jsonmill_sdk::connector::{
    FileAccess, FileMode, Reactions, Retyping, TableColumn, TableFacts, TableRows, Transaction,
};
use jsonmill_sdk::{Code, Error, Result};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags, params_from_iter};

use crate::answer::{Answer, TextRows};
use crate::faults::failed;
use crate::insert::{Observations, insert};
use crate::schema_text::unquoted;
use crate::{catalog, retype};

/// A writer may be waiting in the midst of a commit, where no signal stops it. So it gives up soon, and the host tries
/// again.
const WRITER_PATIENCE: Duration = Duration::from_secs(5);
const READER_PATIENCE: Duration = Duration::from_secs(600);

/// With foreign keys on, dropping a table could delete rows of other tables. The cache is of 16 MiB.
const SETTINGS: &str = "PRAGMA foreign_keys = OFF; PRAGMA cache_size = -16384";
/// Savepoints still need a journal.
const HIDDEN_FILE_SETTINGS: &str = "PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF";

/// Dropped without a commit, it is rolled back.
pub struct SqliteTransaction {
    file: FileAccess,
    /// Until the commit.
    connection: Option<Connection>,
    answer: Option<Answer>,
    /// Since the notes were last taken.
    observations: Vec<Observations>,
    watched: Vec<WatchedTable>,
}

/// A table with a deferred foreign key.
struct WatchedTable {
    name: String,
    /// How many of its rows broke one before the load.
    broken_references: i64,
}

fn open(path: &Path, patience: Duration) -> rusqlite::Result<Connection> {
    // A reader may have to roll back what a killed writer has left, so it needs the right to write too.
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(patience)?;
    Ok(connection)
}

fn ended() -> Error {
    Error::fail("the transaction has ended")
}

impl SqliteTransaction {
    pub fn begin(file: &FileAccess) -> Result<SqliteTransaction> {
        let patience = if file.mode() == FileMode::Read { READER_PATIENCE } else { WRITER_PATIENCE };
        let start = match file.mode() {
            FileMode::Read => format!("{SETTINGS}; BEGIN"),
            FileMode::Change => format!("{SETTINGS}; BEGIN IMMEDIATE"),
            FileMode::Fill => format!("{SETTINGS}; {HIDDEN_FILE_SETTINGS}; BEGIN IMMEDIATE"),
        };
        let connection = open(file.path(), patience).map_err(failed)?;
        connection.execute_batch(&start).map_err(failed)?;
        Ok(SqliteTransaction {
            file: file.clone(),
            connection: Some(connection),
            answer: None,
            observations: Vec::new(),
            watched: Vec::new(),
        })
    }

    fn connection(&self) -> Result<&Connection> {
        self.connection.as_ref().ok_or_else(ended)
    }
}

impl Transaction for SqliteTransaction {
    fn execute(&mut self, sql: &str, parameters: &[String]) -> Result<u64> {
        let mut statement = self.connection()?.prepare_cached(sql).map_err(failed)?;
        let changed = statement.execute(params_from_iter(parameters)).map_err(failed)?;
        Ok(changed as u64)
    }

    fn query(&mut self, sql: &str, parameters: &[String]) -> Result<()> {
        self.answer = Some(Answer::of(self.connection()?, sql, parameters)?);
        Ok(())
    }

    fn next_rows(&mut self) -> Result<TextRows> {
        let Some(answer) = &mut self.answer else { return Ok(Vec::new()) };
        let rows = answer.next_rows()?;
        if rows.is_empty() {
            self.answer = None;
        }
        Ok(rows)
    }

    fn columns(&mut self, table: &str) -> Result<Option<Vec<TableColumn>>> {
        let columns = catalog::columns(self.connection()?, &unquoted(table)).map_err(failed)?;
        Ok(if columns.is_empty() { None } else { Some(columns) })
    }

    fn create_schema(&mut self, _name: &str) -> Result<()> {
        Err(Error::fail("a SQLite file has no schemas"))
    }

    fn insert(&mut self, table: &str, columns: &[TableColumn], rows: &TableRows) -> Result<()> {
        let mut seen = match self.observations.pop_if(|seen| seen.table == table && seen.fits(rows)) {
            Some(earlier) => earlier,
            None => Observations::new(table, rows),
        };
        insert(self.connection()?, columns, rows, &mut seen)?;
        self.observations.push(seen);
        Ok(())
    }

    fn try_lock(&mut self, _name: &str) -> Result<bool> {
        Err(Error::fail("the host keeps the locks of a database in a file"))
    }

    /// A transaction that writes has the whole file to itself.
    fn take_turn(&mut self, _name: &str) -> Result<()> {
        Ok(())
    }

    fn try_turn(&mut self, _name: &str) -> Result<bool> {
        Ok(true)
    }

    fn may_fill(&mut self, _table: &str) -> Result<bool> {
        Ok(true)
    }

    fn inspect(&mut self, table: &str) -> Result<TableFacts> {
        catalog::facts(self.connection()?, &unquoted(table)).map_err(failed)
    }

    fn retype(&mut self, table: &str, retyping: &Retyping) -> Result<()> {
        retype::retype(self.connection()?, table, retyping)
    }

    fn unlisted_children(&mut self, table: &str) -> Result<Vec<String>> {
        catalog::unlisted_children(self.connection()?, table).map_err(failed)
    }

    /// `PRAGMA foreign_keys` would be ignored within a transaction.
    fn react_with(&mut self, reactions: Reactions) -> Result<()> {
        let connection = self.connection()?;
        let runs_triggers = reactions != Reactions::Nothing;
        let checks_keys = reactions == Reactions::TriggersAndForeignKeys;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, runs_triggers).map_err(failed)?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_FKEY, checks_keys).map_err(failed)?;
        Ok(())
    }

    /// SQLite has no statement that checks them early, but it can list the rows that break a foreign key. Some may have
    /// done so all along.
    fn watch_deferred(&mut self, tables: &[String]) -> Result<()> {
        let connection = self.connection()?;
        let mut watched = Vec::new();
        for table in tables {
            let name = unquoted(table);
            if catalog::has_deferred_key(connection, &name).map_err(failed)? {
                let broken_references = catalog::broken_references(connection, &name).map_err(failed)?;
                watched.push(WatchedTable { name, broken_references });
            }
        }
        self.watched = watched;
        Ok(())
    }

    fn check_deferred(&mut self) -> Result<()> {
        for table in &self.watched {
            let broken = catalog::broken_references(self.connection()?, &table.name).map_err(failed)?;
            if broken > table.broken_references {
                let problem = format!("FOREIGN KEY constraint failed in `{}`", table.name);
                return Err(Error::reject(Code::BAD_VALUE, problem));
            }
        }
        Ok(())
    }

    fn take_notes(&mut self) -> Vec<String> {
        self.observations.drain(..).flat_map(Observations::into_notes).collect()
    }

    fn prepare(&mut self) -> Result<()> {
        self.connection()?.cache_flush().map_err(failed)
    }

    fn commit(&mut self) -> Result<bool> {
        self.connection()?.execute_batch("COMMIT").map_err(failed)?;
        self.connection = None;
        Ok(true)
    }
}

impl Drop for SqliteTransaction {
    fn drop(&mut self) {
        let is_rolled_back = self.connection.take().is_some();
        // After a failed write, SQLite leaves the rollback to the next reader, who may not be allowed to write.
        if is_rolled_back
            && self.file.mode() == FileMode::Change
            && let Ok(reader) = open(self.file.path(), WRITER_PATIENCE)
        {
            let _ = reader.execute_batch("PRAGMA schema_version");
        }
    }
}
