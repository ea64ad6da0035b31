//! Writes a table's data files.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::{SystemTime, UNIX_EPOCH};

use delta_kernel::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use delta_kernel::arrow::datatypes::{Field, Schema, SchemaRef};
use delta_kernel::engine::writer_options;
use delta_kernel::parquet::arrow::ArrowWriter;
use delta_kernel::parquet::basic::Compression;
use delta_kernel::parquet::file::properties::{EnabledStatistics, WriterProperties};
use jsonmill_sdk::connector::{Folder, NewFile};
use jsonmill_sdk::{Error, Result};
use serde_json::{Map, Value as Json, json};
use uuid::Uuid;

use super::partition::{partition_folder, partition_text};
use super::statistics::{describe, has_unordered_floats};
use crate::layout::Layout;
use crate::parallel::locked;

/// A file ends with the batch that reaches one of these. A merge rewrites whole files, so they are smaller than those
/// of a table that is only read.
pub const FILE_ROWS: u64 = 250_000;
pub const FILE_BYTES: u64 = 32 << 20;
/// A row group waits in memory until it is whole.
const GROUP_BYTES: usize = 8 << 20;
/// A column with more distinct values than this holds soon gives up its dictionary, which would only cost time.
const DICTIONARY_BYTES: usize = 64 << 10;
/// Of a text's bounds. It is enough for a UUID with a prefix.
const BOUND_BYTES: usize = 64;

/// It tells what a killed first run has left in a folder from somebody else's files.
pub const DATA_FILE_SUFFIX: &str = "-jsonmill.snappy.parquet";

/// What the log is to say of a new file, as a line of JSON. That is the smallest form for thousands of them.
pub struct AddedFile(pub String);

/// The files that no version of the table has yet. They are removed when this is dropped.
pub struct UnpublishedFiles {
    folder: Folder,
    names: Mutex<Vec<String>>,
}

impl UnpublishedFiles {
    pub fn new(folder: &Folder) -> UnpublishedFiles {
        UnpublishedFiles { folder: folder.clone(), names: Mutex::default() }
    }

    /// A vacuum with no retention takes files that are still on their way into the log.
    pub fn are_all_there(&self) -> Result<bool> {
        for name in locked(&self.names).iter() {
            if self.folder.find(name)?.is_none() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn keep(&self) {
        locked(&self.names).clear();
    }
}

impl Drop for UnpublishedFiles {
    fn drop(&mut self) {
        for name in locked(&self.names).iter() {
            // The rest would fail as slowly. No reader sees them, and a vacuum takes them.
            if self.folder.remove(name).is_err() {
                return;
            }
        }
    }
}

/// Takes batches with all of a table's columns, and writes as many files as they need.
pub struct DataWriter<'t> {
    layout: &'t Layout,
    files: &'t UnpublishedFiles,
    schema: SchemaRef,
    open: Option<OpenFile>,
    added: Vec<AddedFile>,
}

struct OpenFile {
    name: String,
    writer: ArrowWriter<NewFile>,
    partition: Map<String, Json>,
    rows: u64,
    unordered_columns: HashSet<String>,
}

impl<'t> DataWriter<'t> {
    pub fn new(layout: &'t Layout, files: &'t UnpublishedFiles) -> DataWriter<'t> {
        let mut fields = Vec::new();
        for column in layout.data_columns() {
            fields.push(Field::new(column.name(), column.arrow_type.clone(), column.field.nullable));
        }
        DataWriter { layout, files, schema: Arc::new(Schema::new(fields)), open: None, added: Vec::new() }
    }

    /// All rows until the next [`end_file`](Self::end_file) must be of one partition.
    pub fn write(&mut self, arrays: &[ArrayRef]) -> Result<()> {
        let rows = arrays.first().map_or(0, |array| array.len());
        if rows == 0 {
            return Ok(());
        }
        let mut file = match self.open.take() {
            Some(file) => file,
            None => self.begin_file(arrays)?,
        };
        let mut data = Vec::new();
        for (column, array) in self.layout.columns.iter().zip(arrays) {
            if !column.field.nullable && array.null_count() > 0 {
                return Err(column.blame(Error::fail("it is NOT NULL, and a row has no value for it")));
            }
            if has_unordered_floats(array) {
                file.unordered_columns.insert(column.name().to_owned());
            }
            if self.layout.partition_place(column).is_none() {
                data.push(array.clone());
            }
        }
        // Programs differ in the names of the inner fields of lists and maps.
        let options = RecordBatchOptions::new().with_match_field_names(false);
        let batch =
            RecordBatch::try_new_with_options(self.schema.clone(), data, &options).map_err(Error::fail)?;
        file.writer.write(&batch).map_err(Error::fail)?;
        file.rows += rows as u64;
        if file.writer.in_progress_size() >= GROUP_BYTES {
            file.writer.flush().map_err(Error::fail)?;
        }
        let is_full = file.rows >= FILE_ROWS || file.writer.bytes_written() as u64 >= FILE_BYTES;
        self.open = Some(file);
        if is_full { self.end_file() } else { Ok(()) }
    }

    fn begin_file(&self, arrays: &[ArrayRef]) -> Result<OpenFile> {
        let mut name = String::new();
        let mut partition = Map::new();
        for column in &self.layout.partition_by {
            let text = partition_text(&arrays[self.layout.place_of(column)?])?;
            name += &partition_folder(column, text.as_deref());
            partition.insert(column.clone(), text.into());
        }
        name += &format!("part-{}{DATA_FILE_SUFFIX}", Uuid::new_v4());

        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_dictionary_page_size_limit(DICTIONARY_BYTES)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_statistics_truncate_length(Some(BOUND_BYTES))
            .build();
        let options = writer_options().with_properties(properties);
        let new_file = self.files.folder.create(&name)?;
        let writer =
            ArrowWriter::try_new_with_options(new_file, self.schema.clone(), options).map_err(Error::fail)?;
        Ok(OpenFile { name, writer, partition, rows: 0, unordered_columns: HashSet::new() })
    }

    pub fn end_file(&mut self) -> Result<()> {
        let Some(mut file) = self.open.take() else { return Ok(()) };
        file.writer.flush().map_err(Error::fail)?;
        let statistics = describe(self.layout, file.writer.flushed_row_groups(), &file.unordered_columns);
        let size = file.writer.into_inner().map_err(Error::fail)?.commit()?;
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let added = json!({
            // The log has URIs, and `%` is the only character of our names that one must escape.
            "path": file.name.replace('%', "%25"),
            "partitionValues": file.partition,
            "size": size,
            "modificationTime": now.as_millis() as u64,
            "stats": statistics,
        });
        self.added.push(AddedFile(added.to_string()));
        locked(&self.files.names).push(file.name);
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<AddedFile>> {
        self.end_file()?;
        Ok(self.added)
    }
}
