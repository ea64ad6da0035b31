//! The latest keys stand in a hash table. Each time that is full they go to disk as a sorted run, and runs
//! of like size are merged. A Bloom filter spares most new keys the look at those.

use std::cmp::Ordering;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::sync::Arc;

use super::Budget;
use super::merge::{ENDED, Merge, SortedItems};
use super::run::Run;
use crate::Result;

const KEY_BYTES: usize = size_of::<u128>();
/// A free slot.
const EMPTY: u128 = 0;
const BUFFER_BYTES: usize = 64 << 10;
const FEWEST_SLOTS: usize = 8;

/// Tells at once whether a key has been seen. Keys are hashes, spread evenly over all 128 bits.
pub struct KeySet {
    budget: Budget,
    slots: Vec<u128>,
    filled: usize,
    runs: Vec<SortedKeys>,
    filter: Vec<FilterBlock>,
    page: Vec<u8>,
}

struct SortedKeys {
    run: Run,
    /// Where each page starts, and then where the last ends. A key's high bits give its page.
    page_starts: Vec<u64>,
}

/// The key's place among so many. A greater key never has an earlier one.
fn place(key: u128, places: usize) -> usize {
    (((key >> 64) * places as u128) >> 64) as usize
}

/// The slot that holds the key, or the empty one where it belongs.
fn probe(slots: &[u128], key: u128) -> usize {
    let mut at = place(key, slots.len());
    while slots[at] != key && slots[at] != EMPTY {
        at = if at + 1 == slots.len() { 0 } else { at + 1 };
    }
    at
}

/// A part of the filter, as large as what one read from memory brings.
#[derive(Clone, Default)]
#[repr(align(64))]
struct FilterBlock([u64; 8]);

impl FilterBlock {
    /// The four words and bits that stand for a key. Each takes nine of its low bits, as the high ones chose the block.
    fn marks(key: u128) -> [(usize, u64); 4] {
        [0, 9, 18, 27].map(|shift| (key >> shift) as usize).map(|field| (field / 64 % 8, 1 << (field % 64)))
    }

    fn add(&mut self, key: u128) {
        FilterBlock::marks(key).into_iter().for_each(|(word, bit)| self.0[word] |= bit);
    }

    fn may_hold(&self, key: u128) -> bool {
        FilterBlock::marks(key).into_iter().fold(0, |lacking, (word, bit)| lacking | bit & !self.0[word]) == 0
    }
}

impl KeySet {
    /// An empty set. It takes the whole of the budget.
    pub fn new(budget: Budget) -> KeySet {
        KeySet {
            budget,
            slots: vec![EMPTY; FEWEST_SLOTS],
            filled: 0,
            runs: Vec::new(),
            filter: Vec::new(),
            page: Vec::new(),
        }
    }

    /// Gives whether the key is new.
    #[inline]
    pub fn insert(&mut self, key: u128) -> Result<bool> {
        // Two values have a meaning of their own. A hash is as unlikely to be one of them as to meet another.
        let key = key.clamp(EMPTY + 1, ENDED - 1);
        self.try_insert(key).map_err(|error| self.budget.failure(error))
    }

    fn try_insert(&mut self, key: u128) -> io::Result<bool> {
        let at = probe(&self.slots, key);
        if self.slots[at] == key || self.is_on_disk(key)? {
            return Ok(false);
        }
        self.slots[at] = key;
        self.filled += 1;
        // Past three quarters, linear probing gets slow.
        if self.filled * 4 > self.slots.len() * 3 {
            let most = self.most_slots();
            if self.slots.len() < most { self.grow(most.min(self.slots.len() * 4)) } else { self.spill()? }
        }
        Ok(true)
    }

    /// Once keys are on disk, memory does more good in the filter, where each wrong answer costs reads.
    fn most_slots(&self) -> usize {
        let parts = if self.runs.is_empty() { 2 } else { 4 };
        (self.budget.limit() / parts / KEY_BYTES).max(FEWEST_SLOTS)
    }

    fn grow(&mut self, slots: usize) {
        for key in
            std::mem::replace(&mut self.slots, vec![EMPTY; slots]).into_iter().filter(|&key| key != EMPTY)
        {
            let at = probe(&self.slots, key);
            self.slots[at] = key;
        }
    }

    fn is_on_disk(&mut self, key: u128) -> io::Result<bool> {
        if !self.filter.get(place(key, self.filter.len())).is_some_and(|block| block.may_hold(key)) {
            return Ok(false);
        }
        for SortedKeys { run, page_starts } in &self.runs {
            let page = place(key, page_starts.len() - 1);
            self.page.resize((page_starts[page + 1] - page_starts[page]) as usize, 0);
            run.file.read_at(page_starts[page], &mut self.page)?;
            if self.page.as_chunks().0.contains(&key.to_be_bytes()) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn spill(&mut self) -> io::Result<()> {
        self.slots.retain(|&key| key != EMPTY);
        self.slots.shrink_to(self.budget.limit() / 4 / KEY_BYTES);
        self.slots.sort_unstable();
        // From now on the slots get a quarter of the budget, and the filter the rest.
        let blocks = (self.budget.limit() / 4 * 3 / size_of::<FilterBlock>()).max(1);
        self.filter.resize(blocks, FilterBlock::default());
        self.slots.iter().for_each(|&key| self.filter[place(key, blocks)].add(key));
        let mut count = self.slots.len() as u64;
        let mut sequences = Vec::new();
        // Each run that stays is over twice as long as the next, so there are only a few to look into.
        while let Some(keys) = self.runs.pop_if(|keys| keys.count() <= 2 * count) {
            count += keys.count();
            sequences.push(RisingKeys::OnDisk(BufReader::with_capacity(BUFFER_BYTES, keys.run)));
        }
        sequences.push(RisingKeys::InMemory(self.slots.iter()));
        self.runs.push(SortedKeys::write(Merge::new(sequences)?, count, &self.budget)?);
        self.slots.clear();
        self.slots.resize(self.most_slots(), EMPTY);
        self.slots.shrink_to_fit();
        self.filled = 0;
        Ok(())
    }
}

impl SortedKeys {
    fn write(mut keys: Merge<RisingKeys<'_>>, count: u64, budget: &Budget) -> io::Result<SortedKeys> {
        /// Keeps the list of pages within 8 MiB.
        const MOST_PAGES: u64 = 1 << 20;
        /// One read of 512 bytes then answers a look.
        const PAGE_KEYS: u64 = 32;
        let file = budget.create_file()?;
        let pages = (count / PAGE_KEYS).clamp(1, MOST_PAGES) as usize;
        let mut page_starts = Vec::with_capacity(pages + 1);
        let mut written = 0;
        let mut writer = BufWriter::with_capacity(BUFFER_BYTES, &file);
        while keys.least_prefix() != ENDED {
            let key = keys.least_prefix();
            keys.advance()?;
            page_starts.resize(place(key, pages) + 1, written);
            writer.write_all(&key.to_be_bytes())?;
            written += KEY_BYTES as u64;
        }
        writer.flush()?;
        drop(writer);
        page_starts.resize(pages + 1, written);
        Ok(SortedKeys { run: Run { file: Arc::new(file), bytes: 0..written }, page_starts })
    }

    fn count(&self) -> u64 {
        self.run.length() / KEY_BYTES as u64
    }
}

/// Keys to be merged. Each is its own prefix.
enum RisingKeys<'a> {
    InMemory(std::slice::Iter<'a, u128>),
    OnDisk(BufReader<Run>),
}

impl SortedItems for RisingKeys<'_> {
    #[inline]
    fn advance(&mut self) -> io::Result<u128> {
        match self {
            RisingKeys::InMemory(keys) => Ok(keys.next().copied().unwrap_or(ENDED)),
            RisingKeys::OnDisk(run) if run.buffer().is_empty() && run.get_ref().length() == 0 => Ok(ENDED),
            RisingKeys::OnDisk(run) => {
                let mut key = [0; KEY_BYTES];
                run.read_exact(&mut key)?;
                Ok(u128::from_be_bytes(key))
            }
        }
    }

    fn break_tie(&self, _other: &Self) -> Ordering {
        Ordering::Equal
    }
}

#[test]
fn a_key_is_new_once_whether_it_has_spilled_or_not() {
    let mut set = KeySet::new(super::budget::of(4_000));
    let mut seen = std::collections::HashSet::new();
    for number in 0..20_000u128 {
        let key = (number * number % 7919 + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15_F39C_C060_5CED_C835);
        assert_eq!(set.insert(key).unwrap(), seen.insert(key));
    }
    assert!((2..10).contains(&set.runs.len()));
}
