//! The books of one database or schema: which tables it holds, for whom, and in what shape.
//!
//! There is an entry for each table that a load has written, and the .hen text of each `tabulate`. A [`Ledger`] is both
//! as one transaction sees them. It tells what has changed since they were read, and only that is written back, so
//! loads of different tables don't have to wait for each other.

mod in_books;
mod in_table;
mod listed;
mod stored;

use std::collections::{BTreeMap, BTreeSet};

pub use in_table::LEDGER;
pub use listed::{Defined, Filling, ListedColumn, ListedTable, ParentLink};
pub use stored::claim_ledger;

use super::database::{Naming, StoredTable};
use crate::hen_file::Definitions;
use crate::{Error, Result};

/// The table with the .hen texts.
const DEFINITIONS: &str = "_jsonmill_tables";

#[derive(Default)]
pub struct Ledger {
    /// `false` if this user may not write it. It then knows only what the definitions say.
    pub is_kept: bool,
    naming: Naming,
    /// By their folded names, now and as they were read.
    tables: BTreeMap<String, ListedTable>,
    stored_tables: BTreeMap<String, ListedTable>,
    /// The .hen texts by name, now and as they were read.
    definitions: BTreeMap<String, String>,
    stored_definitions: BTreeMap<String, String>,
    /// The names of the definitions whose tables the stored ledger doesn't list.
    unlisted: BTreeSet<String>,
}

/// What must be written back. A changed entry is removed and then added.
#[derive(Default)]
pub struct LedgerChanges<'l> {
    pub removed_tables: Vec<&'l str>,
    pub added_tables: Vec<&'l ListedTable>,
    pub removed_definitions: Vec<&'l str>,
    /// Names and texts.
    pub added_definitions: Vec<(&'l str, &'l str)>,
}

impl Ledger {
    /// From what is stored. Without `tables`, the ledger is not kept.
    pub fn new(
        naming: Naming,
        tables: Option<Vec<ListedTable>>,
        definitions: BTreeMap<String, String>,
    ) -> Result<Ledger> {
        let mut ledger = Ledger { is_kept: tables.is_some(), naming, definitions, ..Ledger::default() };
        let mut listed = BTreeSet::new();
        for table in tables.unwrap_or_default() {
            listed.extend(table.defined.as_ref().map(|defined| defined.under.clone()));
            ledger.tables.insert(naming.folded(&table.name), table);
        }
        ledger.stored_tables = ledger.tables.clone();
        ledger.stored_definitions = ledger.definitions.clone();

        // Definitions without entries are those of a merge: release 1.1 stored no others, and neither does a load that
        // may not write the ledger.
        ledger.unlisted = ledger.definitions.keys().filter(|name| !listed.contains(*name)).cloned().collect();
        for name in ledger.unlisted.clone() {
            ledger.list_merged(&name)?;
        }
        Ok(ledger)
    }

    /// Gives an entry to each table of these definitions that has none.
    pub fn list_merged(&mut self, name: &str) -> Result<()> {
        let Some(definitions) = self.definitions(name)? else { return Ok(()) };
        for table in &definitions.tables {
            let defined = Some(Defined { under: name.to_owned(), table: table.name.clone() });
            if !self.tables().any(|listed| listed.defined == defined) {
                let entry = self.tables.entry(self.naming.folded(&table.name));
                entry.or_insert_with(|| ListedTable::of_definition(name, &definitions, table));
            }
        }
        Ok(())
    }

    pub fn tables(&self) -> impl Iterator<Item = &ListedTable> {
        self.tables.values()
    }

    pub fn get(&self, table: &str) -> Option<&ListedTable> {
        self.tables.get(&self.naming.folded(table))
    }

    /// The entry of a table that has these columns. A person may have dropped the listed table and given its name
    /// to another, which shows by a missing key, or by no column in common.
    pub fn confirmed(&self, table: &str, stored: &StoredTable) -> Option<&ListedTable> {
        let listed = self.get(table)?;
        let names = BTreeSet::from_iter(stored.all_names.iter().map(|name| self.naming.folded(name)));
        let has = |name: &String| names.contains(&self.naming.folded(name));
        let has_key = listed.key.iter().all(has);
        let has_link = listed.link.iter().flat_map(|link| &link.own).all(has);
        let has_any_column = listed.columns.iter().any(|column| has(&column.name));
        if has_key && has_link && has_any_column { Some(listed) } else { None }
    }

    /// The tables of a data set: that of its records first, and each other after its parent.
    pub fn members(&self, data_set: &str) -> Vec<ListedTable> {
        let is_member = |table: &&ListedTable| self.naming.is_same(&table.data_set, data_set);
        let mut members = Vec::from_iter(self.tables().filter(is_member).cloned());
        members.sort_by_cached_key(|table| {
            if self.naming.is_same(&table.name, data_set) { 0 } else { 1 + self.ancestor_count(table) }
        });
        members
    }

    fn ancestor_count(&self, table: &ListedTable) -> usize {
        let lineage = std::iter::successors(Some(table), |table| self.get(table.parent()?));
        // A damaged ledger may have a circle of parents.
        lineage.skip(1).take(self.tables.len()).count()
    }

    pub fn put(&mut self, table: ListedTable) {
        if let Some(defined) = &table.defined {
            self.unlisted.remove(&defined.under);
        }
        self.tables.insert(self.naming.folded(&table.name), table);
    }

    /// Its definition stays.
    pub fn remove(&mut self, table: &str) -> Option<ListedTable> {
        let removed = self.tables.remove(&self.naming.folded(table))?;
        if let Some(defined) = &removed.defined {
            self.unlisted.remove(&defined.under);
        }
        Some(removed)
    }

    pub fn definition_names(&self) -> impl Iterator<Item = &String> {
        self.definitions.keys()
    }

    pub fn definitions_text(&self, name: &str) -> Option<&String> {
        self.definitions.get(name)
    }

    pub fn definitions(&self, name: &str) -> Result<Option<Definitions>> {
        let Some(text) = self.definitions.get(name) else { return Ok(None) };
        let place = format!("the definitions of `{name}` in {DEFINITIONS}");
        Definitions::parse(&place, text).map(Some).map_err(Error::run)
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

    pub fn changes(&self) -> LedgerChanges<'_> {
        let mut changes = LedgerChanges::default();
        for (folded, stored) in &self.stored_tables {
            if self.tables.get(folded) != Some(stored) {
                changes.removed_tables.push(&stored.name);
            }
        }
        for (folded, table) in &self.tables {
            // This transaction hasn't taken the turn of a data set that it has only read about.
            let is_untouched =
                table.defined.as_ref().is_some_and(|defined| self.unlisted.contains(&defined.under));
            if self.is_kept && !is_untouched && self.stored_tables.get(folded) != Some(table) {
                changes.added_tables.push(table);
            }
        }
        for (name, stored) in &self.stored_definitions {
            if self.definitions.get(name) != Some(stored) {
                changes.removed_definitions.push(name);
            }
        }
        for (name, text) in &self.definitions {
            if self.stored_definitions.get(name) != Some(text) {
                changes.added_definitions.push((name, text));
            }
        }
        changes
    }
}

#[test]
fn only_the_entries_that_have_changed_are_written_back() {
    let table = |name: &str| ListedTable {
        name: name.to_owned(),
        data_set: name.to_owned(),
        ..ListedTable::default()
    };
    let naming = Naming { ignores_case: true, ..Naming::default() };
    let stored = vec![table("Kept"), table("Changed"), table("Dropped")];
    let mut ledger = Ledger::new(naming, Some(stored), BTreeMap::new()).unwrap();
    ledger.put(table("Kept"));
    ledger.put(ListedTable { filling: Filling::Merged, ..table("changed") });
    ledger.remove("DROPPED").unwrap();
    let changes = ledger.changes();
    assert_eq!(changes.removed_tables, ["Changed", "Dropped"]);
    assert_eq!(Vec::from_iter(changes.added_tables.iter().map(|table| &table.name)), ["changed"]);
}
