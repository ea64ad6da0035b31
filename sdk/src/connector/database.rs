//! Plugins that let the host load a SQL database.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::batch::Array;
use crate::{Result, Value};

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

    /// Connects, and starts a transaction.
    fn begin(&self) -> Result<Self::Transaction>;
}

/// How a database differs from others.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Dialect {
    /// How messages name the database. Outputs that give the same share a transaction.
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

    /// Says whether the transaction has been committed. After a transient error it is called again, and must then
    /// find out what has become of it: the host does the work again only after a `false`.
    fn commit(&mut self) -> Result<bool>;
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
