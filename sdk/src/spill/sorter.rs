//! An external merge sort. Records are sorted in memory, written as a run whenever the budget is used up, and
//! merged at the end.

use std::io::{self, BufWriter, Write};
use std::sync::Arc;

use super::Budget;
use super::merge::Merge;
use super::run::{HEADER, PREFIX, RecordReader, Run, header, lengths, prefix_of, write_record};
use crate::{Code, Error, Result};

/// Records are kept in blocks, so that growing never copies them. Writes and reads have this size too.
const BLOCK_BYTES: usize = 256 << 10;
/// A smaller read would cost as much, since the system reads whole pages.
const LEAST_BUFFER_BYTES: usize = 4 << 10;
/// How many records are fetched from memory at once, about as many as a processor can wait for.
const WARMED_RECORDS: usize = 32;

/// Sorts byte strings by their keys. Equal keys that one sorter got keep their order.
///
/// [`Value::write_key`](crate::Value::write_key) makes keys, and [`Value::pack`](crate::Value::pack) values.
pub struct Sorter {
    pub(super) budget: Budget,
    pub(super) held: Held,
    pub(super) runs: Vec<Run>,
    /// The latest run that this very sorter wrote, whose file the next one joins.
    latest: Option<Run>,
}

/// The records in memory. Each has its header, the rest of its key and its value in a block.
#[derive(Clone, Default)]
pub(super) struct Held {
    blocks: Vec<Vec<u8>>,
    pub index: Vec<IndexEntry>,
    bytes: usize,
}

#[derive(Clone, Copy)]
pub(super) struct IndexEntry {
    pub prefix: [u64; 2],
    block: u32,
    offset: u32,
}

pub(super) struct Record<'a> {
    key_length: usize,
    pub suffix: &'a [u8],
    pub value: &'a [u8],
}

#[inline]
fn record<'a>(blocks: &'a [Vec<u8>], entry: &IndexEntry) -> Record<'a> {
    let bytes = &blocks[entry.block as usize][entry.offset as usize..];
    let [key_length, value_length] = lengths(bytes);
    let (suffix, rest) = bytes[HEADER..].split_at(key_length.saturating_sub(PREFIX));
    Record { key_length, suffix, value: &rest[..value_length] }
}

impl Held {
    #[inline]
    pub fn record(&self, entry: &IndexEntry) -> Record<'_> {
        record(&self.blocks, entry)
    }

    /// Has the processor fetch the first 64 bytes of a record, which may lie in two cache lines.
    #[inline]
    pub fn warm(&self, entry: &IndexEntry) {
        let bytes = &self.blocks[entry.block as usize][entry.offset as usize..];
        std::hint::black_box((bytes.first().copied(), bytes.get(63).copied()));
    }

    pub fn sort(&mut self) {
        let rest = |entry: &IndexEntry| {
            let Record { suffix, key_length, .. } = record(&self.blocks, entry);
            (suffix, key_length, entry.block, entry.offset)
        };
        // Comparing one number takes no branch, and settles nearly all.
        self.index.sort_unstable_by_key(|&IndexEntry { prefix: [high, low], .. }| {
            u128::from(high) << 64 | u128::from(low)
        });
        for tied in self.index.chunk_by_mut(|a, b| a.prefix == b.prefix).filter(|tied| tied.len() > 1) {
            tied.sort_unstable_by_key(rest);
        }
    }

    /// Gives each key, in two parts, and its value.
    fn drain<E>(mut self, mut each: impl FnMut([&[u8]; 2], &[u8]) -> Result<(), E>) -> Result<(), E> {
        self.sort();
        for entries in self.index.chunks(WARMED_RECORDS) {
            entries.iter().for_each(|entry| self.warm(entry));
            for entry in entries {
                let prefix = entry.prefix.map(u64::to_be_bytes);
                let record = self.record(entry);
                each([&prefix.as_flattened()[..record.key_length.min(PREFIX)], record.suffix], record.value)?;
            }
        }
        Ok(())
    }
}

impl Clone for Sorter {
    fn clone(&self) -> Sorter {
        Sorter { budget: self.budget.clone(), held: self.held.clone(), runs: self.runs.clone(), latest: None }
    }
}

impl Sorter {
    /// An empty sorter.
    pub fn new(budget: Budget) -> Sorter {
        Sorter { budget, held: Held::default(), runs: Vec::new(), latest: None }
    }

    /// Whether it has no record.
    pub fn is_empty(&self) -> bool {
        self.held.index.is_empty() && self.runs.is_empty()
    }

    /// Adds a record. One of 4 GiB is rejected.
    pub fn push(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        if key.len() + value.len() > u32::MAX as usize {
            return Err(Error::reject(Code::LIMIT, "a row of more than 4 GiB can't be held back"));
        }
        let prefix = prefix_of(key);
        let suffix = &key[key.len().min(PREFIX)..];
        let held = &mut self.held;
        let length = HEADER + suffix.len() + value.len();
        if held.blocks.last().is_none_or(|block| block.len() + length > block.capacity()) {
            held.blocks.push(Vec::with_capacity(length.max(BLOCK_BYTES.min(self.budget.limit()))));
        }
        let number = held.blocks.len() - 1;
        let block = &mut held.blocks[number];
        let prefix = [(prefix >> 64) as u64, prefix as u64];
        held.index.push(IndexEntry { prefix, block: number as u32, offset: block.len() as u32 });
        block.extend_from_slice(&header(key.len(), value.len()));
        block.extend_from_slice(suffix);
        block.extend_from_slice(value);
        held.bytes += length + size_of::<IndexEntry>();
        if self.budget.hold(held.bytes) { Ok(()) } else { self.spill() }
    }

    /// Takes over the records of another sorter.
    pub fn absorb(&mut self, mut other: Sorter) -> Result<()> {
        let Held { blocks, index, bytes } = std::mem::take(&mut other.held);
        let first_block = self.held.blocks.len() as u32;
        let moved = index.into_iter().map(|entry| IndexEntry { block: first_block + entry.block, ..entry });
        self.held.index.extend(moved);
        self.held.blocks.extend(blocks);
        self.held.bytes += bytes;
        self.runs.append(&mut other.runs);
        // Its share must be gone before this one is measured.
        drop(other);
        if self.budget.hold(self.held.bytes) { Ok(()) } else { self.spill() }
    }

    pub(super) fn spill(&mut self) -> Result<()> {
        self.write_run().map_err(|error| self.budget.failure(error))?;
        self.budget.hold(0);
        Ok(())
    }

    fn write_run(&mut self) -> io::Result<()> {
        let (file, start) = match self.latest.take() {
            Some(run) => (run.file, run.bytes.end),
            None => (Arc::new(self.budget.create_file()?), 0),
        };
        let mut writer = BufWriter::with_capacity(BLOCK_BYTES, &*file);
        let mut end = start;
        std::mem::take(&mut self.held)
            .drain(|key, value| write_record(&mut writer, key, value).map(|length| end += length))?;
        writer.flush()?;
        drop(writer);
        let run = Run { file, bytes: start..end };
        self.latest = Some(run.clone());
        self.runs.push(run);
        Ok(())
    }

    /// Gives every key and value in order, and leaves the sorter empty.
    pub fn drain(&mut self, mut each: impl FnMut(&[u8], &[u8]) -> Result<()>) -> Result<()> {
        if self.runs.is_empty() {
            let mut key = Vec::new();
            let drained = std::mem::take(&mut self.held).drain(|parts, value| {
                key.clear();
                parts.iter().for_each(|part| key.extend_from_slice(part));
                each(&key, value)
            });
            self.budget.hold(0);
            return drained;
        }
        self.spill()?;
        self.latest = None;
        // The buffers take an eighth of the budget together, since whoever drains the sorter needs memory too.
        let buffer_bytes = (self.budget.limit() / 8 / self.runs.len()).clamp(LEAST_BUFFER_BYTES, BLOCK_BYTES);
        let readers = self.runs.drain(..).map(|run| RecordReader::new(run, buffer_bytes)).collect();
        let failed = |error| self.budget.failure(error);
        let mut merge = Merge::new(readers).map_err(failed)?;
        while let Some((key, value)) = merge.least().key_and_value() {
            each(key, value)?;
            merge.advance().map_err(failed)?;
        }
        Ok(())
    }
}

#[test]
fn keys_of_any_length_sort_stably_in_memory_and_on_disk() {
    let key = |number: u32| {
        let mixed = number.wrapping_mul(2_654_435_761);
        let [filler, last] = [mixed >> 16, mixed >> 8].map(|bits| [0, 1, 0xFF][bits as usize % 3]);
        [vec![filler; mixed as usize % 20], vec![last; number as usize % 7 % 3]].concat()
    };
    let mut wanted: Vec<_> =
        (0..5000u32).map(|number| (key(number), number.to_le_bytes().to_vec())).collect();
    let pairs = wanted.clone();
    wanted.sort_by_key(|(key, _)| key.clone());
    for (limit, spills) in [(10_000, true), (1 << 20, false)] {
        let mut sorter = Sorter::new(super::budget::of(limit));
        let mut sorted = Vec::new();
        pairs.iter().for_each(|(key, value)| sorter.push(key, value).unwrap());
        assert_eq!(sorter.runs.len() > 10, spills);
        let drained = sorter.drain(|key, value| {
            sorted.push((key.to_vec(), value.to_vec()));
            Ok(())
        });
        assert!(drained.is_ok() && sorted == wanted && sorter.is_empty());
    }
}
