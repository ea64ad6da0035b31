//! Holds what must wait, in memory while it is small and in a temporary file after that.

use std::io::Write;
use std::marker::PhantomData;

use jsonmill_abi::DocumentRef;
use jsonmill_runtime::batch::{Batch, Builder, Raw};
use jsonmill_runtime::driver::{origin_from_bytes, origin_to_bytes};
use jsonmill_runtime::temporary::TemporaryFile;
use jsonmill_sdk::{JsonText, Type, Value};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Result};

/// What a spool holds in memory before it opens a file.
const MEMORY_BYTES: usize = 2 << 20;
/// Once a spool has a file, this many bytes are worth a write of their own, which saves copying them.
const DIRECT_BYTES: usize = 32 << 10;
/// Values and rows are read back in blocks of about this size, which fit a core's cache.
const BLOCK_BYTES: usize = 256 << 10;

/// Where some bytes are in a spool.
#[derive(Clone, Copy, Default)]
pub struct Block {
    pub offset: u64,
    pub length: usize,
}

/// Bytes that are appended, and read back from anywhere.
#[derive(Default)]
pub struct Spool {
    file: Option<TemporaryFile>,
    bytes_on_disk: u64,
    /// The bytes that follow those.
    tail: Vec<u8>,
}

impl Spool {
    /// Gives the offset of the first part. The parts stay together, on disk or in memory.
    pub fn append(&mut self, parts: &[&[u8]]) -> Result<u64> {
        let offset = self.bytes_on_disk + self.tail.len() as u64;
        let bytes: usize = parts.iter().map(|part| part.len()).sum();
        let is_direct = self.file.is_some() && bytes >= DIRECT_BYTES;
        if !is_direct && self.tail.len() + bytes <= MEMORY_BYTES {
            for part in parts {
                self.tail.extend_from_slice(part);
            }
        } else {
            self.write_after_tail(parts).map_err(Error::spooling)?;
            self.bytes_on_disk = offset + bytes as u64;
        }
        Ok(offset)
    }

    fn write_after_tail(&mut self, parts: &[&[u8]]) -> std::io::Result<()> {
        let mut file: &TemporaryFile = match &mut self.file {
            Some(file) => file,
            none => none.insert(TemporaryFile::create_in(&std::env::temp_dir())?),
        };
        file.write_all(&self.tail)?;
        for part in parts {
            file.write_all(part)?;
        }
        self.tail.clear();
        Ok(())
    }

    /// The bytes must all come from one call of `append`.
    pub fn read(&self, Block { offset, length }: Block) -> Result<Vec<u8>> {
        if let Some(file) = &self.file
            && offset < self.bytes_on_disk
        {
            let mut bytes = vec![0; length];
            file.read_at(offset, &mut bytes).map_err(Error::spooling)?;
            return Ok(bytes);
        }
        let start = (offset - self.bytes_on_disk) as usize;
        Ok(self.tail[start..start + length].to_vec())
    }
}

/// Values that are appended, and read back in order any number of times.
pub struct Entries<T> {
    spool: Spool,
    blocks: Vec<Block>,
    /// The latest ones, each as a line of JSON. So are those in the blocks.
    tail: Vec<u8>,
    count: u64,
    kind: PhantomData<fn() -> T>,
}

impl<T> Default for Entries<T> {
    fn default() -> Self {
        Entries { spool: Spool::default(), blocks: Vec::new(), tail: Vec::new(), count: 0, kind: PhantomData }
    }
}

/// How far one reader of some [`Entries`] has got.
#[derive(Default)]
pub struct Bookmark {
    next_block: usize,
    block: Vec<u8>,
    offset: usize,
}

impl<T: Serialize + DeserializeOwned> Entries<T> {
    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn push(&mut self, entry: &T) -> Result<()> {
        serde_json::to_writer(&mut self.tail, entry).map_err(Error::spooling)?;
        self.tail.push(b'\n');
        self.count += 1;
        if self.tail.len() >= BLOCK_BYTES {
            self.blocks.push(Block { offset: self.spool.append(&[&self.tail])?, length: self.tail.len() });
            self.tail.clear();
        }
        Ok(())
    }

    /// The entry at the bookmark, which moves past it.
    pub fn read(&self, bookmark: &mut Bookmark) -> Result<Option<T>> {
        while bookmark.offset == bookmark.block.len() {
            bookmark.block = match self.blocks.get(bookmark.next_block) {
                Some(&block) => self.spool.read(block)?,
                None if bookmark.next_block == self.blocks.len() => self.tail.clone(),
                None => return Ok(None),
            };
            bookmark.next_block += 1;
            bookmark.offset = 0;
        }
        let rest = &bookmark.block[bookmark.offset..];
        let length = memchr::memchr(b'\n', rest).ok_or_else(|| Error::spooling("it was damaged"))?;
        bookmark.offset += length + 1;
        serde_json::from_slice(&rest[..length]).map(Some).map_err(Error::spooling)
    }

    pub fn iter(&self) -> impl Iterator<Item = Result<T>> {
        let mut bookmark = Bookmark::default();
        std::iter::from_fn(move || self.read(&mut bookmark).transpose())
    }
}

/// Batches, first in and first out. They are copied, so they keep no input buffer alive.
#[derive(Default)]
pub struct Queue {
    spool: Spool,
    blocks: Vec<Block>,
    /// For each block: how many rows had been pushed at its end.
    row_ends: Vec<u64>,
    popped: usize,
    columns: Vec<QueuedColumn>,
    /// Large documents stay where they are. A row holds the number of one.
    documents: Vec<DocumentRef>,
}

#[derive(Clone, Copy)]
struct QueuedColumn {
    column_type: Type,
    /// Whether its JSON has been checked in all rows.
    is_checked: bool,
}

impl QueuedColumn {
    fn builder(&self) -> Builder {
        let builder = Builder::new(self.column_type);
        if self.is_checked { builder } else { builder.unchecked() }
    }
}

impl Queue {
    /// Smaller documents are copied, since each handle may keep a file open.
    const COPIED_BYTES: u64 = 8 << 20;

    /// How many batches it would give.
    pub fn batches(&self) -> usize {
        self.blocks.len() - self.popped
    }

    /// A large batch comes back as several.
    pub fn push(&mut self, batch: &Batch) -> Result<()> {
        self.push_in_blocks(batch, BLOCK_BYTES)
    }

    pub fn push_whole(&mut self, batch: &Batch) -> Result<()> {
        self.push_in_blocks(batch, usize::MAX)
    }

    fn push_in_blocks(&mut self, batch: &Batch, block_bytes: usize) -> Result<()> {
        self.columns.resize(batch.columns.len(), QueuedColumn { column_type: Type::Json, is_checked: true });
        for (queued, column) in self.columns.iter_mut().zip(&batch.columns) {
            queued.column_type = column.column_type();
            // A document that is copied comes back as text, which may not be compact.
            queued.is_checked &= column.is_checked() && column.0.documents.is_empty();
        }
        let rows_before = self.row_ends.last().copied().unwrap_or(0);
        let mut block = Vec::new();
        for row in 0..batch.rows() {
            block.extend(origin_to_bytes(batch.origins[row]));
            for column in &batch.columns {
                match column.raw(row) {
                    Raw::Document(document) => self.pack_document(document, &mut block)?,
                    _ => column.get(row).pack(&mut block),
                }
            }
            if block.len() >= block_bytes || row + 1 == batch.rows() {
                self.blocks.push(Block { offset: self.spool.append(&[&block])?, length: block.len() });
                self.row_ends.push(rows_before + row as u64 + 1);
                block.clear();
            }
        }
        Ok(())
    }

    fn pack_document(&mut self, document: &DocumentRef, block: &mut Vec<u8>) -> Result<()> {
        let bytes = document.extent().bytes;
        if document.failure().is_empty() && (BLOCK_BYTES as u64..Queue::COPIED_BYTES).contains(&bytes) {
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
        if self.batches() == 0 {
            return Ok(None);
        }
        let batch = self.peek(0)?;
        self.popped += 1;
        if self.batches() == 0 {
            *self = Queue::default();
        }
        Ok(Some(batch))
    }

    /// The batch with the row that has this many before it, and the number of that batch's first row. Nothing
    /// must have been popped.
    pub fn find(&self, row: u64) -> Result<Option<(Batch, u64)>> {
        let place = self.row_ends.partition_point(|&end| end <= row);
        let Some(end) = self.row_ends.get(place) else { return Ok(None) };
        let batch = self.peek(place)?;
        let first = end - batch.rows() as u64;
        Ok(Some((batch, first)))
    }

    /// The batch that has this many before it.
    pub fn peek(&self, place: usize) -> Result<Batch> {
        let block = self.spool.read(self.blocks[self.popped + place])?;
        let mut builders = Vec::from_iter(self.columns.iter().map(QueuedColumn::builder));
        let mut origins = Vec::new();
        let mut rest = &block[..];
        while let Some((origin, values)) = rest.split_first_chunk() {
            origins.push(origin_from_bytes(*origin));
            rest = values;
            for (builder, column) in builders.iter_mut().zip(&self.columns) {
                match Value::unpack(&mut rest).ok_or_else(|| Error::spooling("it was damaged"))? {
                    // No JSON value is packed as an integer, so this is the number of a document.
                    Value::Integer(number) if column.column_type == Type::Json => {
                        builder.push_document(self.documents[number as usize].clone())
                    }
                    value => builder.push(value),
                };
            }
        }
        Ok(Batch { origins: origins.into(), columns: builders.iter_mut().map(Builder::finish).collect() })
    }
}
