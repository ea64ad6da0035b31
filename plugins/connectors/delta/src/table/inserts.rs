//! Writes the rows that a change adds.

use delta_kernel::arrow::array::{ArrayRef, new_null_array};
use delta_kernel::arrow::row::{RowConverter, SortField};
use jsonmill_sdk::spill::{Budget, Sorter};
use jsonmill_sdk::{Error, Result, Settings};

use super::change::TableChange;
use crate::layout::Layout;
use crate::parquet::{DataWriter, FILE_ROWS};
use crate::spool::{Spool, SpooledBatch};
use crate::values::convert;

/// The rows of a partitioned table are sorted in this much memory, and else on disk.
const SORTED_BYTES: usize = 32 << 20;
/// Of the sorted rows, so many go to the writer at once.
const BATCH_BYTES: usize = 1 << 20;

pub struct Inserts<'c> {
    pub change: &'c TableChange,
    pub layout: &'c Layout,
    pub spool: &'c Spool,
    pub settings: &'c Settings,
}

impl<'c> Inserts<'c> {
    /// Runs of batches that can be written side by side, each about a file's worth. The rows keep their order, so
    /// keys that rise give files whose ranges don't overlap.
    pub fn shares(&self) -> Vec<&'c [SpooledBatch]> {
        let is_partitioned = !self.layout.partition_by.is_empty();
        let mut rows = 0;
        let ends_share = |batch: &SpooledBatch| {
            rows += batch.rows;
            let is_full = rows >= FILE_ROWS && !is_partitioned;
            if is_full {
                rows = 0;
            }
            is_full
        };
        self.change.inserted.split_inclusive(ends_share).collect()
    }

    pub fn write(&self, share: &[SpooledBatch], writer: &mut DataWriter) -> Result<()> {
        if !self.layout.partition_by.is_empty() {
            return self.write_by_partition(share, writer);
        }
        share.iter().try_for_each(|batch| writer.write(&self.arrays_of(batch)?))
    }

    /// All of the table's columns, as it stores them.
    fn arrays_of(&self, batch: &SpooledBatch) -> Result<Vec<ArrayRef>> {
        let batch = self.spool.read_batch(batch)?;
        let mut arrays = Vec::new();
        for column in &self.layout.columns {
            let Some(given) = batch.column_by_name(column.name()) else {
                arrays.push(new_null_array(&column.arrow_type, batch.num_rows()));
                continue;
            };
            let given_type = self.change.type_of(column.name())?;
            let stored = convert(given, Some(given_type), column.value_type, &column.arrow_type);
            arrays.push(stored.map_err(|error| column.blame(error))?);
        }
        Ok(arrays)
    }

    /// Sorting lets one file be open at a time, however many partitions there are.
    fn write_by_partition(&self, share: &[SpooledBatch], writer: &mut DataWriter) -> Result<()> {
        let places = self.layout.partition_by.iter().map(|name| self.layout.place_of(name));
        let places: Vec<usize> = places.collect::<Result<_>>()?;
        let fields = Vec::from_iter(
            self.layout.columns.iter().map(|column| SortField::new(column.arrow_type.clone())),
        );
        let partition_fields = places.iter().map(|&place| fields[place].clone()).collect();
        let partition_form = RowConverter::new(partition_fields).map_err(Error::fail)?;
        let row_form = RowConverter::new(fields).map_err(Error::fail)?;

        let mut sorter = Sorter::new(Budget::of_bytes(SORTED_BYTES, self.settings));
        for batch in share {
            let arrays = self.arrays_of(batch)?;
            let partition_arrays = Vec::from_iter(places.iter().map(|&place| arrays[place].clone()));
            let partitions = partition_form.convert_columns(&partition_arrays).map_err(Error::fail)?;
            let rows = row_form.convert_columns(&arrays).map_err(Error::fail)?;
            for (partition, row) in partitions.iter().zip(rows.iter()) {
                sorter.push(partition.data(), row.data())?;
            }
        }

        let parser = row_form.parser();
        let mut held = row_form.empty_rows(0, 0);
        let mut held_bytes = 0;
        let mut held_partition = Vec::new();
        sorter.drain(|partition, row| {
            if partition != held_partition || held_bytes >= BATCH_BYTES {
                writer.write(&row_form.convert_rows(&held).map_err(Error::fail)?)?;
                held.clear();
                held_bytes = 0;
            }
            if partition != held_partition {
                writer.end_file()?;
                held_partition = partition.to_vec();
            }
            held.push(parser.parse(row));
            held_bytes += row.len();
            Ok(())
        })?;
        writer.write(&row_form.convert_rows(&held).map_err(Error::fail)?)
    }
}
