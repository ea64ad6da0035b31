//! Parquet and Arrow files.

use std::io::Write;

use arrow_array::RecordBatch;
use arrow_ipc::writer::FileWriter;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use super::table::{Blocks, Table};
use crate::arrow::Exporter;
use crate::{Error, Result};

/// A row group is held in memory until it is complete.
const ROW_GROUP_BYTES: usize = 24 << 20;

fn exporter(table: &Table) -> Exporter {
    Exporter::new(table.columns.iter().map(|(field, storage)| (field.name(), *storage)), true)
}

fn batches(
    mut exporter: Exporter,
    table: &Table,
    blocks: &Blocks,
    mut write: impl FnMut(RecordBatch) -> Result<()>,
) -> Result<()> {
    table.rows(blocks, |row| exporter.push(row.iter().copied())?.map_or(Ok(()), &mut write))?;
    exporter.flush()?.map_or(Ok(()), write)
}

pub fn write_parquet(sink: impl Write + Send, table: &Table, blocks: &Blocks) -> Result<()> {
    let (exporter, properties) =
        (exporter(table), WriterProperties::builder().set_compression(Compression::SNAPPY).build());
    let mut writer = ArrowWriter::try_new(sink, exporter.schema(), Some(properties)).map_err(Error::run)?;
    batches(exporter, table, blocks, |batch| {
        writer.write(&batch).map_err(Error::run)?;
        if writer.in_progress_size() > ROW_GROUP_BYTES { writer.flush().map_err(Error::run) } else { Ok(()) }
    })?;
    writer.close().map(drop).map_err(Error::run)
}

pub fn write_arrow(sink: impl Write, table: &Table, blocks: &Blocks) -> Result<()> {
    let exporter = exporter(table);
    let mut writer = FileWriter::try_new(sink, &exporter.schema()).map_err(Error::run)?;
    batches(exporter, table, blocks, |batch| writer.write(&batch).map_err(Error::run))?;
    writer.finish().map_err(Error::run)
}
