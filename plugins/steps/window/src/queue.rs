//! A first-in, first-out queue of byte records, whose middle is on disk when it is long.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;

use jsonmill_sdk::prelude::*;
use jsonmill_sorting::damaged_file;

/// Each record stands after its length.
const LENGTH_BYTES: usize = size_of::<u32>();

/// Its records are, from the oldest: the rest of `front`, the chunks in the file, and `back`.
pub struct SpillingQueue {
    front: Vec<u8>,
    /// How many bytes of `front` have been given out.
    taken: usize,
    back: Vec<u8>,
    /// `back` goes to the file once it is this long.
    chunk_bytes: usize,
    folder: PathBuf,
    /// Made when it is first needed, and without a name, so that nothing can leave it behind.
    file: Option<File>,
    chunk_lengths: VecDeque<usize>,
    read_offset: u64,
    write_offset: u64,
}

impl SpillingQueue {
    /// It holds about `memory_bytes`, and keeps the rest in `folder`.
    pub fn new(memory_bytes: usize, folder: PathBuf) -> SpillingQueue {
        SpillingQueue {
            front: Vec::new(),
            taken: 0,
            back: Vec::new(),
            // There are two buffers, and a growing vector reserves up to twice its length.
            chunk_bytes: memory_bytes / 4,
            folder,
            file: None,
            chunk_lengths: VecDeque::new(),
            read_offset: 0,
            write_offset: 0,
        }
    }

    /// Adds the record that `write` appends. It has been in the sorter, which takes none of 4 GiB.
    #[inline]
    pub fn push(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        let start = self.back.len();
        self.back.extend([0; LENGTH_BYTES]);
        write(&mut self.back);
        let length = (self.back.len() - start - LENGTH_BYTES) as u32;
        self.back[start..][..LENGTH_BYTES].copy_from_slice(&length.to_le_bytes());
        if self.back.len() >= self.chunk_bytes {
            self.write_chunk().map_err(|error| self.failure(error))?;
        }
        Ok(())
    }

    /// Takes the oldest record out.
    #[inline]
    pub fn pop(&mut self) -> Result<Option<&[u8]>> {
        if self.taken == self.front.len() {
            self.refill_front().map_err(|error| self.failure(error))?;
        }
        let Some((length, rest)) = self.front[self.taken..].split_first_chunk() else { return Ok(None) };
        let record = rest.get(..u32::from_le_bytes(*length) as usize).ok_or_else(damaged_file)?;
        self.taken += LENGTH_BYTES + record.len();
        Ok(Some(record))
    }

    pub fn clear(&mut self) {
        self.front.clear();
        self.taken = 0;
        self.back.clear();
        self.chunk_lengths.clear();
    }

    fn write_chunk(&mut self) -> io::Result<()> {
        // All that the file holds has been read, so its space can be used again.
        if self.chunk_lengths.is_empty() {
            self.read_offset = 0;
            self.write_offset = 0;
        }
        let file = match &mut self.file {
            Some(file) => file,
            None => self.file.insert(tempfile::tempfile_in(&self.folder)?),
        };
        file.seek(SeekFrom::Start(self.write_offset))?;
        file.write_all(&self.back)?;
        self.write_offset += self.back.len() as u64;
        self.chunk_lengths.push_back(self.back.len());
        self.back.clear();
        Ok(())
    }

    fn refill_front(&mut self) -> io::Result<()> {
        self.front.clear();
        self.taken = 0;
        if let Some(file) = &mut self.file
            && let Some(length) = self.chunk_lengths.pop_front()
        {
            self.front.resize(length, 0);
            file.seek(SeekFrom::Start(self.read_offset))?;
            file.read_exact(&mut self.front)?;
            self.read_offset += length as u64;
        } else {
            std::mem::swap(&mut self.front, &mut self.back);
        }
        Ok(())
    }

    #[cold]
    fn failure(&self, error: io::Error) -> Error {
        Error::fail(format!("can't keep rows in the temporary folder {}: {error}", self.folder.display()))
    }
}

#[test]
fn it_gives_what_a_queue_in_memory_gives() {
    for memory_bytes in [0, 200, 1 << 20] {
        let mut queue = SpillingQueue::new(memory_bytes, std::env::temp_dir());
        let mut model = VecDeque::new();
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
            } else {
                assert_eq!(queue.pop().unwrap(), model.pop_front().as_deref());
            }
        }
        assert_eq!(queue.file.is_some(), memory_bytes < 1 << 20);
    }
}
