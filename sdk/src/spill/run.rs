//! Sorted records in a temporary file.

use std::cmp::Ordering;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::ops::Range;
use std::sync::Arc;

use jsonmill_runtime::temporary::TemporaryFile;

use super::merge::{ENDED, SortedItems};

/// Each record starts with the lengths of its key and its value.
pub const HEADER: usize = 8;

/// How much of a key stands in the index, where it settles most comparisons without a cache miss.
pub const PREFIX: usize = 16;

/// The first bytes, filled up with zeros, as a number that orders as they do.
#[inline]
pub fn prefix_of(key: &[u8]) -> u128 {
    let word = |bytes: &[u8; 8]| u128::from(u64::from_be_bytes(*bytes));
    match (key.first_chunk(), key.first_chunk().zip(key.last_chunk())) {
        (Some(&all), _) => u128::from_be_bytes(all),
        // Overlapping loads, where a copy of unknown length would be a call.
        (None, Some((head, tail))) => word(head) << 64 | word(tail) << (8 * (PREFIX - key.len())),
        (None, None) => key.iter().rfold(0, |prefix, &byte| prefix >> 8 | u128::from(byte) << 120),
    }
}

pub fn header(key: usize, value: usize) -> [u8; HEADER] {
    (key as u64 | (value as u64) << 32).to_le_bytes()
}

#[inline]
pub fn lengths(record: &[u8]) -> [usize; 2] {
    std::array::from_fn(|half| u32::from_le_bytes(record.as_chunks().0[half]) as usize)
}

pub fn write_record(to: &mut impl Write, key: [&[u8]; 2], value: &[u8]) -> io::Result<u64> {
    let key_length = key[0].len() + key[1].len();
    [&header(key_length, value.len()), key[0], key[1], value]
        .iter()
        .try_for_each(|part| to.write_all(part))?;
    Ok((HEADER + key_length + value.len()) as u64)
}

/// Runs share files, so their number is not bound by the limit on open ones.
#[derive(Clone)]
pub struct Run {
    pub file: Arc<TemporaryFile>,
    pub bytes: Range<u64>,
}

impl Run {
    pub fn length(&self) -> u64 {
        self.bytes.end - self.bytes.start
    }
}

impl Read for Run {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.length().min(buffer.len() as u64);
        self.file.read_at(self.bytes.start, &mut buffer[..length as usize])?;
        self.bytes.start += length;
        Ok(length as usize)
    }
}

/// Reads a run's records one by one.
pub struct RecordReader {
    run: BufReader<Run>,
    /// The current key and value.
    record: Vec<u8>,
    /// `None` at the end.
    key_length: Option<usize>,
}

impl RecordReader {
    pub fn new(run: Run, most_buffer_bytes: usize) -> RecordReader {
        let buffer_bytes = run.length().min(most_buffer_bytes as u64) as usize;
        RecordReader {
            run: BufReader::with_capacity(buffer_bytes, run),
            record: Vec::new(),
            key_length: None,
        }
    }

    #[inline]
    pub fn key_and_value(&self) -> Option<(&[u8], &[u8])> {
        Some(self.record.split_at(self.key_length?))
    }
}

impl SortedItems for RecordReader {
    #[inline]
    fn advance(&mut self) -> io::Result<u128> {
        if self.run.fill_buf()?.is_empty() {
            self.key_length = None;
            return Ok(ENDED);
        }
        let mut header = [0; HEADER];
        self.run.read_exact(&mut header)?;
        let [key_length, value_length] = lengths(&header);
        self.record.resize(key_length + value_length, 0);
        self.run.read_exact(&mut self.record)?;
        self.key_length = Some(key_length);
        Ok(prefix_of(&self.record[..key_length]))
    }

    #[inline]
    fn break_tie(&self, other: &Self) -> Ordering {
        match (self.key_and_value(), other.key_and_value()) {
            (Some((key, _)), Some((other_key, _))) => key.cmp(other_key),
            // A key of sixteen bytes 0xFF has the prefix of the end.
            (own, other) => own.is_none().cmp(&other.is_none()),
        }
    }
}
