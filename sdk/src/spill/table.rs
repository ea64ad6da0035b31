//! A table is its records sorted by the hash of their key and then by position, and a directory of them.

use std::hash::BuildHasher;
use std::io::{self, BufReader, BufWriter, Write};
use std::ops::ControlFlow;
use std::sync::Arc;

use foldhash::quality::RandomState;

use super::run::{Head, Run, write_record};
use super::sorter::{Held, PREFIX};
use super::{Budget, Sorter};
use crate::Result;

/// Collects the keys and values of a [`Table`].
#[derive(Clone)]
pub struct TableBuilder {
    sorter: Sorter,
    hasher: RandomState,
    key: Vec<u8>,
}

/// Values by key, any number for each. Clones share them, in memory or on disk.
#[derive(Clone)]
pub struct Table {
    hasher: RandomState,
    records: Arc<Records>,
}

enum Records {
    InMemory {
        held: Held,
        /// Where each of these many equal ranges of hashes starts in the index, and then its end.
        starts: Vec<usize>,
    },
    OnDisk {
        run: Run,
        pages: Vec<Page>,
        page_bytes: usize,
        budget: Budget,
    },
}

struct Page {
    first_hash: u64,
    offset: u64,
}

fn range_of(hash: u64, ranges: usize) -> usize {
    ((u128::from(hash) * ranges as u128) >> 64) as usize
}

fn hash_in(key: &[u8]) -> u64 {
    u64::from_be_bytes(key.as_chunks().0[0])
}

impl TableBuilder {
    /// An empty one.
    pub fn new(budget: Budget) -> TableBuilder {
        TableBuilder { sorter: Sorter::new(budget), hasher: RandomState::default(), key: Vec::new() }
    }

    /// Adds a value. Those of one key are found in the order of their positions.
    pub fn insert(&mut self, key: &[u8], position: u64, value: &[u8]) -> Result<()> {
        self.key.clear();
        self.key
            .extend_from_slice([self.hasher.hash_one(key), position].map(u64::to_be_bytes).as_flattened());
        self.key.extend_from_slice(key);
        self.sorter.push(&self.key, value)
    }

    /// Takes over the values of a builder that began as a clone of the same one.
    pub fn absorb(&mut self, other: TableBuilder) -> Result<()> {
        self.sorter.absorb(other.sorter)
    }

    /// Makes the table, and leaves the builder empty.
    pub fn freeze(&mut self) -> Result<Table> {
        let records = if self.sorter.runs.is_empty() { self.in_memory() } else { self.on_disk()? };
        Ok(Table { hasher: self.hasher.clone(), records: Arc::new(records) })
    }

    fn in_memory(&mut self) -> Records {
        let mut held = std::mem::take(&mut self.sorter.held);
        held.sort();
        let (ranges, mut starts) = (held.index.len() / 2 + 1, Vec::new());
        for (at, entry) in held.index.iter().enumerate() {
            starts.resize(range_of(entry.prefix[0], ranges) + 1, at);
        }
        starts.resize(ranges + 1, held.index.len());
        Records::InMemory { held, starts }
    }

    fn on_disk(&mut self) -> Result<Records> {
        const MOST_PAGES: u64 = 1 << 20;
        self.sorter.spill()?;
        let budget = self.sorter.budget.clone();
        let failed = |error| budget.failure(error);
        let page_bytes = (self.sorter.runs.iter().map(Run::length).sum::<u64>() / MOST_PAGES).max(512);
        let file = budget.create_file().map_err(failed)?;
        let (mut writer, mut pages, mut end) =
            (BufWriter::with_capacity(1 << 18, &file), Vec::<Page>::new(), 0);
        self.sorter.drain(|key, value| {
            if pages.last().is_none_or(|page| end - page.offset >= page_bytes) {
                pages.push(Page { first_hash: hash_in(key), offset: end });
            }
            write_record(&mut writer, [key, &[]], value).map(|length| end += length).map_err(failed)
        })?;
        writer.flush().map_err(failed)?;
        drop(writer);
        let run = Run { file: Arc::new(file), bytes: 0..end };
        Ok(Records::OnDisk { run, pages, page_bytes: page_bytes as usize, budget })
    }
}

impl Table {
    /// Prepares to [`find`](Self::find) some dozens of keys. Their values then arrive from memory together,
    /// where each would otherwise be waited for alone.
    pub fn warm<'k>(&self, keys: impl Iterator<Item = &'k [u8]>) {
        let Records::InMemory { held, starts } = &*self.records else { return };
        let hashes = Vec::from_iter(keys.map(|key| self.hasher.hash_one(key)));
        let firsts = Vec::from_iter(hashes.iter().map(|&hash| starts[range_of(hash, starts.len() - 1)]));
        let nearest = firsts.iter().filter_map(|&first| held.index.get(first));
        std::hint::black_box(nearest.fold(0, |all, entry| all ^ entry.prefix[0]));
        for (&hash, &first) in hashes.iter().zip(&firsts) {
            if let Some(entry) = held.index[first..].iter().take(4).find(|entry| entry.prefix[0] >= hash) {
                held.warm(entry);
            }
        }
    }

    /// Shows each value of `key` to `each`, until that breaks.
    #[inline]
    pub fn find(&self, key: &[u8], mut each: impl FnMut(&[u8]) -> Result<ControlFlow<()>>) -> Result<()> {
        let hash = self.hasher.hash_one(key);
        match &*self.records {
            Records::InMemory { held, starts } => {
                let range = range_of(hash, starts.len() - 1);
                let near = &held.index[starts[range]..starts[range + 1]];
                let first = near.partition_point(|entry| entry.prefix[0] < hash);
                for entry in near[first..].iter().take_while(|entry| entry.prefix[0] == hash) {
                    let record = held.record(entry);
                    if record.suffix == key && each(record.value)?.is_break() {
                        break;
                    }
                }
            }
            Records::OnDisk { run, pages, page_bytes, budget } => {
                let page = pages.partition_point(|page| page.first_hash < hash).saturating_sub(1);
                let start = pages.get(page).map_or(0, |page| page.offset);
                let rest = Run { file: run.file.clone(), bytes: start..run.bytes.end };
                let (mut reader, mut head) =
                    (BufReader::with_capacity(2 * page_bytes, rest), Head::default());
                let failed = |error: io::Error| budget.failure(error);
                while head.read(&mut reader).map_err(failed)? && hash_in(&head.key) <= hash {
                    if head.key[PREFIX..] == *key && each(&head.value)?.is_break() {
                        break;
                    }
                }
            }
        }
        Ok(())
    }
}

#[test]
fn values_come_by_position_from_memory_and_from_disk() {
    for limit in [2_000, 1 << 20] {
        let mut even = TableBuilder::new(super::budget::of(limit));
        let mut odd = even.clone();
        for position in 0..3000u64 {
            let builder = if position % 2 == 0 { &mut even } else { &mut odd };
            builder.insert(&(position % 701).to_le_bytes(), position, &position.to_le_bytes()).unwrap();
        }
        odd.absorb(even).unwrap();
        let table = odd.freeze().unwrap();
        assert_eq!(matches!(*table.records, Records::OnDisk { .. }), limit == 2_000);
        for key in 0..800u64 {
            let mut found = Vec::new();
            let collect = |value: &[u8]| {
                found.push(u64::from_le_bytes(value.try_into().unwrap()));
                Ok(ControlFlow::Continue(()))
            };
            table.find(&key.to_le_bytes(), collect).unwrap();
            assert_eq!(found, Vec::from_iter((0..3000).filter(|position| position % 701 == key)));
        }
    }
}
