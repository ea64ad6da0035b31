//! Collects encoded columns, and writes each row group once it has them all.

use std::collections::HashMap;

use parquet::arrow::arrow_writer::ArrowColumnChunk;
use parquet::basic::Compression;
use parquet::file::reader::Length;
use parquet::file::writer::SerializedFileWriter;

use super::text::TextChunk;
use crate::output::file::OutFile;

/// One column of one row group, encoded.
pub enum Chunk {
    Arrow(Box<ArrowColumnChunk>),
    Text(TextChunk),
}

impl Chunk {
    fn bytes(&self) -> usize {
        match self {
            Chunk::Arrow(chunk) => chunk.close().bytes_written as usize,
            Chunk::Text(chunk) => chunk.bytes.len() as usize,
        }
    }
}

pub enum Encoded {
    /// Some rows of a column, ahead of the rest of their group.
    Early { column: usize, pages: TextChunk },
    /// The group's next column has come early, and is complete.
    Complete,
    /// The group's next column.
    Whole(Chunk),
}

pub struct Groups {
    pub writer: SerializedFileWriter<OutFile>,
    compression: Compression,
    /// Of the row group that is next: by column.
    early: HashMap<usize, TextChunk>,
    /// Of that group: its first columns.
    chunks: Vec<Chunk>,
}

impl Groups {
    pub fn new(writer: SerializedFileWriter<OutFile>, compression: Compression) -> Groups {
        Groups { writer, compression, early: HashMap::new(), chunks: Vec::new() }
    }

    pub fn append(&mut self, encoded: Encoded) -> parquet::errors::Result<()> {
        match encoded {
            Encoded::Early { column, pages } => self.early.entry(column).or_default().append(pages),
            Encoded::Complete => self.chunks.extend(self.early.remove(&self.chunks.len()).map(Chunk::Text)),
            Encoded::Whole(chunk) => self.chunks.push(chunk),
        }
        if self.chunks.len() == self.writer.schema_descr().num_columns() {
            self.writer.inner_mut().expect(self.chunks.iter().map(Chunk::bytes).sum());
            let descriptors = self.writer.schema_descr().columns().to_vec();
            let mut group = self.writer.next_row_group()?;
            for (chunk, descriptor) in self.chunks.drain(..).zip(descriptors) {
                match chunk {
                    Chunk::Arrow(chunk) => chunk.append_to_row_group(&mut group)?,
                    Chunk::Text(chunk) => {
                        group.append_column(&chunk.bytes, chunk.describe(descriptor, self.compression)?)?
                    }
                }
            }
            group.close()?;
            self.writer.inner_mut().send_gathered();
        }
        Ok(())
    }
}
