//! Merges a family in a lake: the stored rows of each winning record are deleted, and its new ones inserted.
//!
//! The plugin takes a table's inserts only after all searches and deletes there, which sets the order of the work.

use std::cmp::Ordering;

use jsonmill_sdk::Settings;
use jsonmill_sdk::spill::Budget;

use super::fit::RowKey;
use super::keys::{KeyList, RowPicker};
use super::removal::Removal;
use super::stored::StoredRows;
use super::{versions, writer};
use crate::Result;
use crate::load::database::{LakeSession, type_of};
use crate::load::election::{Ballot, ChildRows, Lineage, Winners};
use crate::load::family::{Deletion, Family};
use crate::load::prepared::PreparedTable;
use crate::load::rows::{RecordSpan, RowVisitor};
use crate::load::table_load::LoadOutcome;

/// The place of the records' own table in its family.
const ROOT: usize = 0;

struct LakeMerge<'m, 'l> {
    family: &'m Family<'l>,
    lineage: &'m Lineage,
    winners: &'m Winners,
    children: &'m ChildRows<'m, 'l>,
    settings: &'m Settings,
}

/// Gives what it has done to each table.
pub fn merge(family: &Family, session: &mut LakeSession, settings: &Settings) -> Result<Vec<LoadOutcome>> {
    let root = family.root();
    let failed = |error| root.load.failure(error);
    let mut outcomes = Vec::from_iter(family.tables.iter().map(|_| LoadOutcome::default()));
    let mut winners = elect(root, session, settings).map_err(failed)?;
    outcomes[ROOT].changes.stale = drop_stale(root, &mut winners, session, settings).map_err(failed)?;

    let lineage = family.lineage(session.naming());
    let rows = Vec::from_iter(family.tables.iter().map(|table| &table.rows));
    let mut children = ChildRows::new(&rows, &lineage, &RecordSpan::All, &winners);
    for (number, table) in family.tables.iter().enumerate().skip(1) {
        if table.target.can_change_parent() {
            outcomes[number].notes.extend(children.settle_keys(number, settings)?);
        }
        children.find_orphans(number)?;
    }

    let merge = LakeMerge { family, lineage: &lineage, winners: &winners, children: &children, settings };
    let mut carried = Vec::new();
    for (number, table) in family.tables.iter().enumerate() {
        carried.push(merge.look_up_carried(number, session).map_err(|error| table.load.failure(error))?);
    }
    merge.delete_stored(&mut outcomes, session).map_err(failed)?;
    for (number, (table, carried)) in family.tables.iter().zip(carried).enumerate() {
        let written = writer::insert(table, carried, &|visit| merge.each_written(number, visit), session);
        let changes = &mut outcomes[number].changes;
        let written = written.map_err(|error| table.load.failure(error))?;
        // After an append, one record may have taken the place of several rows.
        changes.deleted += changes.updated.saturating_sub(written);
        changes.updated = changes.updated.min(written);
        changes.inserted = written - changes.updated;
    }
    let has_deletes = !winners.deleting.is_empty();
    let all_winners: RowPicker = &|visit| each_winner(root, &winners, visit);
    versions::remember_deletions(root, all_winners, has_deletes, session, settings).map_err(failed)?;
    Ok(outcomes)
}

fn elect(root: &PreparedTable, session: &mut LakeSession, settings: &Settings) -> Result<Winners> {
    let mut key = RowKey::of(root, session)?;
    let mut ballot = Ballot::new(&root.rows, settings);
    root.rows.each(&RecordSpan::All, &mut |row| ballot.add(row, Some(key.bytes(row.cells())?)))?;
    ballot.winners()
}

fn each_winner(root: &PreparedTable, winners: &Winners, visit: RowVisitor) -> Result<()> {
    root.rows
        .each(&RecordSpan::All, &mut |row| if winners.all.contains(row.record) { visit(row) } else { Ok(()) })
}

/// Takes out the winners that are older than what is stored, and gives how many they are.
fn drop_stale(
    root: &PreparedTable,
    winners: &mut Winners,
    session: &mut LakeSession,
    settings: &Settings,
) -> Result<u64> {
    let mut stale = winners.all.emptied();
    let all_winners: RowPicker = &|visit| each_winner(root, winners, visit);
    versions::find_by_version(root, all_winners, Ordering::Less, &mut stale, session, settings)?;
    let mut count = 0;
    for record in stale.iter() {
        winners.all.remove(record);
        winners.deleting.remove(record);
        count += 1;
    }
    Ok(count)
}

impl LakeMerge<'_, '_> {
    /// Gives the rows that a table gets.
    fn each_written(&self, table: usize, visit: RowVisitor) -> Result<()> {
        if table != ROOT {
            return self.children.each(table, visit);
        }
        each_winner(self.family.root(), self.winners, &mut |row| {
            if row.deletes() { Ok(()) } else { visit(row) }
        })
    }

    fn written_keys(&self, table: usize, session: &mut LakeSession) -> Result<KeyList> {
        let written: RowPicker = &|visit| self.each_written(table, visit);
        KeyList::of_rows(&self.family.tables[table], written, session, self.settings)
    }

    /// The columns that the job doesn't write keep their values, so the new rows must bring those along.
    fn look_up_carried(&self, number: usize, session: &mut LakeSession) -> Result<Option<StoredRows>> {
        let table = &self.family.tables[number];
        if table.other_columns.is_empty() || table.target.key.is_empty() {
            return Ok(None);
        }
        let name = &table.target.table;
        let columns = session.columns_named(name, &table.other_columns)?;
        // Whether a merge fails must not depend on whether today's keys are stored.
        for column in &columns {
            type_of(column)?;
        }
        let keys = self.written_keys(number, session)?;
        // Those of all tables are kept at once, beside a sorter.
        let budget =
            Budget::of_bytes(self.settings.memory_bytes / 2 / self.family.tables.len(), self.settings);
        StoredRows::look_up(name, &keys, columns, session, budget).map(Some)
    }

    fn delete_stored(&self, outcomes: &mut [LoadOutcome], session: &mut LakeSession) -> Result<()> {
        let LakeMerge { family, lineage, winners, children, settings } = *self;
        if family.unwritten.is_empty() && family.tables.iter().all(|table| table.is_new) {
            return Ok(());
        }
        let counts = vec![0; family.members().len()];
        let mut removal = Removal { family, lineage, children, settings, counts };
        let replaced = self.written_keys(ROOT, session)?;
        outcomes[ROOT].changes.updated = removal.remove(ROOT, &replaced, Deletion::ToReplace, session)?;
        for (number, table) in family.tables.iter().enumerate() {
            // These rows may have belonged to other records until now.
            if table.target.can_change_parent() {
                let moved = self.written_keys(number, session)?;
                outcomes[number].changes.deleted =
                    removal.remove(number, &moved, Deletion::ToReplace, session)?;
            }
        }
        // What has lost its record goes only now, when the rows that move have left it.
        if !winners.deleting.is_empty() {
            let root = family.root();
            let deleting: RowPicker = &|visit| {
                each_winner(root, winners, &mut |row| if row.deletes() { visit(row) } else { Ok(()) })
            };
            let gone = KeyList::of_rows(root, deleting, session, settings)?;
            outcomes[ROOT].changes.deleted = removal.remove(ROOT, &gone, Deletion::ForGood, session)?;
        }
        for (outcome, count) in outcomes.iter_mut().zip(removal.counts) {
            outcome.changes.deleted += count;
        }
        Ok(())
    }
}
