//! Temporary storage for rows that must wait. Files here have no name, so nothing can leave them behind.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};

use jsonmill_abi::DocumentRef;
use jsonmill_sdk::host::{Batch, Builder, Raw, origin_from_bytes, origin_to_bytes};
use jsonmill_sdk::{JsonText, Type, Value};

use crate::{Error, Result};

/// What a spool holds in memory before it opens a file.
const MEMORY_BYTES: usize = 2 << 20;

#[cfg(unix)]
pub fn read_at(file: &File, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, buffer, offset)
}

#[cfg(windows)]
pub fn read_at(file: &File, mut offset: u64, mut buffer: &mut [u8]) -> io::Result<()> {
    use std::io::Seek;
    let position = (&*file).stream_position()?;
    while !buffer.is_empty() {
        match std::os::windows::fs::FileExt::seek_read(file, buffer, offset)? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            read => (offset, buffer) = (offset + read as u64, &mut buffer[read..]),
        }
    }
    (&*file).seek(io::SeekFrom::Start(position)).map(drop)
}

/// Bytes that are appended, and read back from anywhere.
#[derive(Default)]
pub struct Spool {
    file: Option<File>,
    on_disk: u64,
    tail: Vec<u8>,
}

impl Spool {
    /// Gives the offset of the first part. The parts stay together, on disk or in memory.
    pub fn append(&mut self, parts: &[&[u8]]) -> Result<u64> {
        let offset = self.on_disk + self.tail.len() as u64;
        let bytes: usize = parts.iter().map(|part| part.len()).sum();
        if self.tail.len() + bytes <= MEMORY_BYTES && (self.file.is_none() || bytes < MEMORY_BYTES / 64) {
            parts.iter().for_each(|part| self.tail.extend_from_slice(part));
            return Ok(offset);
        }
        let file = self.file.take().map_or_else(tempfile::tempfile, Ok).map_err(Error::spooling)?;
        let file = self.file.insert(file);
        [&self.tail[..]]
            .iter()
            .chain(parts)
            .try_for_each(|part| file.write_all(part))
            .map_err(Error::spooling)?;
        self.tail.clear();
        self.on_disk = offset + bytes as u64;
        Ok(offset)
    }

    /// The bytes must all come from one call of `append`.
    pub fn read(&self, offset: u64, length: usize) -> Result<Vec<u8>> {
        let Some(file) = self.file.as_ref().filter(|_| offset < self.on_disk) else {
            return Ok(self.tail[(offset - self.on_disk) as usize..][..length].to_vec());
        };
        let mut bytes = vec![0; length];
        read_at(file, offset, &mut bytes).map_err(Error::spooling)?;
        Ok(bytes)
    }
}

/// Batches, first in and first out. They are copied, so they keep no input buffer alive.
#[derive(Default)]
pub struct Queue {
    spool: Spool,
    blocks: VecDeque<(u64, usize)>,
    /// Each column's type, and whether its JSON has been checked in all rows.
    columns: Vec<(Type, bool)>,
    /// Large documents stay where they are. A row holds the number of one.
    documents: Vec<DocumentRef>,
}

impl Queue {
    const BLOCK_BYTES: usize = 256 << 10;
    /// Smaller documents are copied, since each handle may keep a file open.
    const COPIED_BYTES: u64 = 8 << 20;

    pub fn is_empty(&self) -> bool {
        self.blocks.is_empty()
    }

    pub fn push(&mut self, batch: &Batch) -> Result<()> {
        self.columns.resize(batch.columns.len(), (Type::Json, true));
        for (known, column) in self.columns.iter_mut().zip(&batch.columns) {
            *known = (column.column_type(), known.1 && column.is_checked() && column.0.documents.is_empty());
        }
        let mut block = Vec::new();
        for row in 0..batch.rows() {
            block.extend(origin_to_bytes(batch.origins[row]));
            for column in &batch.columns {
                match column.raw(row) {
                    Raw::Document(document) => self.pack_document(document, &mut block)?,
                    _ => column.get(row).pack(&mut block),
                }
            }
            if block.len() >= Queue::BLOCK_BYTES || row + 1 == batch.rows() {
                self.blocks.push_back((self.spool.append(&[&block])?, block.len()));
                block.clear();
            }
        }
        Ok(())
    }

    fn pack_document(&mut self, document: &DocumentRef, block: &mut Vec<u8>) -> Result<()> {
        let bytes = document.extent().bytes;
        if document.failure().is_empty() && (Queue::BLOCK_BYTES as u64..Queue::COPIED_BYTES).contains(&bytes)
        {
            let mut text = vec![0; bytes as usize];
            document.read_at(0, text.as_mut_slice().into()).into_result().map_err(Error::run)?;
            Value::Json(JsonText::trusted(&String::from_utf8(text).map_err(Error::run)?)).pack(block);
        } else {
            Value::Integer(self.documents.len() as i64).pack(block);
            self.documents.push(document.clone());
        }
        Ok(())
    }

    pub fn pop(&mut self) -> Result<Option<Batch>> {
        let Some((offset, length)) = self.blocks.pop_front() else { return Ok(None) };
        let block = self.spool.read(offset, length)?;
        let builder = |&(to, checked): &(Type, bool)| {
            if checked { Builder::new(to) } else { Builder::new(to).unchecked() }
        };
        let (mut builders, mut origins) = (Vec::from_iter(self.columns.iter().map(builder)), Vec::new());
        let mut rest = &block[..];
        while let Some((origin, values)) = rest.split_first_chunk() {
            origins.push(origin_from_bytes(*origin));
            rest = values;
            for (builder, (to, _)) in builders.iter_mut().zip(&self.columns) {
                match (Value::unpack(&mut rest).ok_or_else(|| Error::spooling("it was damaged"))?, to) {
                    (Value::Integer(number), Type::Json) => {
                        builder.push_document(self.documents[number as usize].clone())
                    }
                    (value, _) => builder.push(value),
                };
            }
        }
        if self.is_empty() {
            *self = Queue::default();
        }
        Ok(Some(Batch {
            origins: origins.into(),
            columns: builders.iter_mut().map(Builder::finish).collect(),
        }))
    }
}
