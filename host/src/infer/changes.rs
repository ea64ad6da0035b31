//! What inference does with Debezium's change events: it sees their rows, and notes which tables those come from.

use std::collections::{BTreeMap, BTreeSet};

use jsonmill_rows::debezium::{ChangeEvent, DELETED, TABLE};

use super::shape::Shape;
use crate::hen_file::{SOURCE_TABLE, TableDefinition, segments};
use crate::{Error, Result};

/// Two names are enough to tell of a clash, and a sharded source may have thousands.
const MOST_NAMESAKES: usize = 2;
/// Inference ends before it has so many kinds of record. This bounds the list where the records aren't split.
const MOST_TABLES: usize = 2000;

/// By a source table's own name: its full names.
#[derive(Default)]
pub struct SourceTables(BTreeMap<String, BTreeSet<String>>);

impl SourceTables {
    pub fn note(&mut self, event: &ChangeEvent) {
        if let Some(table) = event.table() {
            self.add(table.into_owned(), event.full_table_name());
        }
    }

    pub fn absorb(&mut self, later: SourceTables) {
        for (table, full_names) in later.0 {
            for full_name in full_names {
                self.add(table.clone(), full_name);
            }
        }
    }

    /// It keeps the first in the alphabet, so that a message is the same however the input was shared out.
    fn add(&mut self, table: String, full_name: String) {
        let full_names = self.0.entry(table).or_default();
        full_names.insert(full_name);
        if full_names.len() > MOST_NAMESAKES {
            full_names.pop_last();
        }
        if self.0.len() > MOST_TABLES {
            self.0.pop_last();
        }
    }

    /// Fails if the rows of two source tables would go into one table, where those with equal keys overwrite each other.
    pub fn check(&self, is_split: bool) -> Result<()> {
        if let [first, second, ..] = Vec::from_iter(self.0.keys())[..]
            && !is_split
        {
            return Err(Error::run(format!(
                "--name stands for one table, and the events are of `{first}` and `{second}`; \
                 without it, each gets a table of its own name"
            )));
        }
        for full_names in self.0.values() {
            if let [first, second] = Vec::from_iter(full_names)[..] {
                return Err(Error::run(format!(
                    "the source tables `{first}` and `{second}` would become one table; \
                     load the events of each on their own, with --name"
                )));
            }
        }
        Ok(())
    }

    /// Notes in `copy` where the events of the source table `name` come from. Fails if an earlier run's came from a
    /// namesake, whose rows they would overwrite.
    pub fn bind(&self, name: &str, copy: &mut TableDefinition) -> Result<()> {
        let Some(full_name) = self.0.get(name).and_then(BTreeSet::first) else { return Ok(()) };
        let stored = copy.others.entry(SOURCE_TABLE).or_insert(full_name.as_str().into());
        let stored = stored.as_str().unwrap_or_default();
        if stored == full_name {
            return Ok(());
        }
        Err(Error::run(format!(
            "`{}` is a copy of `{stored}`, and these events are of `{full_name}`; give them another table with --name\n  \
             if the source has only moved, change `{SOURCE_TABLE}` in what `jsonmill tables show` prints and pass it with --hen",
            copy.name
        )))
    }
}

/// The members of a row in which its key may lie, given the key's columns or their paths.
pub fn key_members<'k>(key: impl IntoIterator<Item = &'k str>) -> Vec<String> {
    let mut members = BTreeSet::new();
    for part in key {
        let path = segments(part);
        let first_name = path.iter().find_map(|segment| segment.as_name());
        members.insert(first_name.unwrap_or(part).to_owned());
    }
    members.into_iter().collect()
}

/// A table's name says where its rows come from. With a key the deletes are applied, and leave no row to mark.
pub fn forget_added_members(row: &mut Shape, has_key: bool) {
    row.members.shift_remove(TABLE);
    if has_key {
        row.members.shift_remove(DELETED);
    }
}
