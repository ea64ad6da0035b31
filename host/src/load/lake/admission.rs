//! Rejects the records that a lake can't store, before any has a say in a merge.
//!
//! A lake has no savepoints to try records behind, and no constraints. So the columns in which a value may not fit are
//! looked at first, and the plugin sees those that it has asked to preview. Most loads have neither.

use std::collections::HashSet;
use std::ops::ControlFlow;

use jsonmill_sdk::spill::{Budget, TableBuilder};

use super::batcher::RowBatcher;
use super::fit::ColumnFit;
use crate::job::load_options::IfExists;
use crate::load::database::LakeSession;
use crate::load::election::{key_text, repeated_key};
use crate::load::family::Family;
use crate::load::prepared::PreparedTable;
use crate::load::records::RecordSet;
use crate::load::rows::{RecordSpan, SpooledRow};
use crate::output::Writing;
use crate::{Error, Result};

struct Admission {
    /// Why each record is refused, by its number.
    reasons: TableBuilder,
    reason_count: u64,
    /// The records that delete their key, of which nothing else is stored. `None` before the first.
    deleting: Option<RecordSet>,
}

/// Leaves their rows out of all that reads the family's from now on.
pub fn reject_misfits(family: &mut Family, session: &mut LakeSession, writing: &Writing) -> Result<()> {
    let reasons = TableBuilder::new(Budget::new(&writing.settings));
    let mut admission = Admission { reasons, reason_count: 0, deleting: None };
    if family.root().target.if_exists == IfExists::Merge && family.tables.len() > 1 {
        admission.find_deleting(family.root())?;
    }
    for table in &family.tables {
        admission.check_values(table, session).map_err(|error| table.load.failure(error))?;
        admission.check_keys(table)?;
    }
    if admission.reason_count > 0 { admission.reject(family) } else { Ok(()) }
}

impl Admission {
    fn refuse(&mut self, record: u64, reason: &str) -> Result<()> {
        self.reason_count += 1;
        self.reasons.insert(&record.to_le_bytes(), self.reason_count, reason.as_bytes()).map_err(Error::run)
    }

    fn find_deleting(&mut self, root: &PreparedTable) -> Result<()> {
        root.rows.each(&RecordSpan::All, &mut |row| {
            if row.deletes() {
                self.deleting.get_or_insert_with(|| RecordSet::starting_at(row.record)).insert(row.record);
            }
            Ok(())
        })
    }

    fn is_deleting(&self, record: u64) -> bool {
        self.deleting.as_ref().is_some_and(|deleting| deleting.contains(record))
    }

    fn check_values(&mut self, table: &PreparedTable, session: &mut LakeSession) -> Result<()> {
        let mut checked = Vec::from_iter(ColumnFit::of_table(table, session)?.into_iter().enumerate());
        checked.retain(|(_, fit)| fit.is_doubtful() || fit.column.is_previewed);
        if checked.is_empty() {
            return Ok(());
        }
        // The previewed ones come first, so that each has the same place in the batches.
        checked.sort_by_key(|(_, fit)| !fit.column.is_previewed);
        let previewed_count = checked.iter().filter(|(_, fit)| fit.column.is_previewed).count();
        let mut batcher = RowBatcher::new(checked[..previewed_count].iter().map(|(_, fit)| &fit.column))?;
        let mut batch_records = Vec::new();
        let is_merged_root = table.target.if_exists == IfExists::Merge && table.target.link.is_none();

        table.rows.each(&RecordSpan::All, &mut |row| {
            if is_merged_root && row.deletes() {
                return self.check_deleted_key(table, row, &mut checked);
            } else if self.is_deleting(row.record) {
                return Ok(());
            }
            for (number, (place, fit)) in checked.iter_mut().enumerate() {
                match fit.apply(row.cells()[*place]) {
                    Ok(value) if number < previewed_count => batcher.push(number, value),
                    Ok(_) => {}
                    Err(misfit) => {
                        batcher.drop_row();
                        return self.refuse(row.record, &misfit.message);
                    }
                }
            }
            if previewed_count > 0 {
                batcher.end_row();
                batch_records.push(row.record);
            }
            if batcher.is_full() {
                self.preview(table, &mut batcher, &mut batch_records, session)
            } else {
                Ok(())
            }
        })?;
        self.preview(table, &mut batcher, &mut batch_records, session)
    }

    /// Its other values are never stored, so none of them must be a reason to refuse it.
    fn check_deleted_key(
        &mut self,
        table: &PreparedTable,
        row: &SpooledRow,
        checked: &mut [(usize, ColumnFit)],
    ) -> Result<()> {
        for (place, fit) in checked {
            if table.is_key(*place)
                && let Err(misfit) = fit.apply(row.cells()[*place])
            {
                return self.refuse(row.record, &misfit.message);
            }
        }
        Ok(())
    }

    /// `records` has the record of each row in the batcher. It leaves both empty.
    fn preview(
        &mut self,
        table: &PreparedTable,
        batcher: &mut RowBatcher,
        records: &mut Vec<u64>,
        session: &mut LakeSession,
    ) -> Result<()> {
        if batcher.is_empty() {
            return Ok(());
        }
        for (row, reason) in session.preview(&table.target.table, &batcher.take())? {
            let unknown = || Error::run(format!("the plugin refused a row that it wasn't shown: {reason}"));
            self.refuse(*records.get(row).ok_or_else(unknown)?, &reason)?;
        }
        records.clear();
        Ok(())
    }

    /// In a merge, no two rows of one record may have the same key. They follow each other in the spool.
    fn check_keys(&mut self, table: &PreparedTable) -> Result<()> {
        let target = table.target;
        if target.if_exists != IfExists::Merge || target.link.is_none() || target.key.is_empty() {
            return Ok(());
        }
        let places = table.rows.key_places();
        let mut record = None;
        let mut keys = HashSet::new();
        table.rows.each(&RecordSpan::All, &mut |row| {
            if record != Some(row.record) {
                record = Some(row.record);
                keys.clear();
            }
            match keys.replace(key_text(places.iter().map(|&place| row.cells()[place]))) {
                Some(key) if !self.is_deleting(row.record) => {
                    self.refuse(row.record, &repeated_key(&target.table, &key))
                }
                _ => Ok(()),
            }
        })
    }

    /// Rejects each row of the refused records, with its record's first reason.
    fn reject(mut self, family: &mut Family) -> Result<()> {
        let mut reasons = self.reasons.freeze().map_err(Error::run)?;
        for table in &mut family.tables {
            let is_replaced_root = table.target.if_exists == IfExists::Replace && table.target.depth == 0;
            let mut refused = RecordSet::default();
            let mut last_refused = None;
            table.rows.each(&RecordSpan::All, &mut |row| {
                let mut reason = None;
                let searched = reasons.find(&row.record.to_le_bytes(), |text| {
                    reason = Some(String::from_utf8_lossy(text).into_owned());
                    Ok(ControlFlow::Break(()))
                });
                searched.map_err(Error::run)?;
                let Some(reason) = reason else { return Ok(()) };
                // One document holds many records, perhaps all. The old table is better than one that lacks them.
                if is_replaced_root && last_refused == Some(row.record) {
                    return Err(table.load.failure(Error::run(reason)));
                }
                last_refused = Some(row.record);
                refused.insert(row.place.number);
                table.rows.reject(row, &reason)
            })?;
            table.rows.refused = refused;
        }
        Ok(())
    }
}
