//! A merge by `version`: what the stored rows, and the keys that were deleted, say of the records that come.
//!
//! The deleted keys of a table are in another, with the columns `key` and `version`. That is a stored format.

use std::cmp::Ordering;

use jsonmill_sdk::spill::Budget;
use jsonmill_sdk::{Settings, Type, Value};

use super::batcher::RowBatcher;
use super::fit::{ColumnFit, RowKey};
use super::keys::{KeyGatherer, KeyList, RowPicker};
use super::stored::StoredRows;
use crate::Result;
use crate::load::database::{LakeSession, LoadColumn, NewTable};
use crate::load::deleted::deleted_from;
use crate::load::election::{compare_versions, key_text};
use crate::load::prepared::PreparedTable;
use crate::load::records::RecordSet;
use crate::load::replayed::KeyVerdicts;
use crate::load::rows::{MICROS_PER_DAY, RecordSpan, SpooledRow};

const KEY: &str = "key";
const VERSION: &str = "version";

/// The keys that were deleted from a table of records.
struct DeletedKeys {
    table: String,
    key: RowKey,
}

impl DeletedKeys {
    fn of(root: &PreparedTable, session: &mut LakeSession) -> Result<DeletedKeys> {
        Ok(DeletedKeys {
            table: deleted_from(&session.table(&root.target.table)),
            key: RowKey::of(root, session)?,
        })
    }

    fn exist(&self, session: &mut LakeSession) -> Result<bool> {
        Ok(session.columns(&self.table)?.is_some())
    }

    /// A date is spelled as its midnight, so that it is still found once its column has grown into timestamps.
    fn text_of(&mut self, row: &SpooledRow) -> Result<String> {
        Ok(key_text(self.key.values(row.cells())?.into_iter().map(|value| match value {
            Value::Date(days) => Value::Timestamp(i64::from(days) * MICROS_PER_DAY),
            other => other,
        })))
    }

    fn list(&mut self, rows: RowPicker, session: &mut LakeSession, settings: &Settings) -> Result<KeyList> {
        let mut fits = Vec::new();
        for column in session.columns_named(&self.table, &[KEY])? {
            fits.push(ColumnFit::between(Type::String.into(), column)?);
        }
        let mut keys = KeyGatherer::new(fits, settings);
        rows(&mut |row| keys.add([Value::String(&self.text_of(row)?)].into_iter()))?;
        keys.finish()
    }
}

/// A look-up is filled after its keys have been sorted, and one at a time is kept.
fn budget(settings: &Settings) -> Budget {
    Budget::of_bytes(settings.memory_bytes / 2, settings)
}

/// Adds to `found` those of some records whose version compares so with the stored one, or with that of a deletion.
pub fn find_by_version(
    root: &PreparedTable,
    records: RowPicker,
    order: Ordering,
    found: &mut RecordSet,
    session: &mut LakeSession,
    settings: &Settings,
) -> Result<()> {
    let Some(place) = root.rows.version_place() else { return Ok(()) };
    if root.is_new {
        return Ok(());
    }
    let field = &root.columns()[place].field;
    let mut compare = |row: &SpooledRow, stored: &mut StoredRows, key: &[u8]| -> Result<()> {
        if let Some(old) = stored.get(key)?.and_then(|mut values| values.next()?.text())
            && compare_versions(&row.cells()[place].text().unwrap_or_default(), &old, field)? == order
        {
            found.insert(row.record);
        }
        Ok(())
    };

    let table = &root.target.table;
    let keys = KeyList::of_rows(root, records, session, settings)?;
    let version = session.columns_named(table, &[field.name()])?;
    let mut stored = StoredRows::look_up(table, &keys, version, session, budget(settings))?;
    let mut key = RowKey::of(root, session)?;
    records(&mut |row| compare(row, &mut stored, key.bytes(row.cells())?))?;
    drop(stored);

    let mut deleted = DeletedKeys::of(root, session)?;
    if !deleted.exist(session)? {
        return Ok(());
    }
    let keys = deleted.list(records, session, settings)?;
    let version = session.columns_named(&deleted.table, &[VERSION])?;
    let mut stored = StoredRows::look_up(&deleted.table, &keys, version, session, budget(settings))?;
    records(&mut |row| {
        let mut key = Vec::new();
        Value::String(&deleted.text_of(row)?).write_key(&mut key);
        compare(row, &mut stored, &key)
    })
}

/// Notes the version of each winner that deletes, and forgets the deletions that the others have outlived.
pub fn remember_deletions(
    root: &PreparedTable,
    winners: RowPicker,
    has_deletes: bool,
    session: &mut LakeSession,
    settings: &Settings,
) -> Result<()> {
    let Some(place) = root.rows.version_place() else { return Ok(()) };
    let mut deleted = DeletedKeys::of(root, session)?;
    if deleted.exist(session)? {
        deleted.list(winners, session, settings)?.delete_from(&deleted.table, session)?;
    } else if has_deletes {
        let columns = [KEY, VERSION].map(|name| LoadColumn::plain(name, Type::String));
        let name = &deleted.table;
        session.create_table(&NewTable {
            name,
            columns: &columns,
            key: &[],
            foreign_key: None,
            partition_by: &[],
        });
    }
    if !has_deletes {
        return Ok(());
    }

    let mut batcher = RowBatcher::new(&session.columns_named(&deleted.table, &[KEY, VERSION])?)?;
    winners(&mut |row| {
        if row.deletes() {
            batcher.push(0, Value::String(&deleted.text_of(row)?));
            batcher.push(1, Value::String(&row.cells()[place].text().unwrap_or_default()));
            batcher.end_row();
        }
        if batcher.is_full() { session.insert(&deleted.table, &batcher.take()) } else { Ok(()) }
    })?;
    if batcher.is_empty() { Ok(()) } else { session.insert(&deleted.table, &batcher.take()) }
}

/// Asks the lake what it has of a replay's keys.
pub fn look_up_replayed(
    verdicts: &mut KeyVerdicts,
    root: &PreparedTable,
    session: &mut LakeSession,
    settings: &Settings,
) -> Result<()> {
    let all: RowPicker = &|visit| root.rows.each(&RecordSpan::All, visit);
    if root.target.version.is_some() {
        let mut ties = verdicts.no_records();
        find_by_version(root, all, Ordering::Equal, &mut ties, session, settings)?;
        return verdicts.note_ties(&root.rows, &RecordSpan::All, &ties);
    }
    let keys = KeyList::of_rows(root, all, session, settings)?;
    let mut stored = StoredRows::look_up(&root.target.table, &keys, Vec::new(), session, budget(settings))?;
    let mut key = RowKey::of(root, session)?;
    all(&mut |row| {
        verdicts.note(row.record, stored.get(key.bytes(row.cells())?)?.is_some());
        Ok(())
    })
}
