//! SQL databases, as far as loading tables and keeping state need them.
//!
//! All SQL above this module is of the kind that SQLite and PostgreSQL share. What differs is behind
//! [`Session`].

pub mod connector;
pub mod sqlite;

use jsonmill_sdk::connector::{Abilities, TableFacts};
use jsonmill_sdk::{Field, Type, Value};

use crate::arrow::Storage;
use crate::store::{Identity, Transaction};
use crate::{Error, Result};

/// A database that may not exist yet. Any thread may call any method.
pub trait Database: Send + Sync {
    /// How messages name it. It holds no secret.
    fn name(&self) -> &str;

    /// The same for all that name this database.
    fn place(&self) -> Identity;

    fn abilities(&self) -> &Abilities;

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
/// An error gives the cause alone, and the caller adds the place. After one, the session is only dropped, unless
/// it is of the kind `Refused`: then it may also be rolled back to a savepoint.
pub trait Session: Transaction {
    fn abilities(&self) -> &Abilities;

    /// The same for all spellings of a name that the database takes for one.
    fn folded(&self, name: &str) -> String;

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

    /// What follows the columns in the definition of one of our own tables, which are found by a key of text.
    fn own_table_options(&self) -> &str {
        ""
    }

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

    /// Empties a temporary table, and gives its space back.
    fn clear(&mut self, table: &str) -> Result<()>;

    /// Waits until no other transaction has the turn of this name, and keeps it until this one ends.
    fn take_turn(&mut self, name: &str) -> Result<()>;

    /// As `take_turn`, but it gives `false` rather than wait.
    fn try_turn(&mut self, name: &str) -> Result<bool>;

    /// Whether this user may read and change the table, or create it if it is missing.
    fn may_fill(&mut self, table: &str) -> Result<bool>;

    /// Describes a table that exists.
    fn inspect(&mut self, table: &str) -> Result<TableFacts>;

    /// The children that release 1.1 has made for a table in a plain `tabulate`, as far as the database can tell.
    fn unlisted_children(&mut self, table: &str) -> Result<Vec<String>> {
        let _ = table;
        Ok(Vec::new())
    }

    /// Converts a column whose values are known to convert exactly.
    fn retype(&mut self, table: &str, change: &TypeChange) -> Result<()>;

    /// Says what the statements that follow may set off, in a database that leaves the choice.
    fn react_with(&mut self, reactions: Reactions) -> Result<()> {
        let _ = reactions;
        Ok(())
    }

    /// Says that `check_deferred` will be asked about changes to come, which concern the constraints of these tables.
    fn watch_deferred(&mut self, tables: &[&str]) -> Result<()> {
        let _ = tables;
        Ok(())
    }

    /// Checks now the constraints that would wait for the commit.
    fn check_deferred(&mut self) -> Result<()>;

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

pub struct TypeChange<'a> {
    pub stored: &'a StoredColumn,
    pub from: Type,
    pub to: &'a Column,
    pub is_key: bool,
}

/// What a change of rows sets off.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reactions {
    /// For changes that leave each row what it was.
    Nothing,
    /// The default. The foreign keys between our own tables hold anyway, and checking them would cost time.
    Triggers,
    TriggersAndForeignKeys,
}

/// The type of the values that a column holds once they are stored.
pub fn stored_type((field, storage): &Column) -> Type {
    match (field.declared_type(), storage) {
        (Some(declared), _) => declared,
        (None, Storage::As(narrowed)) => *narrowed,
        (None, Storage::Decimal(..)) => Type::BigNumber,
    }
}

/// A column of one of our own tables.
pub fn plain_column(name: &str, column_type: Type) -> Column {
    (Field::new(name, Some(column_type)), Storage::As(column_type))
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

    pub fn is_same_name(&self, left: &str, right: &str) -> bool {
        self.folded(left) == self.folded(right)
    }

    /// Whether timestamps are kept as text, of which one instant has several spellings.
    pub fn spells_timestamps(&self) -> bool {
        let declared = |column_type| self.declared(&plain_column("", column_type), false);
        declared(Type::Timestamp) == declared(Type::String)
    }

    /// The answer of a query for one number.
    pub fn count(&mut self, sql: &str) -> Result<u64> {
        let mut count = 0;
        self.query(sql, &[], &mut |row| {
            count = row.first().copied().flatten().unwrap_or("0").parse().map_err(Error::run)?;
            Ok(())
        })?;
        Ok(count)
    }

    /// Makes one of our own tables, unless it exists.
    pub fn provide(&mut self, table: &str, columns: &str) -> Result<()> {
        if !self.has_table(table)? {
            // Of two transactions that create a table at once, the second would fail in spite of `IF NOT EXISTS`.
            self.take_turn(table)?;
            let create = format!(
                "CREATE TABLE IF NOT EXISTS {} ({columns}){}",
                self.table(table),
                self.own_table_options()
            );
            self.execute(&create, &[])?;
        }
        Ok(())
    }
}
