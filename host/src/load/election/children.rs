//! Which rows of a child table are written: those of the winning records, and each key once.

use std::collections::HashSet;

use jsonmill_sdk::{Settings, Value};

use super::lineage::Lineage;
use super::spelling::key_text;
use super::winners::Winners;
use crate::load::rows::{RecordSpan, RowVisitor, SpooledRow, SpooledRows};
use crate::load::sorting::{drain, new_sorter};
use crate::{Error, Result};

/// Some rows of one table, each by its record and the values of some columns.
#[derive(Default)]
struct RowSet {
    places: Vec<usize>,
    members: HashSet<(u64, String)>,
}

impl RowSet {
    fn contains(&self, row: &SpooledRow) -> bool {
        !self.members.is_empty() && self.members.contains(&(row.record, text_of(row.cells(), &self.places)))
    }
}

fn text_of(cells: &[Value], places: &[usize]) -> String {
    key_text(places.iter().map(|&at| cells[at]))
}

/// Why a record is refused whose own rows clash. `key` is as [`key_text`] has it.
pub fn repeated_key(table: &str, key: &str) -> String {
    format!("one record has two rows of `{table}` with the key {key}")
}

/// Each child is taken in turn, after its parent: `settle_keys` if it has a key, `find_orphans`, and then `each`.
pub struct ChildRows<'c, 'l> {
    /// Those of the family. The lineage may have further ones, which get no rows.
    tables: &'c [&'c SpooledRows<'l>],
    lineage: &'c Lineage,
    span: &'c RecordSpan,
    winners: &'c Winners,
    /// By table: the rows whose key a later record has too.
    moved_on: Vec<RowSet>,
    /// By table: the rows that descend from such a one.
    orphans: Vec<RowSet>,
}

impl<'c, 'l> ChildRows<'c, 'l> {
    pub fn new(
        tables: &'c [&'c SpooledRows<'l>],
        lineage: &'c Lineage,
        span: &'c RecordSpan,
        winners: &'c Winners,
    ) -> Self {
        let empty = || tables.iter().map(|_| RowSet::default()).collect();
        ChildRows { tables, lineage, span, winners, moved_on: empty(), orphans: empty() }
    }

    fn is_left_out(&self, table: usize, row: &SpooledRow) -> bool {
        self.moved_on[table].contains(row) || self.orphans[table].contains(row)
    }

    /// Gives each row that is written.
    pub fn each(&self, table: usize, visit: RowVisitor) -> Result<()> {
        let branch = self.lineage.branch_of(table);
        self.tables[table].each(self.span, &mut |row| {
            let is_written = self.winners.is_written(row.record, branch) && !self.is_left_out(table, row);
            if is_written { visit(row) } else { Ok(()) }
        })
    }

    /// Where several records have a child of one key, it has moved, and belongs to the last. Gives a note if any has.
    pub fn settle_keys(&mut self, table: usize, settings: &Settings) -> Result<Option<String>> {
        let places = self.tables[table].key_places();
        let mut sorter = new_sorter(settings);
        self.each(table, &mut |row| {
            let key = text_of(row.cells(), &places);
            sorter.push(key.as_bytes(), &row.record.to_le_bytes()).map_err(Error::run)
        })?;

        let name = &self.tables[table].target().table;
        let mut members = HashSet::new();
        let mut last_key = Vec::new();
        let mut last_record = 0;
        drain(&mut sorter, |key, entry| {
            let (words, _) = entry.as_chunks();
            let record = u64::from_le_bytes(words[0]);
            if key == last_key {
                let key = String::from_utf8_lossy(key).into_owned();
                if record == last_record {
                    return Err(Error::refused(repeated_key(name, &key)));
                }
                members.insert((last_record, key));
            }
            key.clone_into(&mut last_key);
            last_record = record;
            Ok(())
        })?;
        if members.is_empty() {
            return Ok(None);
        }
        self.moved_on[table] = RowSet { places, members };
        Ok(Some(
            "several records have a row with the same key, which now belongs to the last of them".to_owned(),
        ))
    }

    /// Notes which rows of a table's children go with those that are left out of it.
    pub fn find_orphans(&mut self, parent: usize) -> Result<()> {
        if self.moved_on[parent].members.is_empty() && self.orphans[parent].members.is_empty() {
            return Ok(());
        }
        for child in self.lineage.children(parent) {
            let Some(table) = self.tables.get(child) else { continue };
            let Some(link) = &table.target().link else { continue };
            let linked_places = self.tables[parent].places_of(&link.parents);
            let mut members = HashSet::new();
            self.tables[parent].each(self.span, &mut |row| {
                if self.is_left_out(parent, row) {
                    members.insert((row.record, text_of(row.cells(), &linked_places)));
                }
                Ok(())
            })?;
            self.orphans[child] = RowSet { places: table.places_of(&link.own), members };
        }
        Ok(())
    }
}
