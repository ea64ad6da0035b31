//! A table is its records sorted by the hash of their key and then by position, and a directory of them.

use std::hash::BuildHasher;
use std::io::{BufWriter, Write};
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use foldhash::quality::RandomState;
use jsonmill_runtime::temporary::TemporaryFile;

use super::run::{HEADER, PREFIX, Run, lengths, write_record};
use super::sorter::Held;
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
    records: Arc<TableRecords>,
    latest: LatestPage,
}

enum TableRecords {
    InMemory { held: Held, directory: Directory },
    OnDisk(Pages),
}

/// Tells where in a sorted list a hash belongs, in one read from memory.
struct Directory {
    /// Where each of these many equal ranges of hashes starts in the list, and then its end.
    starts: Vec<usize>,
}

struct Pages {
    file: TemporaryFile,
    length: u64,
    list: Vec<Page>,
    directory: Directory,
    budget: Budget,
}

/// Whole records, up to the next page.
struct Page {
    last_hash: u64,
    offset: u64,
}

/// Rows with one key often come together, as the children of a parent do, and then share one read.
#[derive(Clone, Default)]
struct LatestPage {
    offset: Option<u64>,
    bytes: Vec<u8>,
}

impl Directory {
    fn new(hashes: impl ExactSizeIterator<Item = u64>) -> Directory {
        let count = hashes.len();
        // Two hashes to a range, on average.
        let ranges = count / 2 + 1;
        let mut starts = Vec::with_capacity(ranges + 1);
        for (at, hash) in hashes.enumerate() {
            starts.resize(range_of(hash, ranges) + 1, at);
        }
        starts.resize(ranges + 1, count);
        Directory { starts }
    }

    /// All before these places are less than `hash`, and all after them greater.
    #[inline]
    fn near(&self, hash: u64) -> Range<usize> {
        let range = range_of(hash, self.starts.len() - 1);
        self.starts[range]..self.starts[range + 1]
    }
}

impl Pages {
    fn read<'a>(&self, page: Range<u64>, latest: &'a mut LatestPage) -> Result<&'a [u8]> {
        if latest.offset.take() != Some(page.start) {
            latest.bytes.resize((page.end - page.start) as usize, 0);
            self.file.read_at(page.start, &mut latest.bytes).map_err(|error| self.budget.failure(error))?;
        }
        latest.offset = Some(page.start);
        Ok(&latest.bytes)
    }

    fn find(
        &self,
        hash: u64,
        key: &[u8],
        latest: &mut LatestPage,
        mut each: impl FnMut(&[u8]) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let near = self.directory.near(hash);
        let first = near.start + self.list[near].partition_point(|page| page.last_hash < hash);
        for (number, page) in self.list.iter().enumerate().skip(first) {
            let end = self.list.get(number + 1).map_or(self.length, |next| next.offset);
            let mut rest = self.read(page.offset..end, latest)?;
            while !rest.is_empty() {
                let [key_length, value_length] = lengths(rest);
                let (record, after) = rest[HEADER..].split_at(key_length + value_length);
                let (own_key, value) = record.split_at(key_length);
                if hash_in(own_key) == hash && own_key[PREFIX..] == *key && each(value)?.is_break() {
                    return Ok(());
                }
                rest = after;
            }
            if page.last_hash > hash {
                break;
            }
        }
        Ok(())
    }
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
        Ok(Table { hasher: self.hasher.clone(), records: Arc::new(records), latest: LatestPage::default() })
    }

    fn in_memory(&mut self) -> TableRecords {
        let mut held = std::mem::take(&mut self.sorter.held);
        held.sort();
        let directory = Directory::new(held.index.iter().map(|entry| entry.prefix[0]));
        TableRecords::InMemory { held, directory }
    }

    fn on_disk(&mut self) -> Result<TableRecords> {
        /// Keeps the list of pages within 16 MiB.
        const MOST_PAGES: u64 = 1 << 20;
        /// A look reads a whole page, so pages are as small as is worth a read.
        const LEAST_PAGE_BYTES: u64 = 512;
        const BUFFER_BYTES: usize = 256 << 10;
        self.sorter.spill()?;
        let budget = self.sorter.budget.clone();
        let failed = |error| budget.failure(error);
        let page_bytes =
            (self.sorter.runs.iter().map(Run::length).sum::<u64>() / MOST_PAGES).max(LEAST_PAGE_BYTES);
        let file = budget.create_file().map_err(failed)?;
        let mut writer = BufWriter::with_capacity(BUFFER_BYTES, &file);
        let mut pages = Vec::<Page>::new();
        let mut end = 0;
        self.sorter.drain(|key, value| {
            match pages.last_mut() {
                Some(page) if end - page.offset < page_bytes => page.last_hash = hash_in(key),
                _ => pages.push(Page { last_hash: hash_in(key), offset: end }),
            }
            write_record(&mut writer, [key, &[]], value).map(|length| end += length).map_err(failed)
        })?;
        writer.flush().map_err(failed)?;
        drop(writer);
        let directory = Directory::new(pages.iter().map(|page| page.last_hash));
        Ok(TableRecords::OnDisk(Pages { file, length: end, list: pages, directory, budget }))
    }
}

impl Table {
    /// Prepares to [`find`](Self::find) some dozens of keys. Their values then arrive from memory together,
    /// where each would otherwise be waited for alone.
    pub fn warm<'k>(&self, keys: impl Iterator<Item = &'k [u8]>) {
        let (TableRecords::InMemory { directory, .. } | TableRecords::OnDisk(Pages { directory, .. })) =
            &*self.records;
        let hashes = Vec::from_iter(keys.map(|key| self.hasher.hash_one(key)));
        let firsts = Vec::from_iter(hashes.iter().map(|&hash| directory.near(hash).start));
        let held = match &*self.records {
            TableRecords::InMemory { held, .. } => held,
            TableRecords::OnDisk(pages) => {
                let nearest = firsts.iter().filter_map(|&first| pages.list.get(first));
                std::hint::black_box(nearest.fold(0, |all, page| all ^ page.last_hash));
                return;
            }
        };
        let nearest = firsts.iter().filter_map(|&first| held.index.get(first));
        std::hint::black_box(nearest.fold(0, |all, entry| all ^ entry.prefix[0]));
        for (&hash, &first) in hashes.iter().zip(&firsts) {
            // A range seldom has more than four.
            if let Some(entry) = held.index[first..].iter().take(4).find(|entry| entry.prefix[0] >= hash) {
                held.warm(entry);
            }
        }
    }

    /// Shows each value of `key` to `each`, until that breaks.
    #[inline]
    pub fn find(&mut self, key: &[u8], mut each: impl FnMut(&[u8]) -> Result<ControlFlow<()>>) -> Result<()> {
        let hash = self.hasher.hash_one(key);
        match &*self.records {
            TableRecords::InMemory { held, directory } => {
                let near = &held.index[directory.near(hash)];
                let first = near.partition_point(|entry| entry.prefix[0] < hash);
                for entry in near[first..].iter().take_while(|entry| entry.prefix[0] == hash) {
                    let record = held.record(entry);
                    if record.suffix == key && each(record.value)?.is_break() {
                        break;
                    }
                }
                Ok(())
            }
            TableRecords::OnDisk(pages) => pages.find(hash, key, &mut self.latest, each),
        }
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
        let mut table = odd.freeze().unwrap();
        assert_eq!(matches!(*table.records, TableRecords::OnDisk(_)), limit == 2_000);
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

#[test]
fn a_key_may_fill_many_pages_and_a_value_exceed_one() {
    let count_of = |key: u8| if key % 50 == 7 { 400 } else { usize::from(key % 3) };
    let value_of = |key: u8| vec![key; if key % 40 == 1 { 5000 } else { 3 }];
    let mut builder = TableBuilder::new(super::budget::of(2_000));
    for key in 0..=255 {
        (0..count_of(key))
            .for_each(|position| builder.insert(&[key], position as u64, &value_of(key)).unwrap());
    }
    let mut table = builder.freeze().unwrap();
    // Twice each, since the second look may start from the page that the first has left.
    for key in (0..=255).flat_map(|key| [key; 2]) {
        let mut found = Vec::new();
        let collect = |value: &[u8]| {
            found.push(value.to_vec());
            Ok(ControlFlow::Continue(()))
        };
        table.find(&[key], collect).unwrap();
        assert_eq!(found, vec![value_of(key); count_of(key)]);
    }
}
