//! What a [`Database`](super::Database) tells the host of itself before any transaction.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use serde::{Deserialize, Serialize};

/// How a database differs from others.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Dialect {
    /// How messages name the database. Outputs with the same name and [login](super::Database::login) share a
    /// transaction.
    pub name: String,
    /// Where the tables are, if not in the default place.
    pub schema: Option<String>,
    /// The SQL type for each [`Type::name`](crate::Type::name). That of `bignumber` must take `(p,s)`, or be empty.
    pub types: BTreeMap<String, String>,
    /// The host shortens a name of more bytes, with a hash.
    pub name_bytes: Option<usize>,
    /// The host rejects rows with U+0000.
    pub refuses_nul: bool,
}

/// A database's limits, and what the host may ask of it beyond loading. Start from the default, which suits a server
/// like PostgreSQL, and set its fields.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Abilities {
    /// Its [`Transaction`](super::Transaction) implements `take_turn`, `try_turn`, `may_fill`, `inspect` and `retype`.
    /// The host then keeps a ledger of its tables there, guards other people's, and lets types grow.
    pub keeps_ledger: bool,
    /// It has savepoints, and answers a statement or insert whose data it refuses with
    /// [`Error::reject`](crate::Error::reject). The host then finds the records at fault, and loads the others.
    pub rejects_rows: bool,
    /// The most columns in one table.
    pub most_columns: Option<usize>,

    /// Names that no column may have.
    pub reserved_columns: Vec<String>,
    /// It implements [`check_names`](super::Database::check_names). Otherwise the host gives a hash to a name that is
    /// empty or holds U+0000.
    pub checks_names: bool,
    /// Names that differ only in the case of ASCII letters are one name, even in quotes.
    pub ignores_case: bool,

    /// A column may have no type, and then holds each value as it comes. One for which the job declares no type is
    /// made so. Otherwise it gets the narrowest type for its values.
    pub has_untyped_columns: bool,
    /// The SQL types that a column of a primary key gets in place of those in [`Dialect::types`].
    pub key_types: BTreeMap<String, String>,
    /// A new child table declares its foreign key. A server would check that row by row, which costs more than the load.
    pub declares_foreign_keys: bool,
    /// What follows the columns in the definition of one of jsonmill's own tables, which are found by a key of text.
    pub own_table_options: String,

    /// It has no `TRUNCATE`, so the host empties its temporary tables with `DELETE`.
    pub lacks_truncate: bool,
    /// The host doesn't `ANALYZE` the temporary tables that it has filled.
    pub skips_analyze: bool,
}

/// A database that is one file on this machine.
///
/// The host treats it as it does any file that a job writes. It knows two paths of one file for the same database. It
/// has a new one made under a hidden name, and shows it only at the commit. It also keeps the locks, beside the file.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct DatabaseFile {
    /// As the job spells it. A relative one starts at the job's folder.
    pub path: String,
    /// What the names of its journals add to its own, such as `-wal`. Before a new file gets its name, the host removes
    /// those that a deleted database has left.
    pub journal_suffixes: Vec<String>,
}

/// The file in which a transaction is to work.
#[derive(Clone, Serialize, Deserialize)]
pub struct FileAccess {
    /// Unlike a `PathBuf`, this crosses the boundary even if it is not UTF-8.
    path: OsString,
    mode: FileMode,
}

/// What a transaction will do with its file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileMode {
    /// It only reads, and is never committed.
    Read,
    /// It changes a file that others may be using.
    Change,
    /// It fills a hidden file, which is empty at first. The host syncs that, and removes it after a failure, so it
    /// needs no journal. It may get several transactions, one after the other.
    Fill,
}

impl FileAccess {
    /// For a host, or a test of a database.
    pub fn new(path: &Path, mode: FileMode) -> FileAccess {
        FileAccess { path: path.into(), mode }
    }

    /// An absolute path. The file exists.
    pub fn path(&self) -> &Path {
        self.path.as_ref()
    }

    /// What the transaction will do with it.
    pub fn mode(&self) -> FileMode {
        self.mode
    }
}
