//! Plugins that keep tables, and the job's state with them, without SQL.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::folder::Folder;
use super::lake_table::{FoundRows, LakeColumn, LakeRows, TableShape};
use crate::{Error, Result, Settings};

/// A folder of tables in an open format, such as Delta Lake or Iceberg. Each record lands there exactly once.
///
/// The host decides all that it does for a [`Database`](super::Database): which tables are a job's to change, how
/// their columns grow, which version of a record wins, and what becomes of its children. The plugin only stores: it
/// finds rows by some columns, deletes them so, adds others, and commits that for all tables together.
pub trait Lake: Sized + Send + Sync + 'static {
    /// The keys of its `[[output]]`, beside those of the host, which has `path` and `partition_by`. The doc comments
    /// are its manual.
    type Options: DeserializeOwned + JsonSchema;
    /// One transaction.
    type Transaction: LakeTransaction;

    /// Characters that no column's name may hold. `tabulate` keeps them out of the names that it infers.
    const FORBIDDEN_IN_NAMES: &'static str = "";
    /// Names that differ only in the case of ASCII letters are one name.
    const IGNORES_CASE: bool = false;

    /// Checks the options, without a look at any table.
    fn plan(options: Self::Options, settings: &Settings) -> Result<Self>;

    /// Fails if a table can't have this name, or these columns. It must take the tables whose names start with
    /// `_jsonmill_`, which are the host's.
    fn check_names(&self, table: &str, columns: &[String]) -> Result<()>;

    /// Starts a transaction in the folder that holds the tables, which need not exist. One that may write first
    /// finishes the last commit, if the run that made it has not.
    fn begin(&self, folder: Folder, mode: LakeMode) -> Result<Self::Transaction>;
}

/// What a transaction will do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LakeMode {
    /// It is asked only for `books`, `columns` and `partition_by`, and must write nothing.
    Read,
    /// It may be committed.
    Write,
}

/// Changes to some tables, and to the books, of which nothing shows before [`commit`](Self::commit). Dropped without
/// one, it should remove the files that it has written.
///
/// The *stored rows* of a table are those that it had when the transaction first looked at it, less those that
/// `delete` has taken. They are seen in the table's latest [shape](Self::reshape). Rows from `insert` are never among
/// them. For each table the order is: `reshape` and `find` in any order, `preview`, `find` and `delete` in any order,
/// `insert`. Each may come many times, or never, and the calls for several tables may be mixed.
///
/// Values are null or have their column's type, in both directions. After any error the transaction is dropped, and
/// after a [transient](Error::transient) one the host does all its work again in a new one.
pub trait LakeTransaction: Send + 'static {
    /// The text that the last commit has stored, finished or not. Only the host knows what it means: it has the ledger,
    /// and the states of all jobs. `None` if there has been no commit.
    fn books(&mut self) -> Result<Option<String>>;

    /// A table's columns, in its latest shape. `None` if there is no such table. It fails for something of that name
    /// that is no table, or that the plugin can't safely change.
    fn columns(&mut self, table: &str) -> Result<Option<Vec<LakeColumn>>>;

    /// The columns by which a table that exists is partitioned.
    fn partition_by(&mut self, table: &str) -> Result<Vec<String>>;

    /// Makes a table, or gives it another shape. The shape is always told against the table as it was before the
    /// transaction, and takes the place of one from an earlier call.
    fn reshape(&mut self, table: &str, shape: &TableShape) -> Result<()>;

    /// Removes a table that exists. Nothing else is then done to it.
    fn drop_table(&mut self, table: &str) -> Result<()>;

    /// Shows the [previewed](LakeColumn::is_previewed) columns of rows that may be inserted. Gives those that the
    /// table can't take, by their places, each with an [`Error::reject`]. The host rejects their records.
    fn preview(&mut self, table: &str, rows: &LakeRows) -> Result<Vec<(usize, Error)>> {
        let _ = (table, rows);
        Ok(Vec::new())
    }

    /// Starts a search for the stored rows that equal one of `keys` in the columns of those, or without `keys` for all.
    /// The host then calls `next_rows` for their `columns`. Any other call ends the search.
    ///
    /// Keys are distinct, sorted and never null, and those of one call fit in memory. Two values are equal if their
    /// [`write_key`](crate::Value::write_key) is. A key need not fit the table, and then finds nothing.
    fn find(&mut self, table: &str, keys: Option<&LakeRows>, columns: &[String]) -> Result<()>;

    /// Adds some more rows of the search, in any order. It gives `false` once there are no more after these.
    fn next_rows(&mut self, rows: &mut FoundRows) -> Result<bool>;

    /// Deletes the stored rows that `find` would give for these keys, and says how many they are.
    fn delete(&mut self, table: &str, keys: &LakeRows) -> Result<u64>;

    /// Adds rows. A column that they lack is null. It must fail rather than store another value than it was given.
    fn insert(&mut self, table: &str, rows: &LakeRows) -> Result<()>;

    /// Does all that may still fail and doesn't show, such as writing the data files. All outputs of a job do so before
    /// the first commits.
    fn prepare(&mut self) -> Result<()>;

    /// Asked after `prepare`: what the user must know of this commit. Each text names its table.
    fn warnings(&mut self) -> Vec<String> {
        Vec::new()
    }

    /// Stores the books and all changes, in one step that happens or doesn't. It gives `false`, and changes nothing,
    /// if another transaction has committed since this one began. The host then does its work again.
    ///
    /// After that step the tables may show the changes one after another, but each all at once, and the next
    /// transaction must be able to finish that. What another program has committed to a table meanwhile is never lost:
    /// the shape, the deletes and the inserts are applied again on top of it.
    ///
    /// After a transient error it is called again, and must then find out how far it has come.
    fn commit(&mut self, books: &str) -> Result<bool>;
}
