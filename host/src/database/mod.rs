//! SQL databases, as far as loading tables and keeping state need them.
//!
//! All SQL above this module is of the kind that SQLite and PostgreSQL share. What differs is behind
//! [`Session`].

pub mod connector;
pub mod definitions;
pub mod sqlite;

use jsonmill_sdk::{Field, Value};

use crate::Result;
use crate::arrow::Storage;
use crate::store::{Place, Transaction};

/// A database that may not exist yet. Any thread may call any method.
pub trait Database: Send + Sync {
    /// How messages name it. It holds no secret.
    fn name(&self) -> &str;

    /// The same for all that name this database.
    fn place(&self) -> Place;

    /// Starts a transaction that only reads. `None` if there is no such database yet.
    fn read(&self) -> Result<Option<Box<dyn Session>>>;

    /// Starts a transaction that writes, and creates the database if that commits.
    fn begin(&self) -> Result<Box<dyn Session>>;

    /// Takes the lock of this name until the value is dropped or the process ends. `None` if another has it.
    fn try_lock(&self, name: &str) -> Result<Option<Box<dyn Send + Sync>>>;

    /// Where in it the tables are, if not in the default place.
    fn schema(&self) -> Option<&str> {
        None
    }

    /// Asked after a transaction has failed: how often its work may be done again. 0 unless the fault may pass.
    fn take_retries(&self) -> u32 {
        0
    }
}

/// Takes one row, with a value for each column.
pub type RowTaker<'a> = &'a mut dyn FnMut(&[Value]) -> Result<()>;

/// Gives all rows to the taker, and stops at its first error.
pub type RowGiver<'a> = &'a mut dyn FnMut(RowTaker) -> Result<()>;

/// One transaction, which takes in changes to tables' definitions too. One thread at a time calls it.
///
/// An error gives the cause alone, and the caller adds the place. After one, the session is only dropped.
pub trait Session: Transaction {
    /// A column's name as SQL.
    fn identifier(&self, name: &str) -> String {
        quoted(name)
    }

    /// A table's name as SQL.
    fn table(&self, name: &str) -> String {
        self.identifier(name)
    }

    /// The SQL type for a new column.
    fn declared(&self, column: &Column, is_key: bool) -> String;

    /// Whether new tables should declare their foreign keys.
    fn wants_foreign_keys(&self) -> bool;

    /// For each name, the column of the table that it stands for. `None` if there is no such table.
    fn columns(&mut self, table: &str, names: &[&str]) -> Result<Option<Stored>>;

    /// Runs one statement, with texts for `$1` and so on, which it must name in order. Gives how many rows it changed.
    fn execute(&mut self, sql: &str, parameters: &[&str]) -> Result<u64>;

    /// As `execute`, for a query. Each value comes as text that reads back as the same. It must not hold all rows at once.
    fn query(
        &mut self,
        sql: &str,
        parameters: &[&str],
        each: &mut dyn FnMut(&[Option<&str>]) -> Result<()>,
    ) -> Result<()>;

    /// Adds rows in bulk. It fails rather than store another value than it was given.
    fn insert(&mut self, into: &Insertion, rows: RowGiver) -> Result<()>;

    /// Has the planner look at a temporary table that has just been filled, and at the columns that find its rows.
    fn measure(&mut self, table: &str, columns: &str) -> Result<()> {
        let _ = (table, columns);
        Ok(())
    }

    /// Drops a table if it exists, and gives notes on what that does to the rest of the database.
    fn drop_table(&mut self, replacement: &Replacement) -> Result<Vec<String>>;

    /// What the user should know of the rows that were inserted since the last call.
    fn take_notes(&mut self) -> Vec<String> {
        Vec::new()
    }

    /// Has the calls that follow speak of the tables in this schema.
    fn enter(&mut self, schema: Option<&str>) -> Result<()> {
        let _ = schema;
        Ok(())
    }
}

/// A column of rows to write, with a type that holds all of its values.
pub type Column = (Field, Storage);

/// What a table has.
pub struct Stored {
    /// For each name that was asked about.
    pub found: Vec<Option<StoredColumn>>,
    pub all_names: Vec<String>,
}

#[derive(Clone)]
pub struct StoredColumn {
    pub name: String,
    /// Its SQL type.
    pub declared: String,
}

pub struct Insertion<'a> {
    /// As SQL.
    pub table: &'a str,
    pub columns: &'a [Column],
    /// Where each goes.
    pub targets: &'a [StoredColumn],
    /// The places of the columns that name a row in a message.
    pub key: &'a [usize],
}

pub struct Replacement<'a> {
    pub table: &'a str,
    /// The tables that the same output writes.
    pub siblings: &'a [String],
    /// Its children from an earlier `tabulate` go too.
    pub owns_children: bool,
}

pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

impl dyn Session + '_ {
    /// Columns' names as SQL, with commas.
    pub fn listed<T: AsRef<str>>(&self, names: impl IntoIterator<Item = T>) -> String {
        Vec::from_iter(names.into_iter().map(|name| self.identifier(name.as_ref()))).join(", ")
    }

    pub fn has_table(&mut self, table: &str) -> Result<bool> {
        Ok(self.columns(table, &[])?.is_some())
    }

    /// Deletes from one of our own tables, if it exists.
    pub fn forget(&mut self, table: &str, column: &str, value: &str) -> Result<()> {
        if self.has_table(table)? {
            self.execute(
                &format!("DELETE FROM {} WHERE lower({column}) = lower($1)", self.table(table)),
                &[value],
            )?;
        }
        Ok(())
    }
}
