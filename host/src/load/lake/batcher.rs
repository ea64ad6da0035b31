//! Gathers rows for one call to a lake's plugin.

use jsonmill_abi::{Origin, View};
use jsonmill_runtime::batch::{Batch, Builder};
use jsonmill_sdk::Value;
use jsonmill_sdk::connector::LakeColumn;

use crate::Result;
use crate::load::database::{NamedRows, type_of};

/// Enough that a call costs little beside its rows, and few enough to stay in the processor's cache.
const BATCH_BYTES: usize = 1 << 20;

pub struct RowBatcher {
    names: Vec<String>,
    builders: Vec<Builder>,
    rows: usize,
    bytes: usize,
}

impl RowBatcher {
    pub fn new<'c>(columns: impl IntoIterator<Item = &'c LakeColumn>) -> Result<RowBatcher> {
        let mut batcher = RowBatcher { names: Vec::new(), builders: Vec::new(), rows: 0, bytes: 0 };
        for column in columns {
            batcher.names.push(column.name.clone());
            batcher.builders.push(Builder::new(type_of(column)?.column_type));
        }
        Ok(batcher)
    }

    /// The value must be null or of the column's type.
    #[inline]
    pub fn push(&mut self, column: usize, value: Value) {
        self.bytes += size_of::<View>() + self.builders[column].push(value);
    }

    /// After a value for each column.
    pub fn end_row(&mut self) {
        self.rows += 1;
    }

    /// Takes back the values since the last whole row.
    pub fn drop_row(&mut self) {
        for builder in &mut self.builders {
            builder.truncate(self.rows);
        }
    }

    pub fn is_full(&self) -> bool {
        self.bytes >= BATCH_BYTES
    }

    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }

    /// Leaves it empty.
    pub fn take(&mut self) -> NamedRows {
        let columns = self.builders.iter_mut().map(Builder::finish).collect();
        let batch = Batch { origins: vec![Origin::default(); self.rows].into(), columns };
        self.rows = 0;
        self.bytes = 0;
        NamedRows { names: self.names.clone(), batch }
    }
}
