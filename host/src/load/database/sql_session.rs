//! One transaction in a SQL database, and the SQL that depends on which database it is.

use std::path::Path;
use std::sync::Arc;

use jsonmill_abi::{Origin, View};
use jsonmill_runtime::batch::{Batch, Builder};
use jsonmill_runtime::connector::calls::{Call, Insert};
use jsonmill_runtime::driver::{Answer, Peer};
use jsonmill_sdk::connector::{
    Abilities, FileAccess, FileMode, Reactions, Retyping, RowField, TableColumn, TableFacts,
};
use jsonmill_sdk::{Type, Value};
use serde::de::DeserializeOwned;

use super::column::{LoadColumn, StoredColumn, TypeChange};
use super::link::{DatabaseLink, owned};
use super::naming::Naming;
use crate::store::{Staged, Transaction};
use crate::{Error, Result};

/// How much of a table goes to a server's plugin at once. Each call may cost several round trips.
const SERVER_BATCH_BYTES: usize = 2 << 20;
/// A call costs next to nothing for a file, and so few rows are still in the processor's cache when they are read.
const FILE_BATCH_BYTES: usize = 128 << 10;

/// Takes one row, with a value for each column.
pub type RowTaker<'a> = &'a mut dyn FnMut(&[Value]) -> Result<()>;

/// Gives all rows to the taker, and stops at its first error.
pub type RowGiver<'a> = &'a mut dyn FnMut(RowTaker) -> Result<()>;

pub struct Insertion<'a> {
    /// As SQL.
    pub table: &'a str,
    pub columns: &'a [LoadColumn],
    /// Where each goes.
    pub targets: &'a [StoredColumn],
    /// The places of the columns that name a row in a message.
    pub key: &'a [usize],
    /// Under `fixed_timestamps`, the values of a timestamp column come as text.
    pub has_spelled_timestamps: bool,
}

/// One transaction, which takes in changes to tables' definitions too. Dropped without a commit, it is rolled back.
///
/// Names are plain, unless a method says that they are SQL. An error gives the cause alone, and the caller adds the
/// place. After one, the session is only dropped, unless it is of the kind `Refused`: then it may also be rolled back
/// to a savepoint.
pub struct SqlSession {
    pub(super) link: Arc<DatabaseLink>,
    /// The plugin's transaction. A file is opened only by the first call that needs it. This field comes before
    /// `staged`, so that the file is closed before it is removed.
    peer: Option<Peer>,
    file: Option<FileAccess>,
    /// The hidden file in which a new database is made.
    staged: Option<Staged>,
    schema: Option<String>,
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// How a transaction starts and ends.
impl SqlSession {
    fn unopened(link: &Arc<DatabaseLink>) -> SqlSession {
        let schema = link.dialect.schema.clone();
        SqlSession { link: link.clone(), peer: None, file: None, staged: None, schema }
    }

    pub(super) fn on_server(link: &Arc<DatabaseLink>) -> Result<SqlSession> {
        let begun = link.connector.retrying(|| link.peer.call(&Call::Begin, None, &[])?.into_peer());
        let peer = begun.map_err(|error| Error::run(format!("can't connect to {}: {error}", link.name)))?;
        Ok(SqlSession { peer: Some(peer), ..SqlSession::unopened(link) })
    }

    pub(super) fn reading_file(link: &Arc<DatabaseLink>, path: &Path) -> SqlSession {
        SqlSession { file: Some(FileAccess::new(path, FileMode::Read)), ..SqlSession::unopened(link) }
    }

    pub(super) fn writing_file(link: &Arc<DatabaseLink>, path: &Path) -> Result<SqlSession> {
        let mut session = SqlSession::unopened(link);
        if path.exists() {
            session.file = Some(FileAccess::new(path, FileMode::Change));
        } else {
            let (staged, _) = Staged::create(&link.name, path)?;
            session.file = Some(FileAccess::new(&staged.temporary, FileMode::Fill));
            session.staged = Some(staged);
        }
        Ok(session)
    }

    /// Closes a new file, since many others may wait with it. An existing one has to stay in its transaction.
    pub fn rest(&mut self) -> Result<()> {
        if self.staged.is_some() { self.commit_in_file() } else { Ok(()) }
    }

    /// Does all that can fail and doesn't show yet.
    pub fn prepare(&mut self) -> Result<()> {
        self.rest()?;
        if self.peer.is_none() {
            return Ok(());
        }
        self.ask_if_known(&Call::Prepare, ()).map_err(|error| Error::writing(&self.link.name, error))
    }

    /// After `prepare`, if the commit must outlast a loss of power. Only a new file needs to be told.
    pub fn sync(&mut self) -> Result<()> {
        self.staged.as_mut().map_or(Ok(()), Staged::sync)
    }

    pub fn commit(mut self) -> Result<()> {
        if self.file.is_none() {
            return self.commit_on_server();
        }
        self.commit_in_file()?;
        match self.staged.take() {
            Some(staged) => self.publish(staged),
            None => Ok(()),
        }
    }

    fn commit_on_server(&mut self) -> Result<()> {
        let link = self.link.clone();
        let peer = self.peer()?;
        let outcome = link.connector.retrying(|| peer.ask::<bool>(&Call::Commit));
        let is_committed = outcome.map_err(|error| Error::writing(&link.name, error))?;
        if !is_committed {
            link.note_interruption();
            return Err(Error::writing(&link.name, "the connection was lost before the commit"));
        }
        Ok(())
    }

    /// It isn't asked again after a fault that may pass, since the transaction would keep others out meanwhile.
    fn commit_in_file(&mut self) -> Result<()> {
        let Some(peer) = self.peer.take() else { return Ok(()) };
        match peer.ask::<bool>(&Call::Commit) {
            Ok(true) => Ok(()),
            Ok(false) => {
                self.link.note_interruption();
                Err(Error::writing(&self.link.name, "the transaction was rolled back"))
            }
            Err(error) => Err(Error::writing(&self.link.name, self.link.failed(error))),
        }
    }

    /// Gives a new file its name.
    fn publish(&self, staged: Staged) -> Result<()> {
        let destination = staged.destination.clone();
        // What a deleted database has left under this name would be played into the new one.
        for suffix in self.link.file.iter().flat_map(|file| &file.journal_suffixes) {
            let mut leftover = destination.clone().into_os_string();
            leftover.push(suffix);
            if Path::new(&leftover).exists() && !destination.exists() {
                std::fs::remove_file(&leftover).map_err(|error| Error::writing(leftover.display(), error))?;
            }
        }
        let published = staged.publish_as_new();
        if published.is_err() && destination.is_file() {
            // Another run has been first to create the file. Done again, this one's work joins that one's.
            self.link.note_interruption();
        }
        published
    }

    fn peer(&mut self) -> Result<&Peer> {
        if self.peer.is_none()
            && let Some(file) = self.file.clone()
        {
            let begun =
                self.link.peer.call(&Call::BeginInFile { file }, None, &[]).and_then(Answer::into_peer);
            self.peer = Some(begun.map_err(|error| self.link.failed(error))?);
        }
        self.peer.as_ref().ok_or_else(|| Error::run("internal error: the transaction has not begun"))
    }

    fn ask<T: DeserializeOwned>(&mut self, call: &Call) -> Result<T> {
        self.peer()?.ask(call).map_err(|error| self.link.failed(error))
    }

    /// For the calls that a plugin of release 1.1 doesn't know.
    fn ask_if_known<T: DeserializeOwned>(&mut self, call: &Call, otherwise: T) -> Result<T> {
        const SINCE_LEVEL: u32 = 3;
        let is_known = self.link.connector.plugin.description.level >= SINCE_LEVEL;
        if is_known { self.ask(call) } else { Ok(otherwise) }
    }

    /// For the calls that a plugin need answer only if it declares a ledger.
    fn ask_ledger<T: DeserializeOwned>(&mut self, call: &Call, otherwise: T) -> Result<T> {
        if self.link.abilities.keeps_ledger { self.ask(call) } else { Ok(otherwise) }
    }
}

/// How the database spells things.
impl SqlSession {
    pub fn abilities(&self) -> &Abilities {
        &self.link.abilities
    }

    pub fn naming(&self) -> Naming {
        self.link.naming
    }

    pub fn is_same_name(&self, left: &str, right: &str) -> bool {
        self.naming().is_same(left, right)
    }

    pub fn is_among(&self, name: &str, names: impl IntoIterator<Item = impl AsRef<str>>) -> bool {
        self.naming().is_among(name, names)
    }

    /// A column's name as SQL.
    pub fn identifier(&self, name: &str) -> String {
        quoted(&self.naming().fitted(name))
    }

    /// Columns' names as SQL, with commas.
    pub fn listed<T: AsRef<str>>(&self, names: impl IntoIterator<Item = T>) -> String {
        Vec::from_iter(names.into_iter().map(|name| self.identifier(name.as_ref()))).join(", ")
    }

    /// A table's name as SQL.
    pub fn table(&self, name: &str) -> String {
        match &self.schema {
            Some(schema) => format!("{}.{}", self.identifier(schema), self.identifier(name)),
            None => self.identifier(name),
        }
    }

    /// The SQL type for a new column, which is empty if it gets none.
    pub fn declared(&self, column: &LoadColumn, is_key: bool) -> String {
        if column.is_untyped() && self.abilities().has_untyped_columns {
            return String::new();
        }
        let type_name = column.stored_type().name();
        if is_key && let Some(declared) = self.abilities().key_types.get(type_name) {
            return declared.clone();
        }
        let declared = self.link.dialect.types.get(type_name).cloned().unwrap_or_default();
        match column.field.digits() {
            Some(digits) if !declared.is_empty() => {
                format!("{declared}({},{})", digits.precision, digits.scale)
            }
            _ => declared,
        }
    }

    /// Whether timestamps are kept as text, of which one instant has several spellings.
    pub fn spells_timestamps(&self) -> bool {
        let declared = |column_type| self.declared(&LoadColumn::plain("", column_type), false);
        declared(Type::Timestamp) == declared(Type::String)
    }
}

/// Statements and rows.
impl SqlSession {
    /// Has the calls that follow speak of the tables in this schema, which it makes if need be.
    pub fn enter(&mut self, schema: Option<&str>) -> Result<()> {
        self.schema = schema.map(str::to_owned);
        match schema {
            Some(name) => self.ask(&Call::CreateSchema { name: self.naming().fitted(name).into_owned() }),
            None => Ok(()),
        }
    }

    /// Runs one statement, with texts for `$1` and so on, which it must name in order. Gives how many rows it changed.
    pub fn execute(&mut self, sql: &str, parameters: &[&str]) -> Result<u64> {
        self.ask(&Call::Execute { sql: sql.to_owned(), parameters: owned(parameters) })
    }

    /// As `execute`, for a query. Each value comes as text that reads back as the same.
    pub fn query(
        &mut self,
        sql: &str,
        parameters: &[&str],
        each: &mut dyn FnMut(&[Option<&str>]) -> Result<()>,
    ) -> Result<()> {
        self.ask::<()>(&Call::Query { sql: sql.to_owned(), parameters: owned(parameters) })?;
        loop {
            let rows: Vec<Vec<Option<String>>> = self.ask(&Call::NextRows)?;
            if rows.is_empty() {
                return Ok(());
            }
            let mut cells = Vec::new();
            for row in &rows {
                cells.clear();
                cells.extend(row.iter().map(Option::as_deref));
                each(&cells)?;
            }
        }
    }

    /// The answer of a query for one number.
    pub fn count(&mut self, sql: &str) -> Result<u64> {
        let mut count = 0;
        self.query(sql, &[], &mut |row| {
            if let [Some(number)] = row {
                count = number.parse().map_err(Error::run)?;
            }
            Ok(())
        })?;
        Ok(count)
    }

    /// Adds rows in bulk. It fails rather than store another value than it was given.
    pub fn insert(&mut self, into: &Insertion, rows: RowGiver) -> Result<()> {
        let call = Call::Insert(into.description());
        let batch_bytes = if self.file.is_some() { FILE_BATCH_BYTES } else { SERVER_BATCH_BYTES };
        let mut builders = into.builders();
        let mut count = 0;
        let mut bytes = 0;
        rows(&mut |row| {
            for (builder, &value) in builders.iter_mut().zip(row) {
                bytes += size_of::<View>() + builder.push(value);
            }
            count += 1;
            if bytes >= batch_bytes {
                self.send(&call, &mut builders, count)?;
                // The next batch will have about as many.
                for builder in &mut builders {
                    builder.reserve(count);
                }
                count = 0;
                bytes = 0;
            }
            Ok(())
        })?;
        if count > 0 { self.send(&call, &mut builders, count) } else { Ok(()) }
    }

    /// Leaves the builders empty.
    fn send(&mut self, call: &Call, builders: &mut [Builder], rows: usize) -> Result<()> {
        let columns = builders.iter_mut().map(Builder::finish).collect();
        let batch = Batch { origins: vec![Origin::default(); rows].into(), columns };
        self.link.connector.control.check()?;
        self.peer()?.call(call, Some(&batch), &[]).map_err(|error| self.link.failed(error))?;
        Ok(())
    }

    /// What the user should know of the rows that were inserted since the last call.
    pub fn take_notes(&mut self) -> Vec<String> {
        self.ask_if_known(&Call::TakeNotes, Vec::new()).unwrap_or_default()
    }

    /// Has the planner look at a temporary table that has just been filled, and at the columns that find its rows.
    /// Both are SQL.
    pub fn measure(&mut self, table: &str, columns: &str) -> Result<()> {
        if !self.abilities().skips_analyze {
            self.execute(&format!("ANALYZE {table} ({columns})"), &[])?;
        }
        Ok(())
    }

    /// Empties a temporary table, and gives its space back. Its name is SQL.
    pub fn clear(&mut self, table: &str) -> Result<()> {
        let verb = if self.abilities().lacks_truncate { "DELETE FROM" } else { "TRUNCATE" };
        self.execute(&format!("{verb} {table}"), &[]).map(drop)
    }

    /// Says what the statements that follow may set off, in a database that leaves the choice.
    pub fn react_with(&mut self, reactions: Reactions) -> Result<()> {
        self.ask_if_known(&Call::ReactWith { reactions }, ())
    }

    /// Says that `check_deferred` will be asked about changes to come, which concern the constraints of these tables.
    pub fn watch_deferred(&mut self, tables: &[&str]) -> Result<()> {
        let tables = tables.iter().map(|table| self.table(table)).collect();
        self.ask(&Call::WatchDeferred { tables })
    }

    /// Checks now the constraints that would wait for the commit.
    pub fn check_deferred(&mut self) -> Result<()> {
        self.ask(&Call::CheckDeferred)
    }
}

/// Tables, and who may change them.
impl SqlSession {
    pub fn has_table(&mut self, table: &str) -> Result<bool> {
        Ok(self.stored_columns(table)?.is_some())
    }

    /// `None` if there is no such table.
    pub(super) fn stored_columns(&mut self, table: &str) -> Result<Option<Vec<StoredColumn>>> {
        let all: Option<Vec<TableColumn>> = self.ask(&Call::Columns { table: self.table(table) })?;
        let stored = |column: TableColumn| StoredColumn { name: column.name, declared: column.declared };
        Ok(all.map(|all| all.into_iter().map(stored).collect()))
    }

    /// Makes one of our own tables, unless it exists. Its columns are SQL.
    pub fn provide(&mut self, table: &str, columns: &str) -> Result<()> {
        if self.has_table(table)? {
            return Ok(());
        }
        // Of two transactions that create a table at once, the second would fail in spite of `IF NOT EXISTS`.
        self.take_turn(table)?;
        let options = &self.abilities().own_table_options;
        let create = format!("CREATE TABLE IF NOT EXISTS {} ({columns}) {options}", self.table(table));
        self.execute(create.trim_end(), &[]).map(drop)
    }

    /// Describes a table that exists.
    pub fn inspect(&mut self, table: &str) -> Result<TableFacts> {
        self.ask_ledger(&Call::Inspect { table: self.table(table) }, TableFacts::default())
    }

    /// The children that release 1.1 has made for a table in a plain `tabulate`, as far as the database can tell.
    pub fn unlisted_children(&mut self, table: &str) -> Result<Vec<String>> {
        self.ask_ledger(&Call::UnlistedChildren { table: self.table(table) }, Vec::new())
    }

    /// Converts a column whose values are known to convert exactly.
    pub fn retype(&mut self, table: &str, change: &TypeChange) -> Result<()> {
        if !self.abilities().keeps_ledger {
            return Err(Error::run("this database's plugin can't change a column's type"));
        }
        let declared = self.declared(change.to, change.is_key);
        let column = TableColumn { name: quoted(&change.stored.name), declared };
        let mut retyping = Retyping::new(column, change.from, change.to.stored_type());
        retyping.is_untyped = change.to.is_untyped();
        self.ask(&Call::Retype { table: self.table(table), retyping })
    }

    /// Whether this user may read and change the table, or create it if it is missing.
    pub fn may_fill(&mut self, table: &str) -> Result<bool> {
        self.ask_ledger(&Call::MayFill { table: self.table(table) }, true)
    }

    /// Waits until no other transaction has the turn of this name, and keeps it until this one ends.
    pub fn take_turn(&mut self, name: &str) -> Result<()> {
        self.ask_ledger(&Call::TakeTurn { name: self.table(name) }, ())
    }

    /// As `take_turn`, but it gives `false` rather than wait.
    pub fn try_turn(&mut self, name: &str) -> Result<bool> {
        self.ask_ledger(&Call::TryTurn { name: self.table(name) }, true)
    }

    /// The session then holds the lock until it is dropped, and is of no other use.
    pub(super) fn try_lock(&mut self, name: &str) -> Result<bool> {
        self.ask(&Call::Lock { name: self.table(name) })
    }
}

impl Insertion<'_> {
    fn description(&self) -> Insert {
        let mut insert = Insert { table: self.table.to_owned(), key: self.key.to_vec(), ..Insert::default() };
        for (column, target) in self.columns.iter().zip(self.targets) {
            insert
                .columns
                .push(TableColumn { name: quoted(&target.name), declared: target.declared.clone() });
            insert.fields.push(RowField::new(column.name(), column.stored_type(), column.is_untyped()));
        }
        insert
    }

    fn builders(&self) -> Vec<Builder> {
        let mut builders = Vec::new();
        for LoadColumn { field, .. } in self.columns {
            let is_spelled = self.has_spelled_timestamps && field.column_type() == Type::Timestamp;
            builders.push(Builder::new(if is_spelled { Type::String } else { field.column_type() }));
        }
        builders
    }
}
