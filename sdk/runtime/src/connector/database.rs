//! Plugins that let the host load a SQL database.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::batch::Array;
use crate::{Error, Result, Type, Value};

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

    /// Connects, and starts a transaction.
    fn begin(&self) -> Result<Self::Transaction>;
}

/// How a database differs from others.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Dialect {
    /// How messages name the database. Outputs with the same name and [login](Database::login) share a transaction.
    pub name: String,
    /// Where the tables are, if not in the default place.
    pub schema: Option<String>,
    /// The SQL type for each [`Type::name`](crate::Type::name). That of `bignumber` must take `(p,s)`.
    pub types: BTreeMap<String, String>,
    /// The host shortens a name of more bytes, with a hash.
    pub name_bytes: Option<usize>,
    /// The host rejects rows with U+0000.
    pub refuses_nul: bool,
}

/// A database's limits, and what the host may ask of it beyond loading. Start from the default and set its fields.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Abilities {
    /// Its [`Transaction`] implements `take_turn`, `try_turn`, `may_fill`, `inspect` and `retype`. The host then keeps a
    /// ledger of its tables there, guards other people's, and lets types grow.
    pub keeps_ledger: bool,
    /// It has savepoints, and answers a statement or insert whose data it refuses with
    /// [`Error::reject`](crate::Error::reject). The host then finds the records at fault, and loads the others.
    pub rejects_rows: bool,
    /// The most columns in one table.
    pub most_columns: Option<usize>,
    /// Names that no column may have.
    pub reserved_columns: Vec<String>,
}

/// What a table has beside its columns and rows. Start from the default and set its fields.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct TableFacts {
    /// The plain names of the columns of its primary key.
    pub key: Vec<String>,
    /// All else that dropping it would lose, each in words such as "the index `by_day`". Foreign keys go in
    /// `referred`, and indexes whose names start with `_jsonmill_` are left out.
    pub additions: Vec<String>,
    /// The plain names of the tables that its foreign keys lead to.
    pub referred: Vec<String>,
    /// The plain names of the other tables with a foreign key to it.
    pub referrers: Vec<String>,
    /// By column: its collation as SQL, if that can find two different texts equal.
    pub collations: BTreeMap<String, String>,
}

/// A change of one column's type.
#[derive(Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Retyping {
    /// The column, as SQL, and its new SQL type.
    pub column: TableColumn,
    /// The type of the values that it holds.
    pub from: Type,
    /// The type that they get.
    pub to: Type,
}

impl Retyping {
    /// For a host, or a test of a database.
    pub fn new(column: TableColumn, from: Type, to: Type) -> Retyping {
        Retyping { column, from, to }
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
    /// spelled as [`Value::text`] would.
    fn retype(&mut self, table: &str, retyping: &Retyping) -> Result<()> {
        let _ = retyping;
        Err(lacks_ledger(table))
    }

    /// Checks now the constraints that would wait for the commit, and leaves them deferred.
    fn check_deferred(&mut self) -> Result<()> {
        Ok(())
    }

    /// Says whether the transaction has been committed. After a transient error it is called again, and must then
    /// find out what has become of it: the host does the work again only after a `false`.
    fn commit(&mut self) -> Result<bool>;
}

fn lacks_ledger(name: &str) -> Error {
    Error::fail(format!("the plugin declares `keeps_ledger`, but lacks a method that {name} needs"))
}

/// A column in the database.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TableColumn {
    /// Its name.
    pub name: String,
    /// Its SQL type.
    pub declared: String,
}

/// Rows to insert.
pub struct TableRows {
    pub(crate) count: usize,
    pub(crate) values: Vec<Array>,
}

impl TableRows {
    /// Each row's values, in the order of the columns.
    pub fn iter(&self) -> impl Iterator<Item = impl Iterator<Item = Value<'_>>> {
        (0..self.count).map(|row| self.values.iter().map(move |column| column.get(row)))
    }
}
