//! What inference does with Debezium's change events: it sees their rows, and notes which tables those come from.

use std::collections::{BTreeMap, BTreeSet};

use jsonmill_json::{Path, Scanned};
use jsonmill_rows::debezium::{ChangeEvent, DELETED, TABLE};
use serde_json::json;

use super::shape::Shape;
use crate::hen_file::{Definitions, SOURCE_TABLE, TableDefinition, paths_of, segments};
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

    /// For `--name`, which gives all events one table.
    pub fn check_is_one(&self) -> Result<()> {
        match Vec::from_iter(self.0.keys())[..] {
            [first, second, ..] => Err(Error::run(format!(
                "--name stands for one table, and the events are of `{first}` and `{second}`; \
                 without it, each gets a table of its own name"
            ))),
            _ => Ok(()),
        }
    }

    /// Fails if two source tables have one name, so that rows with equal keys would overwrite each other.
    pub fn check_namesakes(&self) -> Result<()> {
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

    /// Notes in each table which source table it copies. Fails if it would get the rows of another too, be that in
    /// this run or in an earlier one.
    pub fn bind(&self, definitions: &mut Definitions) -> Result<()> {
        // A table's driver is tried on a row of each source table. It may expect that within an array.
        let mut samples = Vec::new();
        for (name, full_names) in &self.0 {
            let row = json!({ TABLE: name });
            for sample in [json!([row]), row] {
                let sample = Scanned::parse(&sample.to_string()).map_err(Error::run)?;
                samples.extend(full_names.first().map(|full_name| (sample, full_name)));
            }
        }
        for table in &mut definitions.tables {
            if table.parent.is_some() || has_source_in_key(table) {
                continue;
            }
            let Ok(driver) = Path::parse(&table.driver) else { continue };
            for (sample, full_name) in &samples {
                if driver.matches(sample.root()).iter().any(|row| row.get(TABLE).is_some()) {
                    bind_one(table, full_name)?;
                }
            }
        }
        Ok(())
    }
}

/// Such a table is meant to hold the rows of several, which can't overwrite each other there.
fn has_source_in_key(table: &TableDefinition) -> bool {
    let mut paths = table.key.iter().filter_map(|name| table.field(name)).flat_map(paths_of);
    paths.any(|path| segments(path).last().and_then(|segment| segment.as_name()) == Some(TABLE))
}

fn bind_one(copy: &mut TableDefinition, full_name: &str) -> Result<()> {
    let stored = copy.others.entry(SOURCE_TABLE).or_insert(full_name.into());
    let stored = stored.as_str().unwrap_or_default();
    if stored == full_name {
        return Ok(());
    }
    Err(Error::run(format!(
        "`{}` is a copy of `{stored}`, and these events are of `{full_name}`; give them another table with --name or --hen\n  \
         if the source has only moved, change `{SOURCE_TABLE}` in what `jsonmill tables show` prints and pass it with --hen",
        copy.name
    )))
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
