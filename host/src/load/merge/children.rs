//! Which rows of a child table are written: those of the winning records, and each key once.

use std::collections::HashSet;

use jsonmill_sdk::Value;

use super::super::rows::{Span, SpooledRow};
use super::super::shape::Prepared;
use super::super::target::Target;
use super::super::{drain, new_sorter};
use super::election::Winners;
use super::key::key_text;
use super::tree::Tree;
use crate::load::database::RowTaker;
use crate::output::Writing;
use crate::{Error, Result};

/// Whether a row's key leaves it free to belong to another parent.
pub fn can_move(target: &Target) -> bool {
    let mut links = target.link.iter().flat_map(|link| &link.own);
    !target.key.is_empty() && !links.all(|name| target.key.contains(name))
}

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

/// The tables must be settled in order, each after its parent.
pub struct ChildRows<'c, 'l> {
    tables: &'c [Prepared<'l>],
    tree: &'c Tree,
    span: &'c Span,
    winners: &'c Winners,
    /// By table: the rows whose key a later record has too.
    moved_on: Vec<RowSet>,
    /// By table: the rows that descend from such a one.
    orphans: Vec<RowSet>,
}

impl<'c, 'l> ChildRows<'c, 'l> {
    pub fn new(tables: &'c [Prepared<'l>], tree: &'c Tree, span: &'c Span, winners: &'c Winners) -> Self {
        let empty = || tables.iter().map(|_| RowSet::default()).collect();
        ChildRows { tables, tree, span, winners, moved_on: empty(), orphans: empty() }
    }

    fn is_left_out(&self, table: usize, row: &SpooledRow) -> bool {
        self.moved_on[table].contains(row) || self.orphans[table].contains(row)
    }

    /// Gives the cells of each row that is written.
    pub fn each(&self, table: usize, take: RowTaker) -> Result<()> {
        self.each_row(table, &mut |row| take(row.cells()))
    }

    fn each_row(&self, table: usize, visit: &mut dyn FnMut(&SpooledRow) -> Result<()>) -> Result<()> {
        let branch = self.tree.branch_of(table);
        self.tables[table].rows.each(self.span, &mut |row| {
            if self.winners.is_written(row.record, branch) && !self.is_left_out(table, row) {
                visit(row)
            } else {
                Ok(())
            }
        })
    }

    /// Where several records have a child of one key, it has moved, and belongs to the last. Gives a note if any has.
    pub fn settle_keys(&mut self, number: usize, writing: &Writing) -> Result<Option<String>> {
        let table = &self.tables[number];
        let places = table.places_of(&table.target.key);
        let mut sorter = new_sorter(writing);
        self.each_row(number, &mut |row| {
            sorter
                .push(text_of(row.cells(), &places).as_bytes(), &row.record.to_le_bytes())
                .map_err(Error::run)
        })?;

        let mut members = HashSet::new();
        let mut last_key = Vec::new();
        let mut last_record = 0;
        drain(&mut sorter, |key, record| {
            let record = u64::from_le_bytes(record.as_chunks().0[0]);
            if key == last_key {
                let key = String::from_utf8_lossy(key).into_owned();
                if record == last_record {
                    let name = &table.target.table;
                    return Err(Error::refused(format!(
                        "one record has two rows of `{name}` with the key {key}"
                    )));
                }
                members.insert((last_record, key));
            }
            key.clone_into(&mut last_key);
            last_record = record;
            Ok(())
        })?;
        let has_moved = !members.is_empty();
        self.moved_on[number] = RowSet { places, members };
        Ok(has_moved.then(|| {
            "several records have a row with the same key, which now belongs to the last of them".to_owned()
        }))
    }

    /// Notes which rows of a table's children go with those that are left out of it.
    pub fn find_orphans(&mut self, parent: usize) -> Result<()> {
        if self.moved_on[parent].members.is_empty() && self.orphans[parent].members.is_empty() {
            return Ok(());
        }
        for child in self.tree.children(parent).filter(|&child| child < self.tables.len()) {
            let Some(link) = &self.tables[child].target.link else { continue };
            let parents = self.tables[parent].places_of(&link.parents);
            let mut members = HashSet::new();
            self.tables[parent].rows.each(self.span, &mut |row| {
                if self.is_left_out(parent, row) {
                    members.insert((row.record, text_of(row.cells(), &parents)));
                }
                Ok(())
            })?;
            self.orphans[child] = RowSet { places: self.tables[child].places_of(&link.own), members };
        }
        Ok(())
    }
}
