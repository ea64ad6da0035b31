//! The books of one database or schema: which tables it holds, for whom, and in what shape.
//!
//! `_jsonmill_ledger` has a row for each table that a load has written. `_jsonmill_tables` has the .hen text of
//! each `tabulate`. A [`Ledger`] is both as one transaction sees them. It writes back only the rows that have
//! changed, so loads of different tables don't have to wait for each other.

mod entry;

use std::collections::{BTreeMap, BTreeSet};

pub use entry::{Defined, Filling, Link, ListedColumn, ListedTable, spelled};

use super::database::{SqlSession, Stored};
use crate::hen_file::Definitions;
use crate::{Error, Result};

pub const LEDGER: &str = "_jsonmill_ledger";
const LEDGER_VERSION: &str = "1";
const LEDGER_COLUMNS: &str = "name TEXT PRIMARY KEY, version TEXT NOT NULL, data_set TEXT NOT NULL, parent TEXT, \
    filling TEXT NOT NULL, details TEXT NOT NULL";

const DEFINITIONS: &str = "_jsonmill_tables";
const DEFINITIONS_VERSION: &str = "1";
const DEFINITIONS_COLUMNS: &str = "name TEXT PRIMARY KEY, version TEXT NOT NULL, definitions TEXT NOT NULL";

/// The keys and versions of deleted records, for each table that merges by version.
pub const DELETED: &str = "_jsonmill_deleted";

#[derive(Default)]
pub struct Ledger {
    /// `false` if this user may not write it. It then knows only what the definitions say.
    pub is_kept: bool,
    /// By their folded names.
    tables: BTreeMap<String, ListedTable>,
    stored_tables: BTreeMap<String, ListedTable>,
    /// The .hen texts by name.
    definitions: BTreeMap<String, String>,
    stored_definitions: BTreeMap<String, String>,
    /// The names of the definitions whose tables the stored ledger doesn't list.
    unlisted: BTreeSet<String>,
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

impl Ledger {
    pub fn read(session: &mut SqlSession) -> Result<Ledger> {
        let is_kept = session.abilities().keeps_ledger && session.may_fill(LEDGER)?;
        Ledger::read_if(is_kept, session)
    }

    /// Without `is_kept`, it leaves the ledger's own table alone.
    pub fn read_if(is_kept: bool, session: &mut SqlSession) -> Result<Ledger> {
        let mut ledger = Ledger { is_kept, ..Ledger::default() };
        if ledger.is_kept && session.has_table(LEDGER)? {
            for table in read_tables(session)? {
                ledger.tables.insert(session.folded(&table.name), table);
            }
        }
        if session.has_table(DEFINITIONS)? && session.may_fill(DEFINITIONS)? {
            ledger.definitions = read_definitions(session)?;
        }
        ledger.stored_tables = ledger.tables.clone();
        ledger.stored_definitions = ledger.definitions.clone();
        ledger.list_from_definitions(session)?;
        Ok(ledger)
    }

    /// Definitions without a ledger's rows are those of a merge: release 1.1 stored no others, and neither does a
    /// load that may not write the ledger.
    fn list_from_definitions(&mut self, session: &SqlSession) -> Result<()> {
        let listed = self.tables.values().filter_map(|table| table.defined.as_ref());
        let listed = BTreeSet::from_iter(listed.map(|defined| defined.under.clone()));
        self.unlisted = self.definitions.keys().filter(|name| !listed.contains(*name)).cloned().collect();
        for name in self.unlisted.clone() {
            self.list_merged(session, &name)?;
        }
        Ok(())
    }

    /// Gives an entry to each table of these definitions that has none.
    pub fn list_merged(&mut self, session: &SqlSession, name: &str) -> Result<()> {
        let Some(definitions) = self.definitions(name)? else { return Ok(()) };
        for table in &definitions.tables {
            let is_listed = |listed: &ListedTable| {
                listed
                    .defined
                    .as_ref()
                    .is_some_and(|defined| defined.under == name && defined.table == table.name)
            };
            if !self.tables.values().any(is_listed) {
                let entry = self.tables.entry(session.folded(&table.name));
                entry.or_insert_with(|| ListedTable::of_definition(name, &definitions, table));
            }
        }
        Ok(())
    }

    pub fn tables(&self) -> impl Iterator<Item = &ListedTable> {
        self.tables.values()
    }

    pub fn get(&self, session: &SqlSession, table: &str) -> Option<&ListedTable> {
        self.tables.get(&session.folded(table))
    }

    /// The entry of a table that has these columns. A person may have dropped the listed table and given its name
    /// to another, which shows by a missing key, or by no column in common.
    pub fn confirmed(&self, session: &SqlSession, table: &str, stored: &Stored) -> Option<&ListedTable> {
        let listed = self.get(session, table)?;
        let names = BTreeSet::from_iter(stored.all_names.iter().map(|name| session.folded(name)));
        let has = |name: &String| names.contains(&session.folded(name));
        let has_links = listed.link.iter().flat_map(|link| &link.own).all(has);
        let has_some = listed.columns.iter().any(|column| has(&column.name));
        (listed.key.iter().all(has) && has_links && has_some).then_some(listed)
    }

    /// The tables of a data set, each after its parent.
    pub fn members(&self, session: &SqlSession, data_set: &str) -> Vec<ListedTable> {
        let is_member = |table: &&ListedTable| session.is_same_name(&table.data_set, data_set);
        let mut members = Vec::from_iter(self.tables().filter(is_member).cloned());
        members.sort_by_cached_key(|table| {
            let lineage = std::iter::successors(Some(table), |table| self.get(session, table.parent()?));
            let depth = lineage.take(self.tables.len()).count();
            (!session.is_same_name(&table.name, data_set), depth)
        });
        members
    }

    pub fn put(&mut self, session: &SqlSession, table: ListedTable) {
        if let Some(defined) = &table.defined {
            self.unlisted.remove(&defined.under);
        }
        self.tables.insert(session.folded(&table.name), table);
    }

    /// Forgets a table and what it has deleted, but not its definition.
    pub fn remove(&mut self, session: &mut SqlSession, table: &str) -> Result<()> {
        let removed = self.tables.remove(&session.folded(table));
        if let Some(defined) = removed.as_ref().and_then(|table| table.defined.as_ref()) {
            self.unlisted.remove(&defined.under);
        }
        forget_deletions(session, removed.as_ref().map_or(table, |listed| &listed.name))
    }

    pub fn definition_names(&self) -> impl Iterator<Item = &String> {
        self.definitions.keys()
    }

    pub fn definitions_text(&self, name: &str) -> Option<&String> {
        self.definitions.get(name)
    }

    pub fn definitions(&self, name: &str) -> Result<Option<Definitions>> {
        self.definitions.get(name).map(|text| parse(name, text)).transpose()
    }

    pub fn define(&mut self, name: &str, text: &str) {
        self.definitions.insert(name.to_owned(), text.to_owned());
    }

    /// Takes a table out of the definitions that have it, along with its descendants.
    pub fn undefine(&mut self, defined: &Defined) -> Result<()> {
        let Some(mut definitions) = self.definitions(&defined.under)? else { return Ok(()) };
        let mut doomed = vec![defined.table.clone()];
        while let Some(name) = doomed.pop() {
            definitions.tables.retain(|table| table.name != name);
            let children = definitions.tables.iter().filter(|table| table.parent.as_ref() == Some(&name));
            doomed.extend(children.map(|table| table.name.clone()));
        }
        if definitions.tables.is_empty() {
            self.definitions.remove(&defined.under);
        } else {
            self.define(&defined.under, &definitions.to_hen());
        }
        Ok(())
    }

    pub fn save(&self, session: &mut SqlSession) -> Result<()> {
        if self.is_kept {
            self.save_tables(session)?;
        }
        self.save_definitions(session)
    }

    fn save_tables(&self, session: &mut SqlSession) -> Result<()> {
        let ledger = session.table(LEDGER);
        for (folded, stored) in &self.stored_tables {
            if self.tables.get(folded) != Some(stored) {
                session.execute(&format!("DELETE FROM {ledger} WHERE name = $1"), &[&stored.name])?;
            }
        }
        // This transaction hasn't taken the turn of a data set that it has only read about.
        let is_untouched = |table: &ListedTable| {
            table.defined.as_ref().is_some_and(|defined| self.unlisted.contains(&defined.under))
        };
        let is_new = |(folded, table): &(&String, &ListedTable)| {
            self.stored_tables.get(*folded) != Some(table) && !is_untouched(table)
        };
        let new = Vec::from_iter(self.tables.iter().filter(is_new));
        if !new.is_empty() {
            session.provide(LEDGER, LEDGER_COLUMNS)?;
        }
        let insert = format!("INSERT INTO {ledger} VALUES ($1, $2, $3, NULLIF($4, ''), $5, $6)");
        for (_, table) in new {
            let details = serde_json::to_string(table).map_err(Error::run)?;
            let parent = table.parent().unwrap_or_default();
            session.execute(
                &insert,
                &[&table.name, LEDGER_VERSION, &table.data_set, parent, table.filling.name(), &details],
            )?;
        }
        Ok(())
    }

    fn save_definitions(&self, session: &mut SqlSession) -> Result<()> {
        let table = session.table(DEFINITIONS);
        for (name, stored) in &self.stored_definitions {
            if self.definitions.get(name) != Some(stored) {
                session.execute(&format!("DELETE FROM {table} WHERE name = $1"), &[name])?;
            }
        }
        for (name, text) in &self.definitions {
            if self.stored_definitions.get(name) != Some(text) {
                session.provide(DEFINITIONS, DEFINITIONS_COLUMNS)?;
                session.execute(
                    &format!("INSERT INTO {table} VALUES ($1, $2, $3)"),
                    &[name, DEFINITIONS_VERSION, text],
                )?;
            }
        }
        Ok(())
    }
}

/// For a table that starts afresh.
pub fn forget_deletions(session: &mut SqlSession, table: &str) -> Result<()> {
    if session.has_table(DELETED)? && session.may_fill(DELETED)? {
        session.execute(&format!("DELETE FROM {} WHERE name = $1", session.table(DELETED)), &[table])?;
    }
    Ok(())
}

fn parse(name: &str, text: &str) -> Result<Definitions> {
    Definitions::parse(&format!("the definitions of `{name}` in {DEFINITIONS}"), text).map_err(Error::run)
}

fn read_tables(session: &mut SqlSession) -> Result<Vec<ListedTable>> {
    let mut tables = Vec::new();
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
    let query = format!("SELECT version, name, definitions FROM {}", session.table(DEFINITIONS));
    session.query(&query, &[], &mut |row| {
        check_version(DEFINITIONS, row[0], DEFINITIONS_VERSION)?;
        let [_, Some(name), Some(text)] = *row else { return Err(damaged(DEFINITIONS)) };
        all.insert(name.to_owned(), text.to_owned());
        Ok(())
    })?;
    Ok(all)
}
