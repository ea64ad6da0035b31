//! Gives a column another type, for which SQLite has no statement.
//!
//! The usual way is to copy the table and drop the old one. That takes time by its size, and loses its indexes
//! and triggers. A declared type is no part of the stored rows, so SQLite's manual allows a second way, which is
//! taken here: edit the table's definition, and then write again the values that have to change.

use jsonmill_sdk::{Conversion, Type};
use rusqlite::Connection;

use super::cell::{Affinity, Cell};
use super::session::text_of;
use super::{SqliteSession, catalog, schema_text};
use crate::load::database::{TypeChange, quoted};
use crate::load::stored_value;
use crate::{Error, Result};

pub fn retype(session: &mut SqliteSession, table: &str, change: &TypeChange, declared: &str) -> Result<()> {
    if declared != change.stored.declared {
        let old = session.with(|connection| catalog::definition(connection, table))?;
        let new = schema_text::with_column_type(&old, &change.stored.name, declared)
            .ok_or_else(|| Error::run("the table's definition is not as jsonmill has written it"))?;
        session.with(|connection| redefine(connection, table, &new))?;
    }
    match (change.from, change.to.0.declared_type()) {
        // A column without a type holds each value as it is, and a `bignumber` holds whole numbers as integers.
        (_, None) | (Type::Integer, Some(Type::BigNumber)) => Ok(()),
        (_, Some(to)) => rewrite(session, table, change, to, Affinity::of(declared)),
    }
}

fn redefine(connection: &Connection, table: &str, definition: &str) -> rusqlite::Result<()> {
    let version: i32 = connection.query_row("PRAGMA schema_version", [], |row| row.get(0))?;
    connection.execute_batch("PRAGMA writable_schema = ON")?;
    connection.execute(
        "UPDATE sqlite_schema SET sql = ?1 WHERE type = 'table' AND name = ?2 COLLATE NOCASE",
        [definition, table],
    )?;
    // The new version has other connections read the definition again, and `RESET` has this one do so.
    let next = version.wrapping_add(1);
    connection.execute_batch(&format!("PRAGMA schema_version = {next}; PRAGMA writable_schema = RESET"))
}

fn rewrite(
    session: &mut SqliteSession,
    table: &str,
    change: &TypeChange,
    to: Type,
    affinity: Affinity,
) -> Result<()> {
    let faults = session.faults.clone();
    let failed = |error| faults.classify(error);
    let connection = session.connection()?;
    let columns = catalog::columns(connection, table).map_err(failed)?;
    let is_free = |name: &&str| !columns.iter().any(|column| column.name.eq_ignore_ascii_case(name));
    let row_id = ["rowid", "_rowid_", "oid"].into_iter().find(is_free);
    let row_id =
        row_id.ok_or_else(|| Error::run("the table's columns hide all names of SQLite's row number"))?;

    let table = quoted(table);
    let column = quoted(&change.stored.name);
    // An index of the column would give a changed row a second time.
    let select = format!("SELECT {row_id}, {column} FROM {table} NOT INDEXED WHERE {column} NOT NULL");
    let mut select = connection.prepare(&select).map_err(failed)?;
    let update = format!("UPDATE {table} SET {column} = ?1 WHERE {row_id} = ?2");
    let mut update = connection.prepare(&update).map_err(failed)?;

    let conversion = Conversion::from(to);
    let mut scratch = stored_value::Scratch::default();
    let mut rows = select.query([]).map_err(failed)?;
    while let Some(row) = rows.next().map_err(failed)? {
        let text = text_of(row.get_ref_unwrap(1)).unwrap_or_default();
        let value = stored_value::convert(&text, change.from, &conversion, &mut scratch)?;
        let cell = Cell::new(value, change.to, affinity).ok_or_else(|| stored_value::misfit(&text))?;
        cell.bind(&mut update, 1).map_err(failed)?;
        update.raw_bind_parameter(2, row.get::<_, i64>(0).map_err(failed)?).map_err(failed)?;
        update.raw_execute().map_err(failed)?;
    }
    Ok(())
}
