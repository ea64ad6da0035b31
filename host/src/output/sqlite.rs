//! Tables in a SQLite file. A new file is staged; an existing one is changed in one transaction.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jsonmill_json::{Decimal, Kind};
use jsonmill_sdk::host::Schema;
use jsonmill_sdk::{Field, Type, Value};
use rusqlite::{Connection, OpenFlags, Statement, types::Null};

use super::Wanted;
use super::sink::Staged;
use super::table::{Blocks, Table, exact_float, plain_integer};
use crate::arrow::Storage;
use crate::plan::Plan;
use crate::{Error, Result};

/// SQLite's own limit, as it is built nearly everywhere.
const MOST_COLUMNS: usize = 2000;

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn listed<T: AsRef<str>>(names: impl IntoIterator<Item = T>) -> String {
    names.into_iter().map(|name| quoted(name.as_ref())).collect::<Vec<_>>().join(", ")
}

fn check_columns<'a>(names: impl Iterator<Item = &'a str>) -> Result<(), String> {
    let mut seen = HashMap::new();
    for name in names {
        if let Some(other) = seen.insert(name.to_ascii_lowercase(), name) {
            return Err(format!("SQLite can't tell the columns `{other}` and `{name}` apart"));
        } else if name.contains('\0') {
            return Err(format!("a SQLite column can't be named {name:?}"));
        } else if seen.len() > MOST_COLUMNS {
            return Err(format!("a SQLite table holds at most {MOST_COLUMNS} columns"));
        }
    }
    Ok(())
}

pub struct Target {
    pub table: String,
    appends: bool,
    key: Vec<String>,
    /// Its keys, as SQL.
    constraints: Vec<String>,
}

impl Target {
    pub fn plan(
        wanted: &Wanted,
        plan: &Plan,
        schema: &Schema,
        table_of: &dyn Fn(usize) -> String,
        appends: bool,
    ) -> Result<Target, String> {
        let table = table_of(wanted.port);
        if table.contains('\0') || table.to_lowercase().starts_with("sqlite_") {
            return Err(format!("a SQLite table can't be named {table:?}"));
        }
        check_columns(schema.fields.iter().map(Field::name))?;
        let layout = |port: usize| {
            plan.steps().find_map(|step| step.plan.layout.ports.get(port.checked_sub(step.ports.start)?))
        };
        let is_written = |key: &&Vec<String>| {
            !key.is_empty() && key.iter().all(|name| schema.fields.iter().any(|field| field.name() == name))
        };
        let own = layout(wanted.port);
        let key = own.map(|own| &own.key).filter(is_written);
        let primary = key.map(|key| format!("PRIMARY KEY ({})", listed(key)));
        let parent = wanted
            .siblings
            .iter()
            .find(|&&port| own.is_some_and(|own| own.parent.as_ref() == Some(&plan.ports[port].name)));
        let foreign = parent.and_then(|&port| {
            let key = listed(layout(port).map(|parent| &parent.key).filter(is_written)?);
            Some(format!("FOREIGN KEY ({key}) REFERENCES {} ({key})", quoted(&table_of(port))))
        });
        Ok(Target {
            table,
            appends,
            key: key.cloned().unwrap_or_default(),
            constraints: primary.into_iter().chain(foreign).collect(),
        })
    }

    pub fn write(&self, database: &mut Database, file: &str, table: &Table, blocks: &Blocks) -> Result<()> {
        let failed =
            |cause: &dyn std::fmt::Display| Error::writing(format!("{file} ({})", self.table), cause);
        check_columns(table.names()).map_err(|problem| failed(&problem))?;
        let (connection, name) = (database.connection()?, quoted(&self.table));
        let columns = table.columns.iter().map(|(field, _)| {
            // A lone INTEGER key would be the rowid, for which SQLite makes up a number in place of null.
            let is_key = self.key.iter().any(|name| name == field.name());
            let declared = if is_key {
                declared(field).replace("INTEGER", "INT") + " NOT NULL"
            } else {
                declared(field).to_owned()
            };
            format!("{} {}", quoted(field.name()), declared.trim()).trim_end().to_owned()
        });
        let columns: Vec<_> = columns.chain(self.constraints.iter().cloned()).collect();
        let drop = if self.appends { String::new() } else { format!("DROP TABLE IF EXISTS {name};") };
        connection
            .execute_batch(&format!("{drop} CREATE TABLE IF NOT EXISTS {name} ({})", columns.join(", ")))
            .map_err(|error| failed(&error))?;
        let values =
            format!("({}) VALUES ({})", listed(table.names()), vec!["?"; table.columns.len()].join(", "));
        let numeric = numeric_columns(connection, &self.table, table).map_err(|error| failed(&error))?;
        let mut insert =
            connection.prepare(&format!("INSERT INTO {name} {values}")).map_err(|error| failed(&error))?;
        table.rows(blocks, |row| {
            if let Some(&at) = numeric.iter().find(|&&at| is_text_like_number(row[at])) {
                let (column, text) = (table.columns[at].0.name(), row[at].text().unwrap_or_default());
                return Err(failed(&format!("the table's column `{column}` would turn the text `{text}` into a number; give it a `type`")));
            }
            let mut cells = row.iter().zip(&table.columns).zip(1..);
            let bound = cells.try_for_each(|((value, column), at)| bind(&mut insert, at, *value, column));
            bound.and_then(|()| insert.raw_execute()).map(|_| ()).map_err(|error| {
                let key = table.names().zip(row).filter(|(name, _)| self.key.iter().any(|own| own == name));
                let key: String = key.map(|(name, value)| format!(", with {name} {}", value.text().unwrap_or("null".into()))).collect();
                failed(&format!("{error}{key}"))
            })
        })
    }
}

/// The columns that a table from before has declared so that SQLite converts their text.
fn numeric_columns(connection: &Connection, name: &str, table: &Table) -> rusqlite::Result<Vec<usize>> {
    let mut query = connection.prepare(
        "SELECT name FROM pragma_table_info(?) WHERE type LIKE '%INT%'
            OR NOT (type IN ('', 'ANY') OR type LIKE '%CHAR%' OR type LIKE '%CLOB%' OR type LIKE '%TEXT%' OR type LIKE '%BLOB%')",
    )?;
    let names = query.query_map([name], |row| row.get(0))?.collect::<rusqlite::Result<Vec<String>>>()?;
    Ok(names.iter().filter_map(|name| table.names().position(|own| own.eq_ignore_ascii_case(name))).collect())
}

/// Whether converting it would change how it reads, as for `007`.
fn is_text_like_number(value: Value) -> bool {
    let is_text = matches!(value, Value::String(_))
        || matches!(value, Value::Json(json) if json.kind() == Kind::String);
    is_text
        && value.text().is_some_and(|text| {
            Decimal::parse(text.trim()).is_some()
                && plain_integer(&text).is_none_or(|integer| integer.to_string() != text)
        })
}

/// A column whose cells vary gets no type, since SQLite would then turn the text `007` into 7.
fn declared(field: &Field) -> &'static str {
    match field.declared_type() {
        Some(Type::Integer) => "INTEGER",
        Some(Type::Number) => "REAL",
        Some(Type::Boolean) => "BOOLEAN",
        Some(Type::BigNumber) | None => "",
        Some(_) => "TEXT",
    }
}

fn bind(
    insert: &mut Statement,
    at: usize,
    value: Value,
    (field, storage): &(Field, Storage),
) -> rusqlite::Result<()> {
    let digits = match value {
        Value::Null => return insert.raw_bind_parameter(at, Null),
        Value::Integer(integer) => return insert.raw_bind_parameter(at, integer),
        Value::Number(number) => return insert.raw_bind_parameter(at, number),
        Value::Boolean(value) => return insert.raw_bind_parameter(at, value),
        Value::Json(json) if field.declared_type().is_some() => {
            return insert.raw_bind_parameter(at, json.as_str());
        }
        Value::Json(json) if *storage == Storage::As(Type::Boolean) => {
            return insert.raw_bind_parameter(at, json.as_str() == "true");
        }
        Value::Json(json) if json.kind() == Kind::Number => json.as_str(),
        Value::BigNumber(digits) => digits,
        _ => return insert.raw_bind_parameter(at, &*value.text().unwrap_or(Cow::Borrowed(""))),
    };
    match (plain_integer(digits), || exact_float(digits)) {
        (Some(integer), _) => insert.raw_bind_parameter(at, integer),
        (None, float) => match float() {
            Some(float) => insert.raw_bind_parameter(at, float),
            None => insert.raw_bind_parameter(at, digits),
        },
    }
}

/// Dropped without a commit, it is rolled back.
pub struct Database {
    pub name: String,
    path: PathBuf,
    connection: Option<Connection>,
    staged: Option<Staged>,
}

impl Database {
    pub fn new(name: &str, path: &Path) -> Result<Database> {
        let staged =
            (!path.exists()).then(|| Staged::create(name, path)).transpose()?.map(|(staged, _)| staged);
        let path = staged.as_ref().map_or(path, |staged| &staged.temporary).to_owned();
        Ok(Database { name: name.to_owned(), path, connection: None, staged })
    }

    fn connection(&mut self) -> Result<&Connection> {
        let open = || {
            let connection = Connection::open_with_flags(
                &self.path,
                OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX,
            )?;
            connection.busy_timeout(Duration::from_secs(5))?;
            // With foreign keys on, dropping a table could delete rows of other tables.
            connection.execute_batch("PRAGMA foreign_keys = OFF; PRAGMA cache_size = -16384")?;
            connection.execute_batch(if self.staged.is_some() {
                "PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF"
            } else {
                ""
            })?;
            connection.execute_batch("BEGIN IMMEDIATE").map(|()| connection)
        };
        let connection = self
            .connection
            .take()
            .map_or_else(open, Ok)
            .map_err(|error| Error::writing(&self.name, error))?;
        Ok(self.connection.insert(connection))
    }

    fn end_transaction(&mut self) -> Result<()> {
        self.connection
            .take()
            .map_or(Ok(()), |connection| connection.execute_batch("COMMIT"))
            .map_err(|error| Error::writing(&self.name, error))
    }

    /// Closes a staged file. An existing one has to stay in its transaction.
    pub fn rest(&mut self) -> Result<()> {
        if self.staged.is_some() { self.end_transaction() } else { Ok(()) }
    }

    /// Does all that may fail for lack of space, before any database is committed.
    pub fn prepare(&mut self) -> Result<()> {
        self.rest()?;
        self.connection
            .as_ref()
            .map_or(Ok(()), Connection::cache_flush)
            .map_err(|error| Error::writing(&self.name, error))
    }

    pub fn commit(mut self) -> Result<Option<Staged>> {
        self.end_transaction().map(|()| self.staged)
    }
}
