//! Records in the order in which they came, with the middle of a long line of them on disk.

use std::collections::VecDeque;
use std::io::{self, Write};

use jsonmill_runtime::temporary::TemporaryFile;

use super::Budget;
use crate::{Code, Error, Result};

/// Each record stands after its length.
const LENGTH_BYTES: usize = size_of::<u32>();

/// A first-in, first-out queue of byte strings.
pub struct Queue {
    budget: Budget,
    /// The oldest records. Those of the file's chunks follow, and then those of `back`.
    front: Vec<u8>,
    /// How many bytes of `front` have been given out.
    taken: usize,
    back: Vec<u8>,
    /// `back` goes to the file once it is this long.
    chunk_bytes: usize,
    /// `None` while no chunk waits, so that the disk space of those that were read is given back.
    file: Option<TemporaryFile>,
    chunk_lengths: VecDeque<usize>,
    /// Where the next chunk starts in the file.
    offset: u64,
}

impl Queue {
    /// An empty queue. It takes the whole of the budget.
    pub fn new(budget: Budget) -> Queue {
        Queue {
            // There are two buffers, and a growing vector reserves up to twice its length.
            chunk_bytes: budget.limit() / 4,
            budget,
            front: Vec::new(),
            taken: 0,
            back: Vec::new(),
            file: None,
            chunk_lengths: VecDeque::new(),
            offset: 0,
        }
    }

    /// Adds the record that `write` appends. One of 4 GiB is rejected.
    #[inline]
    pub fn push(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        let start = self.back.len();
        self.back.extend([0; LENGTH_BYTES]);
        write(&mut self.back);
        let Ok(length) = u32::try_from(self.back.len() - start - LENGTH_BYTES) else {
            self.back.truncate(start);
            return Err(Error::reject(Code::LIMIT, "a row of more than 4 GiB can't be held back"));
        };
        self.back[start..][..LENGTH_BYTES].copy_from_slice(&length.to_le_bytes());
        if self.back.len() >= self.chunk_bytes {
            self.write_chunk().map_err(|error| self.budget.failure(error))?;
        }
        Ok(())
    }

    /// Takes the oldest record out.
    #[inline]
    pub fn pop(&mut self) -> Result<Option<&[u8]>> {
        if self.taken == self.front.len() {
            self.refill_front().map_err(|error| self.budget.failure(error))?;
        }
        let Some((length, rest)) = self.front[self.taken..].split_first_chunk() else { return Ok(None) };
        let record = rest.get(..u32::from_le_bytes(*length) as usize);
        let record = record.ok_or_else(|| self.budget.failure(io::ErrorKind::InvalidData.into()))?;
        self.taken += LENGTH_BYTES + record.len();
        Ok(Some(record))
    }

    /// Drops all records.
    pub fn clear(&mut self) {
        self.front.clear();
        self.taken = 0;
        self.back.clear();
        self.chunk_lengths.clear();
        self.file = None;
    }

    fn write_chunk(&mut self) -> io::Result<()> {
        let mut file = match &self.file {
            Some(file) => file,
            None => {
                self.offset = 0;
                &*self.file.insert(self.budget.create_file()?)
            }
        };
        file.write_all(&self.back)?;
        self.chunk_lengths.push_back(self.back.len());
        self.back.clear();
        Ok(())
    }

    fn refill_front(&mut self) -> io::Result<()> {
        self.front.clear();
        self.taken = 0;
        if let Some(file) = &self.file
            && let Some(length) = self.chunk_lengths.pop_front()
        {
            self.front.resize(length, 0);
            file.read_at(self.offset, &mut self.front)?;
            self.offset += length as u64;
        } else {
            std::mem::swap(&mut self.front, &mut self.back);
        }
        if self.chunk_lengths.is_empty() {
            self.file = None;
        }
        Ok(())
    }
}

#[test]
fn it_gives_what_a_queue_in_memory_gives() {
    for memory_bytes in [0, 200, 1 << 20] {
        let mut queue = Queue::new(super::budget::of(memory_bytes));
        let mut model = VecDeque::new();
        let mut has_spilled = false;
        for turn in 0..6000u32 {
            let chance = turn.wrapping_mul(2_654_435_761) >> 24;
            // Stretches in which it mostly grows alternate with those in which it runs empty.
            let pushes = chance % 4 > if turn / 300 % 2 == 0 { 0 } else { 2 };
            if turn % 1450 == 0 {
                queue.clear();
                model.clear();
            } else if pushes {
                let record = turn.to_le_bytes().repeat(chance as usize % 5);
                queue.push(|bytes| bytes.extend(&record)).unwrap();
                model.push_back(record);
                has_spilled |= queue.file.is_some();
            } else {
                assert_eq!(queue.pop().unwrap(), model.pop_front().as_deref());
            }
        }
        assert_eq!(has_spilled, memory_bytes < 1 << 20);
    }
}
