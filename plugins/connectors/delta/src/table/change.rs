//! What a commit does to one table, in the form that is stored with it.

use std::collections::BTreeMap;

use delta_kernel::arrow::array::RecordBatch;
use jsonmill_sdk::connector::{LakeRows, ShapedColumn, TableShape};
use jsonmill_sdk::{Error, Result, Type, Value};
use serde::{Deserialize, Serialize};

use crate::decimals::DigitsNeeded;
use crate::layout::{DeltaColumn, Layout};
use crate::spool::{Spool, SpooledBatch};
use crate::values::{ArrayMaker, plain_type};

/// First the table gets its shape, then the stored rows with certain keys are deleted, and then rows are added.
#[derive(Serialize, Deserialize)]
pub struct TableChange {
    /// The columns that the table had when the host looked at it. None if there was no table.
    seen: Vec<ShapedColumn>,
    /// Told against those. The batches have the plain types of its columns.
    pub shape: TableShape,
    pub deleted_keys: Vec<SpooledBatch>,
    pub inserted: Vec<SpooledBatch>,
    /// For each column of big numbers, what its inserted values need.
    pub digits_needed: BTreeMap<String, DigitsNeeded>,
}

impl TableChange {
    /// One that leaves the table as it is.
    pub fn none(layout: &Layout) -> TableChange {
        let seen = Vec::from_iter(layout.columns.iter().map(DeltaColumn::kept));
        let mut shape = TableShape::default();
        shape.columns = seen.clone();
        shape.partition_by = layout.partition_by.clone();
        shape.keeps_rows = true;
        let digits_needed = BTreeMap::new();
        TableChange { seen, shape, deleted_keys: Vec::new(), inserted: Vec::new(), digits_needed }
    }

    pub fn is_none(&self) -> bool {
        let keeps_shape = self.shape.keeps_rows && self.shape.columns == self.seen;
        keeps_shape && self.deleted_keys.is_empty() && self.inserted.is_empty()
    }

    pub fn type_of(&self, name: &str) -> Result<Type> {
        let column = self.shape.columns.iter().find(|column| column.name == name);
        let value_type = column.and_then(|column| column.column_type);
        value_type
            .ok_or_else(|| Error::fail(format!("it has no column `{name}` of a type that jsonmill has")))
    }

    pub fn batch_of(&self, rows: &LakeRows) -> Result<RecordBatch> {
        let mut columns = Vec::new();
        for (place, name) in rows.names().iter().enumerate() {
            let mut maker = ArrayMaker::new(&plain_type(self.type_of(name)?), rows.count());
            for value in rows.column(place) {
                maker.push(value)?;
            }
            columns.push((name, maker.finish()?));
        }
        RecordBatch::try_from_iter(columns).map_err(Error::fail)
    }

    pub fn insert(&mut self, rows: &LakeRows, spool: &mut Spool) -> Result<()> {
        for (place, name) in rows.names().iter().enumerate() {
            if self.type_of(name)? != Type::BigNumber {
                continue;
            }
            let needed = self.digits_needed.entry(name.clone()).or_default();
            for value in rows.column(place) {
                if let Value::BigNumber(text) = value {
                    needed.add(text);
                }
            }
        }
        self.inserted.push(spool.append_batch(&self.batch_of(rows)?)?);
        Ok(())
    }

    /// The shape, told against a table that another writer may have made, changed or removed meanwhile. What they have
    /// done to the columns stays, unless this change is about the same column, or replaces the table.
    pub fn shape_against(&self, now: &Layout) -> TableShape {
        let mut shape = self.shape.clone();
        let is_made_by_both = self.seen.is_empty() && !now.columns.is_empty();
        shape.keeps_rows |= is_made_by_both;

        for column in &mut shape.columns {
            let was = self.seen.iter().find(|seen| Some(&seen.name) == column.source.as_ref());
            let is_retyped =
                was.is_none_or(|was| was.column_type != column.column_type || was.digits != column.digits);
            let mut source = was.and_then(|was| now.column(&was.name));
            // The other writer has added a column of the same name.
            if source.is_none() && shape.keeps_rows && !self.has_seen(&column.name) {
                source = now.column(&column.name);
            }
            column.source = source.map(|source| source.name().to_owned());
            if let Some(source) = source
                && (!is_retyped || was.is_none())
            {
                column.column_type = source.value_type;
                column.digits = source.digits;
            }
        }
        // Only its source could say how such a column is stored.
        shape.columns.retain(|column| column.column_type.is_some() || column.source.is_some());
        if !shape.keeps_rows || now.columns.is_empty() {
            return shape;
        }

        for column in &now.columns {
            if !self.has_seen(column.name())
                && !shape.columns.iter().any(|shaped| shaped.name == column.name())
            {
                shape.columns.push(column.kept());
            }
        }
        shape.partition_by.clear();
        for name in &now.partition_by {
            let shaped = shape.columns.iter().find(|column| column.source.as_ref() == Some(name));
            shape.partition_by.extend(shaped.map(|column| column.name.clone()));
        }
        shape
    }

    fn has_seen(&self, name: &str) -> bool {
        self.seen.iter().any(|seen| seen.name == name)
    }
}
