//! The rows of one version of a table, seen in a new shape, and less those that are being deleted.

use std::collections::BTreeMap;

use delta_kernel::arrow::array::{ArrayRef, BooleanArray, BooleanBufferBuilder, RecordBatch};
use delta_kernel::arrow::buffer::BooleanBuffer;
use delta_kernel::arrow::compute::filter_record_batch;
use jsonmill_sdk::connector::TableShape;
use jsonmill_sdk::{Error, Result};

use super::change::TableChange;
use super::keys::{KeyRanges, KeySet};
use super::reshaping::Reshaping;
use crate::layout::schema_of;
use crate::log::{DataFile, TableLog};
use crate::parallel;
use crate::parquet::{ParquetFile, ParquetRows, partition_array};
use crate::values::{TypedArray, convert, plain_type};

/// A file, and some of its rows.
#[derive(Clone)]
pub struct FileRows {
    pub file: DataFile,
    /// A bit for each row. Without them, all rows.
    pub picked: Option<BooleanBuffer>,
}

impl FileRows {
    pub fn count(&self) -> Option<u64> {
        match &self.picked {
            Some(picked) => Some(picked.count_set_bits() as u64),
            None => self.file.rows,
        }
    }
}

#[derive(Clone)]
pub struct StoredRows {
    pub log: TableLog,
    pub reshaping: Reshaping,
    /// By path, the files that may have held a deleted key, with the rows that they have left.
    pub searched: BTreeMap<String, FileRows>,
}

impl StoredRows {
    pub fn new(log: TableLog, shape: &TableShape) -> Result<StoredRows> {
        Ok(StoredRows { reshaping: Reshaping::new(&log.layout, shape)?, log, searched: BTreeMap::new() })
    }

    /// All files, each with the rows that it has left.
    pub fn all(&self) -> Result<Vec<FileRows>> {
        if !self.reshaping.keeps_rows {
            return Ok(Vec::new());
        }
        Ok(self.log.files(|_, _| true)?.into_iter().map(|file| self.left_in(file)).collect())
    }

    fn left_in(&self, file: DataFile) -> FileRows {
        self.searched.get(&file.path).cloned().unwrap_or(FileRows { file, picked: None })
    }

    /// Gives how many rows it has taken.
    pub fn delete(&mut self, keys: &RecordBatch, change: &TableChange) -> Result<u64> {
        let mut count = 0;
        for FileRows { file, picked: found } in self.locate(keys, change, &|_| true)? {
            let left = self.searched.entry(file.path.clone()).or_insert(FileRows { file, picked: None });
            if let Some(found) = found
                && found.count_set_bits() > 0
            {
                count += found.count_set_bits() as u64;
                left.picked = Some(both(!&found, left.picked.as_ref()));
            }
        }
        Ok(count)
    }

    /// The files whose bounds allow one of the keys, with the rows that have one.
    pub fn locate(
        &self,
        keys: &RecordBatch,
        change: &TableChange,
        is_searched: &dyn Fn(&DataFile) -> bool,
    ) -> Result<Vec<FileRows>> {
        if !self.reshaping.keeps_rows {
            return Ok(Vec::new());
        }
        let mut places = Vec::new();
        let mut key_columns = Vec::new();
        for (field, array) in keys.schema().fields().iter().zip(keys.columns()) {
            let place = self.reshaping.new.place_of(field.name())?;
            let column = &self.reshaping.new.columns[place];
            let value_type = column.known_type()?;
            // The types differ only if another writer has changed the column.
            let array = convert(
                array,
                Some(change.type_of(field.name())?),
                Some(value_type),
                &plain_type(value_type),
            );
            key_columns.push(TypedArray::new(&array.map_err(|error| column.blame(error))?, value_type)?);
            places.push(place);
        }

        let mut ranges = Vec::new();
        for (&place, values) in places.iter().zip(&key_columns) {
            // A new column is null in all stored rows, and no key is.
            let Some(source) = self.reshaping.source(place) else { return Ok(Vec::new()) };
            ranges.extend(KeyRanges::new(&self.reshaping.old, source, values));
        }
        let files = self.log.files(|file, bounds| {
            is_searched(file) && ranges.iter().all(|range| range.may_be_in(file, bounds))
        })?;
        drop(ranges);
        if files.is_empty() {
            return Ok(Vec::new());
        }

        let mut spellings = Vec::new();
        let set = KeySet::new(&key_columns, keys.num_rows(), &mut spellings);
        parallel::each(&files, |file| {
            let mut marks = BooleanBufferBuilder::new(0);
            let mut reader = self.read(FileRows { file: file.clone(), picked: None }, &places)?;
            while let Some(batch) = reader.next_values(&self.reshaping)? {
                set.mark(&batch.columns, batch.rows, &mut marks);
            }
            let left = self.searched.get(&file.path).and_then(|left| left.picked.as_ref());
            Ok(FileRows { file: file.clone(), picked: Some(both(marks.finish(), left)) })
        })
    }

    /// Starts to read the new shape's columns with these places.
    pub fn read(&self, rows: FileRows, places: &[usize]) -> Result<FileReader> {
        let old = &self.reshaping.old;
        let mut wanted = Vec::from_iter(places.iter().filter_map(|&place| self.reshaping.source(place)));
        wanted.retain(|source| old.partition_place(source).is_none());
        wanted.sort_by_key(|source| source.name());
        wanted.dedup_by_key(|source| source.name());
        // Some column must be read to count the rows.
        if wanted.is_empty() {
            wanted.extend(old.data_columns().next());
        }
        let schema = schema_of(wanted)?;
        let name = rows.file.name().map_err(|error| unreadable(&rows.file, error))?;
        let opened =
            ParquetFile::open(self.log.folder(), &name, rows.file.bytes).and_then(|file| file.read(schema));
        let batches = opened.map_err(|error| unreadable(&rows.file, error))?;
        Ok(FileReader { rows, places: places.to_vec(), batches, position: 0 })
    }
}

fn both(bits: BooleanBuffer, others: Option<&BooleanBuffer>) -> BooleanBuffer {
    match others {
        Some(others) => &bits & others,
        None => bits,
    }
}

fn unreadable(file: &DataFile, cause: impl std::fmt::Display) -> Error {
    Error::fail(format!("can't read its file {}: {cause}", file.path))
}

/// Gives the picked rows of one file, a batch at a time.
pub struct FileReader {
    rows: FileRows,
    places: Vec<usize>,
    batches: ParquetRows,
    /// How many of the file's rows have been read.
    position: usize,
}

pub struct TypedBatch {
    pub columns: Vec<TypedArray>,
    pub rows: usize,
}

impl FileReader {
    /// In the types that the new shape stores.
    pub fn next_arrays(&mut self, reshaping: &Reshaping) -> Result<Option<Vec<ArrayRef>>> {
        let Some(batch) = self.batches.next() else { return Ok(None) };
        let mut batch = batch.map_err(|error| unreadable(&self.rows.file, error))?;
        if let Some(picked) = &self.rows.picked {
            let bits = picked.slice(self.position, batch.num_rows());
            self.position += batch.num_rows();
            batch = filter_record_batch(&batch, &BooleanArray::from(bits)).map_err(Error::fail)?;
        }
        let mut arrays = Vec::new();
        for &place in &self.places {
            let mut stored = None;
            if let Some(source) = reshaping.source(place) {
                stored = match reshaping.old.partition_place(source) {
                    Some(at) => Some(partition_array(
                        source,
                        self.rows.file.partition[at].as_deref(),
                        batch.num_rows(),
                    )?),
                    None => batch.column_by_name(source.name()).cloned(),
                };
            }
            arrays.push(reshaping.carry(place, stored.as_ref(), batch.num_rows())?);
        }
        Ok(Some(arrays))
    }

    pub fn next_values(&mut self, reshaping: &Reshaping) -> Result<Option<TypedBatch>> {
        let Some(arrays) = self.next_arrays(reshaping)? else { return Ok(None) };
        let mut columns = Vec::new();
        for (&place, array) in self.places.iter().zip(&arrays) {
            columns.push(TypedArray::new(array, reshaping.new.columns[place].known_type()?)?);
        }
        Ok(Some(TypedBatch { columns, rows: arrays.first().map_or(0, |array| array.len()) }))
    }
}
