//! What an existing database says of its tables. Their names are plain here, unless a function says otherwise.

use jsonmill_sdk::connector::{TableColumn, TableFacts};
use rusqlite::{Connection, Params, Result};

use crate::schema_text::{self, quoted};

fn texts(connection: &Connection, query: &str, parameters: impl Params) -> Result<Vec<String>> {
    connection.prepare(query)?.query_map(parameters, |row| row.get(0))?.collect()
}

pub fn columns(connection: &Connection, table: &str) -> Result<Vec<TableColumn>> {
    let mut query = connection.prepare(
        "SELECT name, type, (SELECT strict FROM pragma_table_list(?1)) FROM pragma_table_xinfo(?1)",
    )?;
    let columns = query.query_map([table], |row| {
        let declared: String = row.get(1)?;
        let is_strict: Option<bool> = row.get(2)?;
        // In a strict table, this says what no type says in any other.
        let is_untyped = is_strict == Some(true) && declared.eq_ignore_ascii_case("ANY");
        Ok(TableColumn { name: row.get(0)?, declared: if is_untyped { String::new() } else { declared } })
    })?;
    columns.collect()
}

/// The words of a table's definition that jsonmill never writes, and how a message names each.
const FOREIGN_WORDS: [(&str, &str); 9] = [
    ("VIEW", "its definition as a view"),
    ("VIRTUAL", "its definition as a virtual table"),
    ("CHECK", "a CHECK constraint"),
    ("UNIQUE", "a UNIQUE constraint"),
    ("DEFAULT", "a default value"),
    ("COLLATE", "a collation"),
    ("AS", "a computed column"),
    ("STRICT", "the option STRICT"),
    ("WITHOUT", "the option WITHOUT ROWID"),
];

/// The statement that has made the table.
pub fn definition(connection: &Connection, table: &str) -> Result<String> {
    let query = "SELECT sql FROM sqlite_schema WHERE type IN ('table', 'view') AND name = ? COLLATE NOCASE";
    Ok(texts(connection, query, [table])?.concat())
}

pub fn facts(connection: &Connection, table: &str) -> Result<TableFacts> {
    const KEY: &str = "SELECT name FROM pragma_table_info(?) WHERE pk > 0 ORDER BY pk";
    const ATTACHED: &str = "SELECT 'the ' || type || ' `' || name || '`' FROM sqlite_schema
        WHERE type IN ('index', 'trigger') AND sql NOT NULL AND tbl_name = ?1 COLLATE NOCASE AND name NOT GLOB '_jsonmill_*'
        UNION ALL SELECT 'NOT NULL on `' || name || '`' FROM pragma_table_info(?1) WHERE [notnull] AND pk = 0";
    const REFERRED: &str = "SELECT DISTINCT [table] FROM pragma_foreign_key_list(?)";
    // The test of the text spares a look at the keys of every table.
    const REFERRERS: &str =
        "SELECT DISTINCT own.name FROM sqlite_schema own, pragma_foreign_key_list(own.name) link
        WHERE own.type = 'table' AND own.sql LIKE '%REFERENCES%'
        AND link.[table] = ?1 COLLATE NOCASE AND own.name <> ?1 COLLATE NOCASE";

    let definition = definition(connection, table)?;
    let mut facts = TableFacts::default();
    facts.key = texts(connection, KEY, [table])?;
    facts.additions = texts(connection, ATTACHED, [table])?;
    for (word, addition) in FOREIGN_WORDS {
        if schema_text::has_word(&definition, word) {
            facts.additions.push(addition.to_owned());
        }
    }
    facts.referred = texts(connection, REFERRED, [table])?;
    facts.referrers = texts(connection, REFERRERS, [table])?;
    facts.collations.extend(schema_text::collations(&definition));
    facts.collations.extend(unique_collations(connection, table)?);
    Ok(facts)
}

pub fn has_deferred_key(connection: &Connection, table: &str) -> Result<bool> {
    Ok(schema_text::has_word(&definition(connection, table)?, "DEFERRED"))
}

pub fn broken_references(connection: &Connection, table: &str) -> Result<i64> {
    connection.query_row("SELECT count(*) FROM pragma_foreign_key_check(?)", [table], |row| row.get(0))
}

/// An index may compare a column otherwise than the column's definition says.
fn unique_collations(connection: &Connection, table: &str) -> Result<Vec<(String, String)>> {
    let mut query = connection.prepare(
        "SELECT part.name, part.coll FROM pragma_index_list(?) list, pragma_index_xinfo(list.name) part
        WHERE list.[unique] AND part.key AND part.name NOT NULL AND upper(part.coll) <> 'BINARY'",
    )?;
    let collations = query.query_map([table], |row| {
        let collation: String = row.get(1)?;
        Ok((row.get(0)?, quoted(&collation)))
    })?;
    collations.collect()
}

/// Release 1.1 listed no plain loads. It gave a child either a foreign key after a key that ends in the child's own
/// position, or a comment that names the records' table. Both spell `table` in quotes, as it is given here.
pub fn unlisted_children(connection: &Connection, table: &str) -> Result<Vec<String>> {
    let query = r#"SELECT name FROM sqlite_schema WHERE type = 'table' AND instr(sql, 'CREATE TABLE "') = 1 AND (
        instr(lower(sql), lower('/* tabulated under ' || ?1 || ' */')) > 0
        OR instr(lower(sql), lower(') REFERENCES ' || ?1 || ' (')) > 0 AND (
            instr(sql, '"' || name || '_index"), FOREIGN KEY ("') > 0 OR instr(sql, '"' || name || '_key"), FOREIGN KEY ("') > 0))"#;
    texts(connection, query, [table])
}
