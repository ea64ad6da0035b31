//! A ledger in a SQL database: a row of `_jsonmill_ledger` for each entry, and one of `_jsonmill_tables` for each text.

use std::collections::BTreeMap;

use super::listed::{Filling, ListedTable};
use super::{DEFINITIONS, Ledger};
use crate::load::database::SqlSession;
use crate::{Error, Result};

pub const LEDGER: &str = "_jsonmill_ledger";
const LEDGER_VERSION: &str = "1";
const LEDGER_COLUMNS: &str = "name TEXT PRIMARY KEY, version TEXT NOT NULL, data_set TEXT NOT NULL, parent TEXT, \
    filling TEXT NOT NULL, details TEXT NOT NULL";

const DEFINITIONS_VERSION: &str = "1";
const DEFINITIONS_COLUMNS: &str = "name TEXT PRIMARY KEY, version TEXT NOT NULL, definitions TEXT NOT NULL";

/// Without `is_kept`, it leaves the ledger's own table alone.
pub fn read(is_kept: bool, session: &mut SqlSession) -> Result<Ledger> {
    let tables = if is_kept { Some(read_tables(session)?) } else { None };
    Ledger::new(session.naming(), tables, read_definitions(session)?)
}

pub fn save(ledger: &Ledger, session: &mut SqlSession) -> Result<()> {
    let changes = ledger.changes();
    let entries = session.table(LEDGER);
    for name in changes.removed_tables {
        session.execute(&format!("DELETE FROM {entries} WHERE name = $1"), &[name])?;
    }
    if !changes.added_tables.is_empty() {
        session.provide(LEDGER, LEDGER_COLUMNS)?;
    }
    let insert = format!("INSERT INTO {entries} VALUES ($1, $2, $3, NULLIF($4, ''), $5, $6)");
    for table in changes.added_tables {
        let details = serde_json::to_string(table).map_err(Error::run)?;
        let parent = table.parent().unwrap_or_default();
        let filling = table.filling.name();
        session
            .execute(&insert, &[&table.name, LEDGER_VERSION, &table.data_set, parent, filling, &details])?;
    }

    let definitions = session.table(DEFINITIONS);
    for name in changes.removed_definitions {
        session.execute(&format!("DELETE FROM {definitions} WHERE name = $1"), &[name])?;
    }
    let insert = format!("INSERT INTO {definitions} VALUES ($1, $2, $3)");
    for (name, text) in changes.added_definitions {
        session.provide(DEFINITIONS, DEFINITIONS_COLUMNS)?;
        session.execute(&insert, &[name, DEFINITIONS_VERSION, text])?;
    }
    Ok(())
}

fn read_tables(session: &mut SqlSession) -> Result<Vec<ListedTable>> {
    let mut tables = Vec::new();
    if !session.has_table(LEDGER)? {
        return Ok(tables);
    }
    let query = format!("SELECT version, name, data_set, filling, details FROM {}", session.table(LEDGER));
    session.query(&query, &[], &mut |row| {
        check_version(LEDGER, row[0], LEDGER_VERSION)?;
        let [_, Some(name), Some(data_set), Some(filling), Some(details)] = *row else {
            return Err(damaged(LEDGER));
        };
        let details: ListedTable = serde_json::from_str(details).map_err(|_| damaged(LEDGER))?;
        let filling = Filling::named(filling).ok_or_else(|| damaged(LEDGER))?;
        tables.push(ListedTable { name: name.to_owned(), data_set: data_set.to_owned(), filling, ..details });
        Ok(())
    })?;
    Ok(tables)
}

fn read_definitions(session: &mut SqlSession) -> Result<BTreeMap<String, String>> {
    let mut all = BTreeMap::new();
    if !session.has_table(DEFINITIONS)? || !session.may_fill(DEFINITIONS)? {
        return Ok(all);
    }
    let query = format!("SELECT version, name, definitions FROM {}", session.table(DEFINITIONS));
    session.query(&query, &[], &mut |row| {
        check_version(DEFINITIONS, row[0], DEFINITIONS_VERSION)?;
        let [_, Some(name), Some(text)] = *row else { return Err(damaged(DEFINITIONS)) };
        all.insert(name.to_owned(), text.to_owned());
        Ok(())
    })?;
    Ok(all)
}

fn check_version(table: &str, found: Option<&str>, known: &str) -> Result<()> {
    match found {
        Some(version) if version == known => Ok(()),
        Some(version) => {
            Err(Error::run(format!("{table} has version {version}, which needs a newer jsonmill")))
        }
        None => Err(damaged(table)),
    }
}

fn damaged(table: &str) -> Error {
    Error::run(format!("{table} is damaged"))
}
