//! Parquet files. Each column of a row group is encoded on whichever thread is free. Text that needs no
//! dictionary is encoded as it comes, so that most bytes never wait for their group.

mod codec;
mod groups;
mod text;
mod wide;

use std::io;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type, TimestampMicrosecondType};
use arrow_array::{Array, ArrayRef};
use arrow_schema::{FieldRef, Schema};
use codec::Codec;
use groups::{Chunk, Encoded, Groups};
use parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowWriter, compute_leaves};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value as Json;
use text::TextColumn;

use crate::arrow::{Layout, Parts};
use crate::output::columnar::{BatchFile, BatchFormat, JsonAs, MOST_DENSE_COLUMNS, write_table};
use crate::output::encoders::Encoders;
use crate::output::file::OutFile;
use crate::output::spooled::{TableFile, TableFormat};
use crate::output::{Commit, OutputFormat, Planned, Wanted};
use crate::parallel::Pool;
use crate::{Error, Result};

#[derive(Deserialize, JsonSchema)]
pub struct WriteOptions {
    /// `string` leaves out the mark for JSON, which some readers refuse.
    json_as: Option<JsonAs>,
    /// How its pages are compressed. Default: `snappy`.
    compression: Option<Codec>,
}

pub struct ParquetOutput;

impl OutputFormat for ParquetOutput {
    fn plan(&self, options: Json, wanted: &Wanted) -> Result<Planned> {
        let options: WriteOptions = wanted.place.read(options)?;
        let parquet = Parquet {
            marks_json: options.json_as != Some(JsonAs::String),
            codec: options.compression.unwrap_or_default(),
        };
        Ok(Planned::batches(wanted.choice()?, parquet))
    }
}

/// A row group is held in memory until it is written. This many batches make about 12 MB before encoding.
const GROUP_BATCHES: usize = 6;

/// A column of numbers with more distinct values than this gains little from a dictionary, and making one is slow.
const DICTIONARY_BYTES: usize = 128 << 10;
/// A page is copied several times on its way through Snappy, and one of this size stays in the cache meanwhile.
const PAGE_BYTES: usize = 128 << 10;

struct Parquet {
    marks_json: bool,
    codec: Codec,
}

impl TableFormat for Parquet {
    const NEEDS_A_COLUMN: bool = true;

    fn write(&self, file: &TableFile, commit: &mut Commit) -> Result<()> {
        if file.table.columns.len() > MOST_DENSE_COLUMNS {
            wide::write_wide(file, self, commit)
        } else {
            write_table(self, file, commit)
        }
    }
}

impl BatchFormat for Parquet {
    const BYTES: usize = 14 << 20;

    fn marks_json(&self) -> bool {
        self.marks_json
    }

    fn start(&self, file: OutFile, layout: &Arc<Layout>, pool: &Arc<Pool>) -> Result<Box<dyn BatchFile>> {
        Ok(Box::new(ParquetFile::new(file, layout.clone(), self.codec, pool)?))
    }
}

struct ParquetFile {
    encoders: Encoders<Groups, Encoded>,
    columns: Arc<Columns>,
    /// By column, from the first batch on.
    waiting: Vec<Waiting>,
    /// Of the group so far.
    batches: usize,
}

/// What one column has of the group so far.
enum Waiting {
    /// The parts of each batch.
    Batches(Vec<Vec<ArrayRef>>),
    /// Nothing, since it is encoded early.
    Nothing,
}

/// What it takes to encode any column of one file.
struct Columns {
    layout: Arc<Layout>,
    properties: WriterProperties,
    codec: Codec,
}

impl Columns {
    /// `arrays` are the whole of the column in one row group.
    fn encode(&self, column: usize, arrays: &[ArrayRef]) -> Result<Chunk> {
        let field = &self.layout.schema.fields()[column];
        let properties =
            self.properties.clone().into_builder().set_dictionary_enabled(!seldom_repeat(arrays));
        let mut writer = column_writer(field, properties.build()).map_err(Error::run)?;
        for array in arrays {
            let leaves = compute_leaves(field, array).map_err(Error::run)?;
            leaves.iter().try_for_each(|leaf| writer.write(leaf)).map_err(Error::run)?;
        }
        writer.close().map(|chunk| Chunk::Arrow(Box::new(chunk))).map_err(Error::run)
    }

    fn encode_batches(&self, column: usize, batches: Vec<Vec<ArrayRef>>) -> Result<Chunk> {
        if let Some(text) = TextColumn::new(batches.iter().flatten()) {
            return text.encode(self.codec).map(Chunk::Text).map_err(Error::run);
        }
        let joined = batches.into_iter().map(|parts| self.layout.join_column(column, &parts));
        self.encode(column, &joined.collect::<Result<Vec<_>>>()?)
    }
}

/// Whether a sample of eight-byte values repeats less than it would if they all fitted a dictionary.
fn seldom_repeat(arrays: &[ArrayRef]) -> bool {
    const SAMPLE: usize = 1024;
    let step = arrays.iter().map(|array| array.len()).sum::<usize>().div_ceil(SAMPLE).max(1);
    let mut distinct = foldhash::HashSet::default();
    let mut seen = 0;
    for array in arrays {
        for row in (0..array.len()).step_by(step).filter(|&row| array.is_valid(row)) {
            distinct.insert(if let Some(integers) = array.as_primitive_opt::<Int64Type>() {
                integers.value(row)
            } else if let Some(times) = array.as_primitive_opt::<TimestampMicrosecondType>() {
                times.value(row)
            } else if let Some(numbers) = array.as_primitive_opt::<Float64Type>() {
                numbers.value(row).to_bits() as i64
            } else {
                return false;
            });
            seen += 1;
        }
    }
    // Among n draws from d values, about n² / 2d have been drawn before.
    (seen - distinct.len()) * 2 * (DICTIONARY_BYTES / size_of::<i64>()) < seen * seen
}

impl ParquetFile {
    fn new(file: OutFile, layout: Arc<Layout>, codec: Codec, pool: &Arc<Pool>) -> Result<ParquetFile> {
        let compression = codec.for_library().map_err(Error::run)?;
        let mut properties = WriterProperties::builder()
            .set_compression(compression)
            .set_data_page_size_limit(PAGE_BYTES)
            .set_dictionary_page_size_limit(DICTIONARY_BYTES);
        if layout.schema.fields().len() > MOST_DENSE_COLUMNS {
            properties =
                properties.set_statistics_enabled(EnabledStatistics::Chunk).set_offset_index_disabled(true);
        }
        let properties = properties.build();
        let writer = ArrowWriter::try_new(file, layout.schema.clone(), Some(properties.clone()));
        let (writer, _) = writer.and_then(ArrowWriter::into_serialized_writer).map_err(Error::run)?;
        let append = |groups: &mut Groups, encoded| groups.append(encoded).map_err(Error::run);
        let encoders = Encoders::new(Groups::new(writer, compression), pool, append);
        Ok(ParquetFile {
            encoders,
            columns: Arc::new(Columns { layout, properties, codec }),
            waiting: Vec::new(),
            batches: 0,
        })
    }

    /// Columns must come in order.
    fn defer(&self, bytes: usize, encode: impl FnOnce(&Columns) -> Result<Chunk> + Send + 'static) {
        let columns = self.columns.clone();
        self.encoders.defer(bytes, move || encode(&columns).map(Encoded::Whole));
    }

    fn end_group(&mut self) {
        self.batches = 0;
        for column in 0..self.waiting.len() {
            let Waiting::Batches(batches) = &mut self.waiting[column] else {
                self.encoders.defer(0, || Ok(Encoded::Complete));
                continue;
            };
            let batches = std::mem::take(batches);
            let bytes = batches.iter().map(|parts| bytes_of(parts)).sum();
            self.defer(bytes, move |columns| columns.encode_batches(column, batches));
        }
    }
}

/// About what the rows take.
fn bytes_of(parts: &[ArrayRef]) -> usize {
    let words = || parts.iter().map(|part| part.len() * size_of::<i64>()).sum();
    TextColumn::new(parts.iter()).map_or_else(words, |text| text.plain_bytes())
}

/// The library makes the writers of all of a file's columns at once, and each is large. So each column gets
/// the writer of a file that has no other.
fn column_writer(
    field: &FieldRef,
    properties: WriterProperties,
) -> parquet::errors::Result<ArrowColumnWriter> {
    let alone = ArrowWriter::try_new(io::sink(), Arc::new(Schema::new([field.clone()])), Some(properties))?;
    let (_, factory) = alone.into_serialized_writer()?;
    Ok(factory.create_column_writers(0)?.swap_remove(0))
}

impl BatchFile for ParquetFile {
    fn push(&mut self, batch: Parts) -> Result<()> {
        let codec = self.columns.codec;
        for column in 0..self.columns.layout.schema.fields().len() {
            let parts = batch.column(column);
            if self.waiting.len() == column {
                let is_early = TextColumn::new(parts.iter()).is_some_and(|text| text.seldom_repeats());
                self.waiting.push(if is_early { Waiting::Nothing } else { Waiting::Batches(Vec::new()) });
            }
            match &mut self.waiting[column] {
                Waiting::Batches(batches) => batches.push(parts),
                Waiting::Nothing => self.encoders.defer(bytes_of(&parts), move || {
                    let text = TextColumn::new(parts.iter())
                        .ok_or_else(|| Error::run("internal error: text has changed its type"))?;
                    Ok(Encoded::Early { column, pages: text.encode_plain(codec).map_err(Error::run)? })
                }),
            }
        }
        self.batches += 1;
        if self.batches == GROUP_BATCHES {
            self.end_group();
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<OutFile> {
        if self.batches > 0 {
            self.end_group();
        }
        self.encoders.finish()?.writer.into_inner().map_err(Error::run)
    }
}
