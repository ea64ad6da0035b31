//! Parquet and Arrow files.

use std::io::Write;

use arrow_array::RecordBatch;
use arrow_ipc::writer::FileWriter;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowWriter, compute_leaves};
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use super::table::{Blocks, Table};
use crate::arrow::Exporter;
use crate::parallel::map_in_order;
use crate::{Error, Result};

/// A row group is held in memory while it is encoded. This many batches make about 12 MB.
const GROUP_BATCHES: usize = 6;
/// More would only wait for the one that reads the spool, each with a row group in memory.
const MOST_THREADS: usize = 3;

fn exporter(table: &Table) -> Exporter {
    Exporter::new(table.columns.iter().map(|(field, storage)| (field.name(), *storage)), true)
}

/// The spooled rows in batches, whose bounds depend on the rows alone.
fn batches(table: &Table, blocks: &Blocks) -> impl Iterator<Item = Result<RecordBatch>> + Send {
    let mut exporter = exporter(table);
    blocks.read().map(Some).chain([None]).flat_map(move |block| {
        let mut full = Vec::new();
        let read = match block {
            Some(block) => block.and_then(|block| {
                table
                    .rows_of(&block, |row| exporter.push(row.iter().copied()).map(|batch| full.extend(batch)))
            }),
            None => exporter.flush().map(|batch| full.extend(batch)),
        };
        full.into_iter().map(Ok).chain(read.err().map(Err))
    })
}

pub fn write_parquet(sink: impl Write + Send, table: &Table, blocks: &Blocks, threads: usize) -> Result<()> {
    let schema = exporter(table).schema();
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let (mut file, factory) = ArrowWriter::try_new(sink, schema.clone(), Some(properties))
        .and_then(ArrowWriter::into_serialized_writer)
        .map_err(Error::run)?;
    let (mut batches, mut numbers) = (batches(table, blocks), 0..);
    let next = || {
        let group = batches.by_ref().take(GROUP_BATCHES).collect::<Result<Vec<_>>>()?;
        Ok(numbers.next().filter(|_| !group.is_empty()).map(|number| (number, group)))
    };
    let encode = |(number, group): (usize, Vec<RecordBatch>)| {
        let columns = factory.create_column_writers(number)?.into_iter().zip(schema.fields()).enumerate();
        let chunks = columns.map(|(index, (mut writer, field))| {
            for batch in &group {
                compute_leaves(field, batch.column(index))?.iter().try_for_each(|leaf| writer.write(leaf))?;
            }
            writer.close()
        });
        chunks.collect::<parquet::errors::Result<Vec<_>>>()
    };
    let mut append = |chunks: Vec<ArrowColumnChunk>| {
        let mut group = file.next_row_group()?;
        chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group))?;
        group.close().map(drop)
    };
    map_in_order(
        threads.min(MOST_THREADS).min(blocks.blocks.len()),
        next,
        |group| encode(group).map_err(Error::run),
        |chunks| append(chunks).map_err(Error::run),
    )?;
    file.close().map(drop).map_err(Error::run)
}

pub fn write_arrow(sink: impl Write, table: &Table, blocks: &Blocks) -> Result<()> {
    let mut writer = FileWriter::try_new(sink, &exporter(table).schema()).map_err(Error::run)?;
    batches(table, blocks).try_for_each(|batch| writer.write(&batch?).map_err(Error::run))?;
    writer.finish().map_err(Error::run)
}
