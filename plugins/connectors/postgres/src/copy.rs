//! Adds rows by `COPY`, each value as it came or not at all.

use std::io::Write;

use jsonmill_sdk::connector::{TableColumn, TableRows};
use jsonmill_sdk::{Code, Error, Result};
use postgres::Client;
use postgres::types::Type;

use crate::cell::{Holds, server_check};
use crate::errors::{failed, failed_whole};

/// Small enough for the server to work on one piece while the next is made.
const PIECE_BYTES: usize = 64 << 10;

/// `COPY` refuses a view, and a table whose row security applies to this user.
const NEEDS_INSERT: &str =
    "SELECT FROM pg_class WHERE oid = to_regclass($1) AND (relkind = 'v' OR row_security_active(oid))";
const STAGE: &str = "pg_temp._jsonmill_copy";

fn inexact(column: &TableColumn, text: &str) -> Error {
    let TableColumn { name, declared } = column;
    let value = Error::excerpt(text);
    Error::reject(
        Code::BAD_VALUE,
        format!("the column {name} is {declared}, which can't hold {value} exactly"),
    )
}

pub fn insert(client: &mut Client, table: &str, columns: &[TableColumn], rows: &TableRows) -> Result<()> {
    for (place, column) in columns.iter().enumerate() {
        if Holds::of(&column.declared).needs_server() {
            let texts = rows.iter().filter_map(|mut row| row.nth(place)?.text());
            if let Some(text) = server_check::first_changed(client, &column.declared, texts)? {
                return Err(inexact(column, &text));
            }
        }
    }

    let names = Vec::from_iter(columns.iter().map(|column| column.name.as_str())).join(", ");
    if client.query_typed_opt(NEEDS_INSERT, &[(&table, Type::TEXT)]).map_err(failed_whole)?.is_none() {
        return copy(client, &format!("{table} ({names})"), columns, rows);
    }
    // The rows go by way of a temporary table, from which an INSERT takes them.
    let definitions =
        Vec::from_iter(columns.iter().map(|column| format!("{} {}", column.name, column.declared)));
    client
        .batch_execute(&format!("CREATE TABLE {STAGE} ({})", definitions.join(", ")))
        .map_err(failed_whole)?;
    copy(client, STAGE, columns, rows)?;
    let insert =
        format!("INSERT INTO {table} ({names}) OVERRIDING SYSTEM VALUE TABLE {STAGE}; DROP TABLE {STAGE}");
    client.batch_execute(&insert).map_err(failed)
}

fn copy(client: &mut Client, target: &str, columns: &[TableColumn], rows: &TableRows) -> Result<()> {
    let holds = Vec::from_iter(columns.iter().map(|column| Holds::of(&column.declared)));
    // Dropped unfinished, it has the server take back its rows.
    let mut copy = client.copy_in(&format!("COPY {target} FROM STDIN")).map_err(failed_whole)?;
    let mut piece = Vec::new();
    let mut text = String::new();
    for row in rows.iter() {
        for ((value, holds), column) in row.zip(&holds).zip(columns) {
            if !holds.write(value, &mut piece, &mut text) {
                return Err(inexact(column, &value.text().unwrap_or_default()));
            }
            piece.push(b'\t');
        }
        // The last cell ends the line.
        piece.pop();
        piece.push(b'\n');

        if piece.len() >= PIECE_BYTES {
            copy.write_all(&piece).map_err(Error::transient)?;
            piece.clear();
        }
    }
    copy.write_all(&piece).map_err(Error::transient)?;
    copy.finish().map(drop).map_err(failed)
}
