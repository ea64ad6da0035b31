//! A table of very many columns, most of whose values are null.

use std::sync::Arc;

use jsonmill_sdk::Value;

use super::{Parquet, ParquetFile};
use crate::Result;
use crate::arrow::Layout;
use crate::output::Commit;
use crate::output::columnar::BatchFile;
use crate::output::spooled::TableFile;

/// The footer has an entry for each column of each group, so a wide table's groups go by the values that are there.
const WIDE_GROUP_BYTES: usize = 32 << 20;
const WIDE_GROUP_ROWS: u32 = 1 << 17;

/// One column's values that aren't null, and their rows.
#[derive(Clone, Default)]
struct Sparse {
    rows: Vec<u32>,
    packed: Vec<u8>,
}

impl Sparse {
    fn values(&self, rows: u32) -> impl Iterator<Item = Value<'_>> {
        let mut present = self.rows.iter().zip(Value::unpack_all(&self.packed)).peekable();
        (0..rows)
            .map(move |row| present.next_if(|(own, _)| **own == row).map_or(Value::Null, |(_, value)| value))
    }
}

pub fn write_wide(file: &TableFile, format: &Parquet, commit: &mut Commit) -> Result<()> {
    let layout = Layout::new(
        file.table.columns.iter().map(|(field, storage)| (field.name(), *storage)),
        format.marks_json,
    );
    let parquet =
        Box::new(ParquetFile::new(file.create()?, Arc::new(layout), format.codec, &file.writing.pool)?);
    let end_group = |columns: &mut [Sparse], rows: u32| {
        for (column, sparse) in columns.iter_mut().map(std::mem::take).enumerate() {
            parquet.defer(sparse.packed.len(), move |columns| {
                columns.encode(column, &[columns.layout.array(column, sparse.values(rows))])
            });
        }
    };
    let mut columns = vec![Sparse::default(); file.table.columns.len()];
    let mut rows = 0;
    let mut bytes = 0;
    for block in file.blocks.all() {
        file.table.cells_of(&block?, |cells| {
            for &(column, value) in cells.iter().filter(|(_, value)| !value.is_null()) {
                let sparse = &mut columns[column];
                let before = sparse.packed.len();
                sparse.rows.push(rows);
                value.pack(&mut sparse.packed);
                bytes += size_of::<u32>() + sparse.packed.len() - before;
            }
            rows += 1;
            if bytes >= WIDE_GROUP_BYTES || rows == WIDE_GROUP_ROWS {
                end_group(&mut columns, rows);
                rows = 0;
                bytes = 0;
            }
            Ok(())
        })?;
    }
    if rows > 0 {
        end_group(&mut columns, rows);
    }
    commit.add(parquet.finish()?, file.rows)
}
