//! Serves the Parquet reader's many small reads from few large ones, since each is a request in a store.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use delta_kernel::parquet::errors::{ParquetError, Result};
use delta_kernel::parquet::file::reader::{ChunkReader, Length};
use jsonmill_sdk::connector::Folder;

use crate::parallel::locked;

/// The oldest blocks are dropped past this.
const HELD_BYTES: usize = 16 << 20;
/// A row group whose wanted columns are no larger is fetched at once, as ours all are.
const WHOLE_GROUP_BYTES: u64 = 12 << 20;
/// The end of a file is fetched first. It has the footer, and of a small file everything.
const TAIL_BYTES: u64 = 128 << 10;
/// A smaller request takes as long.
const LEAST_BLOCK_BYTES: u64 = 8 << 10;

#[derive(Clone)]
pub struct RangeReader {
    folder: Folder,
    name: Arc<str>,
    size: u64,
    blocks: Arc<Mutex<Blocks>>,
}

struct Blocks {
    /// By where they start in the file, oldest first.
    held: VecDeque<(u64, Bytes)>,
    /// What is fetched whole as soon as any of it is wanted.
    spans: Vec<Range<u64>>,
    /// How much is fetched anywhere else.
    block_bytes: u64,
}

impl RangeReader {
    pub fn new(folder: &Folder, name: &str, size: u64) -> RangeReader {
        let tail = size.saturating_sub(TAIL_BYTES)..size;
        let blocks = Blocks { held: VecDeque::new(), spans: vec![tail], block_bytes: LEAST_BLOCK_BYTES };
        RangeReader { folder: folder.clone(), name: name.into(), size, blocks: Arc::new(Mutex::new(blocks)) }
    }

    /// Says which column chunks of a row group will be read.
    pub fn expect_group(&self, chunks: &[Range<u64>]) {
        let mut blocks = locked(&self.blocks);
        // The columns are read side by side, so a block of each must fit.
        blocks.block_bytes = LEAST_BLOCK_BYTES.max((HELD_BYTES / 2 / chunks.len().max(1)) as u64);
        if chunks.iter().map(|chunk| chunk.end - chunk.start).sum::<u64>() > WHOLE_GROUP_BYTES {
            return;
        }
        let mut spans: Vec<Range<u64>> = Vec::new();
        for chunk in chunks {
            match spans.last_mut() {
                Some(span) if span.end == chunk.start => span.end = chunk.end,
                _ => spans.push(chunk.clone()),
            }
        }
        blocks.spans.extend(spans);
    }

    /// At least `length` bytes from `start`, and as many more as are at hand.
    fn fetch(&self, start: u64, length: usize) -> Result<Bytes> {
        let end = start.saturating_add(length as u64);
        if end > self.size {
            return Err(ParquetError::EOF("the file is shorter than its footer says".to_owned()));
        }
        let mut blocks = locked(&self.blocks);
        for (block_start, block) in blocks.held.iter().rev() {
            if *block_start <= start && end <= block_start + block.len() as u64 {
                return Ok(block.slice((start - block_start) as usize..));
            }
        }
        let mut range = match blocks.spans.iter().find(|span| span.start <= start && end <= span.end) {
            Some(span) => span.clone(),
            None => start..end.max(start + blocks.block_bytes),
        };
        range.end = range.end.min(self.size);

        let mut held_bytes = (range.end - range.start) as usize;
        held_bytes += blocks.held.iter().map(|(_, block)| block.len()).sum::<usize>();
        while held_bytes > HELD_BYTES
            && let Some((_, oldest)) = blocks.held.pop_front()
        {
            held_bytes -= oldest.len();
        }
        let read = self.folder.read(&self.name, range.clone());
        let block = Bytes::from(read.map_err(|error| ParquetError::External(Box::new(error)))?);
        blocks.held.push_back((range.start, block.clone()));
        Ok(block.slice((start - range.start) as usize..))
    }
}

impl Length for RangeReader {
    fn len(&self) -> u64 {
        self.size
    }
}

impl ChunkReader for RangeReader {
    type T = RangeCursor;

    fn get_read(&self, start: u64) -> Result<RangeCursor> {
        Ok(RangeCursor { reader: self.clone(), position: start, at_hand: Bytes::new() })
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        Ok(self.fetch(start, length)?.slice(..length))
    }
}

/// Reads on from some place, as for a page's header, whose length isn't known.
pub struct RangeCursor {
    reader: RangeReader,
    position: u64,
    at_hand: Bytes,
}

impl Read for RangeCursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.at_hand.is_empty() && self.position < self.reader.size {
            self.at_hand = self.reader.fetch(self.position, 1).map_err(io::Error::other)?;
        }
        let length = buffer.len().min(self.at_hand.len());
        buffer[..length].copy_from_slice(&self.at_hand.split_to(length));
        self.position += length as u64;
        Ok(length)
    }
}
