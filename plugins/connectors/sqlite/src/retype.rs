//! Gives a column another type, for which SQLite has no statement.
//!
//! The usual way is to copy the table and drop the old one. That takes time by its size, and loses its indexes
//! and triggers. A declared type is no part of the stored rows, so SQLite's manual allows a second way, which is
//! taken here: edit the table's definition, and then write again the values that have to change.

use jsonmill_sdk::connector::{Retyping, RowField, StoredConversion, TableColumn};
use jsonmill_sdk::{Error, Result, Type};
use rusqlite::Connection;

use crate::answer::text_of;
use crate::catalog;
use crate::cell::{Affinity, Cell};
use crate::faults::failed;
use crate::schema_text::{self, unquoted};

/// `table` is SQL.
pub fn retype(connection: &Connection, table: &str, retyping: &Retyping) -> Result<()> {
    let table_name = unquoted(table);
    let column_name = unquoted(&retyping.column.name);
    let declared = &retyping.column.declared;
    let columns = catalog::columns(connection, &table_name).map_err(failed)?;

    let is_declared_so = columns.iter().any(|own| own.name == column_name && own.declared == *declared);
    if !is_declared_so {
        let old = catalog::definition(connection, &table_name).map_err(failed)?;
        let Some(new) = schema_text::with_column_type(&old, &column_name, declared) else {
            return Err(Error::fail("the table's definition is not as jsonmill has written it"));
        };
        redefine(connection, &table_name, &new).map_err(failed)?;
    }

    // A column without a type holds each value as it is, and a `bignumber` holds whole numbers as integers.
    if retyping.is_untyped || (retyping.from == Type::Integer && retyping.to == Type::BigNumber) {
        return Ok(());
    }
    rewrite(connection, table, row_number_name(&columns)?, retyping)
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

/// SQLite has three names for a row's number, and a column of such a name hides it.
fn row_number_name(columns: &[TableColumn]) -> Result<&'static str> {
    for name in ["rowid", "_rowid_", "oid"] {
        if !columns.iter().any(|column| column.name.eq_ignore_ascii_case(name)) {
            return Ok(name);
        }
    }
    Err(Error::fail("the table's columns hide all names of SQLite's row number"))
}

fn rewrite(connection: &Connection, table: &str, row_number: &str, retyping: &Retyping) -> Result<()> {
    let column = &retyping.column.name;
    // An index of the column would give a changed row a second time.
    let select = format!("SELECT {row_number}, {column} FROM {table} NOT INDEXED WHERE {column} NOT NULL");
    let mut select = connection.prepare(&select).map_err(failed)?;
    let update = format!("UPDATE {table} SET {column} = ?1 WHERE {row_number} = ?2");
    let mut update = connection.prepare(&update).map_err(failed)?;

    let field = RowField::new(column, retyping.to, retyping.is_untyped);
    let affinity = Affinity::of(&retyping.column.declared);
    let mut conversion = StoredConversion::new(retyping.from, retyping.to);
    let mut rows = select.query([]).map_err(failed)?;
    while let Some(row) = rows.next().map_err(failed)? {
        let number: i64 = row.get(0).map_err(failed)?;
        let text = text_of(row.get_ref_unwrap(1)).unwrap_or_default();
        let Some(cell) = Cell::new(conversion.apply(&text)?, &field, affinity) else {
            return Err(StoredConversion::misfit(&text));
        };
        cell.bind(&mut update, 1).map_err(failed)?;
        update.raw_bind_parameter(2, number).map_err(failed)?;
        update.raw_execute().map_err(failed)?;
    }
    Ok(())
}
