//! Adds rows to a table in a lake.

use jsonmill_sdk::Value;

use super::batcher::RowBatcher;
use super::fit::{ColumnFit, RowKey};
use super::keys::RowPicker;
use super::stored::StoredRows;
use crate::Result;
use crate::load::database::LakeSession;
use crate::load::prepared::PreparedTable;

/// Gives how many rows it has added. `carried` has, by their keys, the values of further columns.
pub fn insert(
    table: &PreparedTable,
    mut carried: Option<StoredRows>,
    rows: RowPicker,
    session: &mut LakeSession,
) -> Result<u64> {
    let name = &table.target.table;
    let mut fits = ColumnFit::of_table(table, session)?;
    let mut key = RowKey::of(table, session)?;
    let carried_columns = carried.iter().flat_map(|carried| &carried.columns);
    let mut batcher = RowBatcher::new(fits.iter().map(|fit| &fit.column).chain(carried_columns))?;
    let mut count = 0;
    rows(&mut |row| {
        for (column, (fit, &value)) in fits.iter_mut().zip(row.cells()).enumerate() {
            batcher.push(column, fit.apply(value)?);
        }
        if let Some(carried) = &mut carried {
            let further = fits.len()..fits.len() + carried.columns.len();
            let mut stored = carried.get(key.bytes(row.cells())?)?.into_iter().flatten();
            for column in further {
                batcher.push(column, stored.next().unwrap_or(Value::Null));
            }
        }
        batcher.end_row();
        count += 1;
        if batcher.is_full() { session.insert(name, &batcher.take()) } else { Ok(()) }
    })?;
    if !batcher.is_empty() {
        session.insert(name, &batcher.take())?;
    }
    Ok(count)
}
