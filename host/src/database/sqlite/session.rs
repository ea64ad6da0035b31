//! What SQLite does in its own way.

use std::borrow::Cow;

use jsonmill_sdk::Value;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, params_from_iter};

use super::cell::{Affinity, Cell, declared};
use super::{SqliteSession, catalog, check_columns};
use crate::database::{Column, Insertion, Replacement, RowGiver, Session, Stored, StoredColumn, quoted};
use crate::{Error, Result};

impl Session for SqliteSession {
    fn declared(&self, (field, _): &Column, is_key: bool) -> String {
        // A lone INTEGER key would be the rowid, for which SQLite makes up a number in place of null.
        if is_key { declared(field).replace("INTEGER", "INT") } else { declared(field).to_owned() }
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
        let mut statement = self.connection()?.prepare(sql).map_err(Error::run)?;
        let width = statement.column_count();
        let mut rows = statement.query(params_from_iter(parameters)).map_err(Error::run)?;
        while let Some(row) = rows.next().map_err(Error::run)? {
            let cells = Vec::from_iter((0..width).map(|column| text_of(row.get_ref_unwrap(column))));
            each(&Vec::from_iter(cells.iter().map(Option::as_deref)))?;
        }
        Ok(())
    }

    fn insert(&mut self, into: &Insertion, rows: RowGiver) -> Result<()> {
        let Insertion { table, columns, targets, key } = *into;
        let names = Vec::from_iter(targets.iter().map(|target| quoted(&target.name))).join(", ");
        let sql = format!("INSERT INTO {table} ({names}) VALUES ({})", vec!["?"; targets.len()].join(", "));
        let mut statement = self.connection()?.prepare(&sql).map_err(Error::run)?;
        let affinities = Vec::from_iter(targets.iter().map(|target| Affinity::of(&target.declared)));
        // By column: whether it has had a timestamp without a fraction, and one with.
        let mut spellings = vec![[false; 2]; targets.len()];
        rows(&mut |row| {
            for (at, (&value, &affinity)) in row.iter().zip(&affinities).enumerate() {
                let cell =
                    Cell::new(value, &columns[at], affinity).ok_or_else(|| misfit(value, &targets[at]))?;
                cell.bind(&mut statement, at + 1).map_err(Error::run)?;
                if let Value::Timestamp(micros) = value {
                    spellings[at][usize::from(micros % 1_000_000 != 0)] = true;
                }
            }
            statement.raw_execute().map(drop).map_err(|error| {
                let shown = |&at: &usize| {
                    format!(", with {} {}", targets[at].name, row[at].text().unwrap_or("null".into()))
                };
                Error::run(format!("{error}{}", String::from_iter(key.iter().map(shown))))
            })
        })?;
        drop(statement);
        for ((field, _), _) in columns.iter().zip(spellings).filter(|(_, seen)| *seen == [true; 2]) {
            self.notes.push(format!(
                "`{}` has timestamps with and without a fraction, which don't sort as text; order by julianday(), or set `fixed_timestamps = true`",
                field.name()
            ));
        }
        Ok(())
    }

    fn drop_table(&mut self, replacement: &Replacement) -> Result<Vec<String>> {
        if self.is_new() {
            Ok(Vec::new())
        } else {
            self.with(|connection| drop_table(connection, replacement))
        }
    }

    fn take_notes(&mut self) -> Vec<String> {
        std::mem::take(&mut self.notes)
    }
}

fn text_of(cell: ValueRef<'_>) -> Option<Cow<'_, str>> {
    match cell {
        ValueRef::Null => None,
        ValueRef::Integer(integer) => Value::Integer(integer).text(),
        ValueRef::Real(real) => Some(real.to_string().into()),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => Some(String::from_utf8_lossy(bytes)),
    }
}

fn misfit(value: Value, StoredColumn { name, declared }: &StoredColumn) -> Error {
    let text = value.text().unwrap_or_default();
    Error::run(format!(
        "the table's column `{name}` is {declared}, and would turn `{text}` into a number with other digits"
    ))
}

fn drop_table(connection: &Connection, replacement: &Replacement) -> rusqlite::Result<Vec<String>> {
    let is_other = |name: &String| !replacement.siblings.iter().any(|own| own.eq_ignore_ascii_case(name));
    let (mut doomed, mut notes) = (vec![replacement.table.to_owned()], Vec::new());
    let attachments = catalog::attachments(connection, replacement.table)?;
    notes.extend(attachments.iter().map(|attached| format!("replacing the table dropped {attached}")));
    while let Some(table) = doomed.pop() {
        connection.execute_batch(&format!("DROP TABLE IF EXISTS {}", quoted(&table)))?;
        if replacement.owns_children {
            for child in catalog::tabulated_children(connection, &table)?.into_iter().filter(is_other) {
                notes.push(format!("dropped its old child table `{child}`, for which this data has no rows"));
                doomed.push(child);
            }
        }
    }
    for child in catalog::referrers(connection, replacement.table)?.into_iter().filter(is_other) {
        notes.push(format!("the table `{child}` refers to it, and keeps its old rows"));
    }
    Ok(notes)
}
