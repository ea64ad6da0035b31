//! Plugins that let the host load a SQL database.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::dialect::{Abilities, DatabaseFile, Dialect, FileAccess};
use super::retyping::Retyping;
use super::table::{Reactions, TableColumn, TableFacts, TableRows};
use crate::{Error, Result};

/// A sink that keeps the job's state in its own transaction, so that each record lands exactly once.
///
/// The host does `table`, `if_exists`, the merge and the state, in the SQL that PostgreSQL and SQLite share.
pub trait Database: Sized + Send + Sync + 'static {
    /// The keys of its `[[output]]`, beside those of the host. The doc comments are its manual.
    type Options: DeserializeOwned + JsonSchema;
    /// One transaction.
    type Transaction: Transaction;

    /// Checks the options, without a look at the server.
    fn plan(options: Self::Options) -> Result<Self>;

    /// What the host must know to write its SQL.
    fn dialect(&self) -> Dialect;

    /// What it can and can't do, where that is not the default.
    fn abilities(&self) -> Abilities {
        Abilities::default()
    }

    /// Tells apart the outputs that name one database but reach it otherwise, such as by another user. Only those
    /// that give the same share a transaction. The host never shows or stores it.
    fn login(&self) -> String {
        String::new()
    }

    /// With [`Abilities::checks_names`]: fails if a table can't have this name, or these columns. The names are plain.
    fn check_names(&self, table: &str, columns: &[String]) -> Result<()> {
        let _ = (table, columns);
        Ok(())
    }

    /// Connects, and starts a transaction.
    fn begin(&self) -> Result<Self::Transaction>;

    /// The file that holds it, if it is no server. The host then calls `begin_in_file` in place of `begin`.
    fn file(&self) -> Option<DatabaseFile> {
        None
    }

    /// Opens a file, and starts a transaction.
    fn begin_in_file(&self, file: &FileAccess) -> Result<Self::Transaction> {
        let _ = file;
        Err(Error::fail("the plugin names a `file`, but lacks `begin_in_file`"))
    }
}

/// Dropping it rolls it back. After a transient error the host drops it, and does all its work again in a new one.
///
/// Tables and columns come quoted, as SQL. Parameters are texts for `$1` and so on.
pub trait Transaction: Send + 'static {
    /// Runs a statement, and gives how many rows it has changed.
    fn execute(&mut self, sql: &str, parameters: &[String]) -> Result<u64>;

    /// Starts a query, whose rows the host then takes before any other call.
    fn query(&mut self, sql: &str, parameters: &[String]) -> Result<()>;

    /// Some of the query's rows, or none at its end. Each value is text that reads back as the same.
    fn next_rows(&mut self) -> Result<Vec<Vec<Option<String>>>>;

    /// A table's columns, with their plain names. `None` if there is no such table.
    fn columns(&mut self, table: &str) -> Result<Option<Vec<TableColumn>>>;

    /// Makes the schema of this plain name, unless it exists.
    fn create_schema(&mut self, name: &str) -> Result<()>;

    /// Adds rows in bulk. It must fail rather than store another value than it was given.
    fn insert(&mut self, table: &str, columns: &[TableColumn], rows: &TableRows) -> Result<()>;

    /// Takes the lock of this name until it is dropped, which may be for the whole run. `false` if another has it.
    /// A database in a file is never asked.
    fn try_lock(&mut self, name: &str) -> Result<bool>;

    /// Waits until no other transaction has the turn of this name, and keeps it until this one ends. The name is
    /// spelled as a table's is. Statements after it must see all that the others have committed.
    fn take_turn(&mut self, name: &str) -> Result<()> {
        Err(lacks_ledger(name))
    }

    /// As `take_turn`, but it gives `false` rather than wait.
    fn try_turn(&mut self, name: &str) -> Result<bool> {
        Err(lacks_ledger(name))
    }

    /// Whether this user may read, add to and delete from the table, or create it if it is missing.
    fn may_fill(&mut self, table: &str) -> Result<bool> {
        Err(lacks_ledger(table))
    }

    /// Describes a table that exists.
    fn inspect(&mut self, table: &str) -> Result<TableFacts> {
        Err(lacks_ledger(table))
    }

    /// Converts a column. The host has checked that each value converts exactly, and has spelled dates and
    /// timestamps in a text column as ISO 8601. A date becomes midnight in UTC, and a value that becomes text is
    /// spelled as [`Value::text`](crate::Value::text) would.
    fn retype(&mut self, table: &str, retyping: &Retyping) -> Result<()> {
        let _ = retyping;
        Err(lacks_ledger(table))
    }

    /// The plain names of the children that jsonmill made for this table before it kept a ledger, as far as their
    /// definitions show it.
    fn unlisted_children(&mut self, table: &str) -> Result<Vec<String>> {
        let _ = table;
        Ok(Vec::new())
    }

    /// Says what the statements that follow must set off. A database that leaves no choice ignores it.
    fn react_with(&mut self, reactions: Reactions) -> Result<()> {
        let _ = reactions;
        Ok(())
    }

    /// Says that `check_deferred` will be asked about changes to come, which concern the constraints of these tables.
    fn watch_deferred(&mut self, tables: &[String]) -> Result<()> {
        let _ = tables;
        Ok(())
    }

    /// Checks now the constraints that would wait for the commit, and leaves them deferred.
    fn check_deferred(&mut self) -> Result<()> {
        Ok(())
    }

    /// What the user should know of the rows that were inserted since the last call.
    fn take_notes(&mut self) -> Vec<String> {
        Vec::new()
    }

    /// Does all that may still fail, for lack of space for one, and shows nothing yet. All outputs of a job do so
    /// before the first commits.
    fn prepare(&mut self) -> Result<()> {
        Ok(())
    }

    /// Says whether the transaction has been committed. After a transient error it is called again, and must then
    /// find out what has become of it: the host does the work again only after a `false`.
    ///
    /// A database in a file leaves no such doubt, so there a transient error means that it has not been committed.
    fn commit(&mut self) -> Result<bool>;
}

fn lacks_ledger(name: &str) -> Error {
    Error::fail(format!("the plugin declares `keeps_ledger`, but lacks a method that {name} needs"))
}
