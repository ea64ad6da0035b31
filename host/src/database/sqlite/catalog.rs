//! What an existing database says of its tables.

use rusqlite::{Connection, Params, Result};

use crate::database::{StoredColumn, quoted};

fn texts(connection: &Connection, query: &str, parameters: impl Params) -> Result<Vec<String>> {
    connection.prepare(query)?.query_map(parameters, |row| row.get(0))?.collect()
}

pub fn columns(connection: &Connection, table: &str) -> Result<Vec<StoredColumn>> {
    let mut query = connection.prepare(
        "SELECT name, type, (SELECT strict FROM pragma_table_list(?1)) FROM pragma_table_xinfo(?1)",
    )?;
    let columns = query.query_map([table], |row| {
        let (declared, is_strict): (String, Option<bool>) = (row.get(1)?, row.get(2)?);
        // In a strict table, this says what no type says in any other.
        let is_untyped = is_strict == Some(true) && declared.eq_ignore_ascii_case("ANY");
        Ok(StoredColumn { name: row.get(0)?, declared: if is_untyped { String::new() } else { declared } })
    })?;
    columns.collect()
}

/// The indexes and triggers that go when the table is dropped.
pub fn attachments(connection: &Connection, table: &str) -> Result<Vec<String>> {
    let query = "SELECT 'the ' || type || ' `' || name || '`' FROM sqlite_master
        WHERE type IN ('index', 'trigger') AND sql NOT NULL AND tbl_name = ? COLLATE NOCASE";
    texts(connection, query, [table])
}

/// The other tables with a foreign key to this one.
pub fn referrers(connection: &Connection, table: &str) -> Result<Vec<String>> {
    let query = r#"SELECT DISTINCT own.name FROM sqlite_master own, pragma_foreign_key_list(own.name) link
        WHERE own.type = 'table' AND link."table" = ?1 COLLATE NOCASE AND own.name <> ?1 COLLATE NOCASE"#;
    texts(connection, query, [table])
}

/// A comment for the definition of a table that `tabulate` makes under `root` without a foreign key.
pub fn mark_under(root: &str) -> String {
    format!("/* tabulated under {} */ ", quoted(root))
}

/// The tables that `tabulate` has made as children of this one, known by how their definitions are spelled.
pub fn tabulated_children(connection: &Connection, table: &str) -> Result<Vec<String>> {
    let query = r#"SELECT name FROM sqlite_master WHERE type = 'table' AND instr(sql, 'CREATE TABLE "') = 1 AND (
        instr(lower(sql), lower(?1)) > 0 OR instr(lower(sql), lower(') REFERENCES ' || ?2 || ' (')) > 0 AND (
            instr(sql, '"' || name || '_index"), FOREIGN KEY ("') > 0 OR instr(sql, '"' || name || '_key"), FOREIGN KEY ("') > 0))"#;
    texts(connection, query, [mark_under(table), quoted(table)])
}
