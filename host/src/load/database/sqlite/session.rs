//! What SQLite does in its own way.

use std::borrow::Cow;

use jsonmill_sdk::Value;
use jsonmill_sdk::connector::{Abilities, TableFacts};
use rusqlite::config::DbConfig;
use rusqlite::params_from_iter;
use rusqlite::types::ValueRef;

use super::cell::{Affinity, Cell, declared};
use super::{ABILITIES, SqliteSession, catalog, check_columns, retype};
use crate::load::database::{
    Column, Insertion, Reactions, RowGiver, Session, Stored, StoredColumn, TypeChange, quoted,
};
use crate::{Error, Result};

impl Session for SqliteSession {
    fn abilities(&self) -> &Abilities {
        &ABILITIES
    }

    fn folded(&self, name: &str) -> String {
        name.to_ascii_lowercase()
    }

    fn declared(&self, (field, _): &Column, is_key: bool) -> String {
        // A lone INTEGER key would be the rowid, for which SQLite makes up a number in place of null.
        if is_key { declared(field).replace("INTEGER", "INT") } else { declared(field).to_owned() }
    }

    /// The key then needs no index beside the table.
    fn own_table_options(&self) -> &str {
        " WITHOUT ROWID"
    }

    fn wants_foreign_keys(&self) -> bool {
        true
    }

    fn columns(&mut self, table: &str, names: &[&str]) -> Result<Option<Stored>> {
        check_columns(names.iter().copied()).map_err(Error::run)?;
        // SQLite would take `oid` or `rowid` for its own row number, so it isn't left to find the columns.
        let all = self.with(|connection| catalog::columns(connection, table))?;
        let find = |name: &&str| all.iter().find(|column| column.name.eq_ignore_ascii_case(name)).cloned();
        let all_names = all.iter().map(|column| column.name.clone()).collect();
        Ok((!all.is_empty()).then(|| Stored { found: names.iter().map(find).collect(), all_names }))
    }

    fn execute(&mut self, sql: &str, parameters: &[&str]) -> Result<u64> {
        self.with(|connection| {
            Ok(connection.prepare_cached(sql)?.execute(params_from_iter(parameters))? as u64)
        })
    }

    fn query(
        &mut self,
        sql: &str,
        parameters: &[&str],
        each: &mut dyn FnMut(&[Option<&str>]) -> Result<()>,
    ) -> Result<()> {
        let faults = self.faults.clone();
        let failed = |error| faults.classify(error);
        let mut statement = self.connection()?.prepare(sql).map_err(failed)?;
        let width = statement.column_count();
        let mut rows = statement.query(params_from_iter(parameters)).map_err(failed)?;
        while let Some(row) = rows.next().map_err(failed)? {
            let cells = Vec::from_iter((0..width).map(|column| text_of(row.get_ref_unwrap(column))));
            each(&Vec::from_iter(cells.iter().map(Option::as_deref)))?;
        }
        Ok(())
    }

    fn insert(&mut self, into: &Insertion, rows: RowGiver) -> Result<()> {
        let Insertion { table, columns, targets, key } = *into;
        let names = Vec::from_iter(targets.iter().map(|target| quoted(&target.name))).join(", ");
        let sql = format!("INSERT INTO {table} ({names}) VALUES ({})", vec!["?"; targets.len()].join(", "));
        let faults = self.faults.clone();
        let mut statement = self.connection()?.prepare(&sql).map_err(|error| faults.classify(error))?;
        let affinities = Vec::from_iter(targets.iter().map(|target| Affinity::of(&target.declared)));
        // By column: whether it has had a timestamp without a fraction, and one with.
        let mut spellings = vec![[false; 2]; targets.len()];
        let mut is_any_passed_over = false;
        rows(&mut |row| {
            for (at, (&value, &affinity)) in row.iter().zip(&affinities).enumerate() {
                let cell =
                    Cell::new(value, &columns[at], affinity).ok_or_else(|| misfit(value, &targets[at]))?;
                cell.bind(&mut statement, at + 1).map_err(|error| faults.classify(error))?;
                if let Value::Timestamp(micros) = value {
                    spellings[at][usize::from(micros % 1_000_000 != 0)] = true;
                }
            }
            let stored = statement.raw_execute().map_err(|error| {
                let shown = |&at: &usize| {
                    format!(", with {} {}", targets[at].name, row[at].text().unwrap_or("null".into()))
                };
                let error = faults.classify(error);
                Error { message: format!("{error}{}", String::from_iter(key.iter().map(shown))), ..error }
            })?;
            is_any_passed_over |= stored == 0;
            Ok(())
        })?;
        drop(statement);
        if is_any_passed_over {
            let note = "a rule of the table, such as ON CONFLICT IGNORE or a trigger, has taken rows that count as inserted";
            self.notes.push(note.to_owned());
        }
        for ((field, _), _) in columns.iter().zip(spellings).filter(|(_, seen)| *seen == [true; 2]) {
            self.notes.push(format!(
                "`{}` has timestamps with and without a fraction, which don't sort as text; order by julianday(), or set `fixed_timestamps = true`",
                field.name()
            ));
        }
        Ok(())
    }

    fn clear(&mut self, table: &str) -> Result<()> {
        self.execute(&format!("DELETE FROM {table}"), &[]).map(drop)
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
        self.with(|connection| catalog::facts(connection, table))
    }

    fn unlisted_children(&mut self, table: &str) -> Result<Vec<String>> {
        self.with(|connection| catalog::unlisted_children(connection, table))
    }

    fn retype(&mut self, table: &str, change: &TypeChange) -> Result<()> {
        let declared = self.declared(change.to, change.is_key);
        retype::retype(self, table, change, &declared)
    }

    /// `PRAGMA foreign_keys` would be ignored within a transaction.
    fn react_with(&mut self, reactions: Reactions) -> Result<()> {
        self.with(|connection| {
            connection
                .set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, reactions != Reactions::Nothing)?;
            let checks_keys = reactions == Reactions::TriggersAndForeignKeys;
            connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_FKEY, checks_keys).map(drop)
        })
    }

    /// SQLite has no statement that checks them early, but it can list the rows that break a foreign key. Some may have
    /// done so all along.
    fn watch_deferred(&mut self, tables: &[&str]) -> Result<()> {
        self.broken_references.clear();
        for &table in tables {
            if self.with(|connection| catalog::has_deferred_key(connection, table))? {
                let count = self.with(|connection| catalog::broken_references(connection, table))?;
                self.broken_references.push((table.to_owned(), count));
            }
        }
        Ok(())
    }

    fn check_deferred(&mut self) -> Result<()> {
        for (table, before) in self.broken_references.clone() {
            if self.with(|connection| catalog::broken_references(connection, &table))? > before {
                return Err(Error::refused(format!("FOREIGN KEY constraint failed in `{table}`")));
            }
        }
        Ok(())
    }

    fn take_notes(&mut self) -> Vec<String> {
        std::mem::take(&mut self.notes)
    }
}

pub(super) fn text_of(cell: ValueRef<'_>) -> Option<Cow<'_, str>> {
    match cell {
        ValueRef::Null => None,
        ValueRef::Integer(integer) => Value::Integer(integer).text(),
        ValueRef::Real(real) => Some(real.to_string().into()),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => Some(String::from_utf8_lossy(bytes)),
    }
}

fn misfit(value: Value, StoredColumn { name, declared }: &StoredColumn) -> Error {
    let text = value.text().unwrap_or_default();
    Error::refused(format!(
        "the table's column `{name}` is {declared}, and would turn `{text}` into a number with other digits"
    ))
}
