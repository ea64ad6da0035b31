//! The latest keys stand in a hash table. Each time that is full they go to disk as a sorted run, and runs
//! of like size are merged. A Bloom filter spares most new keys the look at those.

use std::hint::select_unpredictable;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::sync::Arc;

use super::Budget;
use super::run::Run;
use crate::Result;

const KEY_BYTES: usize = size_of::<u128>();
const EMPTY: u128 = 0;
/// Follows the last key of a run.
const END: u128 = u128::MAX;
const FEWEST_SLOTS: usize = 8;

/// Tells at once whether a key has been seen. Keys are hashes, spread evenly over all 128 bits.
pub struct KeySet {
    budget: Budget,
    slots: Vec<u128>,
    filled: usize,
    runs: Vec<SortedKeys>,
    filter: Vec<Block>,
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
struct Block([u64; 8]);

impl Block {
    /// The words and bits that stand for a key.
    fn marks(key: u128) -> [(usize, u64); 4] {
        [0, 9, 18, 27].map(|shift| (key >> shift) as usize).map(|field| (field / 64 % 8, 1 << (field % 64)))
    }

    fn add(&mut self, key: u128) {
        Block::marks(key).into_iter().for_each(|(word, bit)| self.0[word] |= bit);
    }

    fn may_hold(&self, key: u128) -> bool {
        Block::marks(key).into_iter().fold(0, |lacking, (word, bit)| lacking | bit & !self.0[word]) == 0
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
        self.try_insert(key.clamp(EMPTY + 1, END - 1)).map_err(|error| self.budget.failure(error))
    }

    fn try_insert(&mut self, key: u128) -> io::Result<bool> {
        let at = probe(&self.slots, key);
        if self.slots[at] == key || self.is_on_disk(key)? {
            return Ok(false);
        }
        self.slots[at] = key;
        self.filled += 1;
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
        let blocks = (self.budget.limit() / 4 * 3 / size_of::<Block>()).max(1);
        self.filter.resize(blocks, Block::default());
        self.slots.iter().for_each(|&key| self.filter[place(key, blocks)].add(key));
        let mut count = self.slots.len() as u64;
        let mut older = Vec::new();
        while let Some(keys) = self.runs.pop_if(|keys| keys.count() <= 2 * count) {
            count += keys.count();
            older.push(BufReader::with_capacity(1 << 16, keys.run));
        }
        self.runs.push(SortedKeys::write(merged(&self.slots, older)?, count, &self.budget)?);
        self.slots.clear();
        self.slots.resize(self.most_slots(), EMPTY);
        self.slots.shrink_to_fit();
        self.filled = 0;
        Ok(())
    }
}

impl SortedKeys {
    fn write(
        keys: impl Iterator<Item = io::Result<u128>>,
        count: u64,
        budget: &Budget,
    ) -> io::Result<SortedKeys> {
        const MOST_PAGES: u64 = 1 << 20;
        const PAGE_KEYS: u64 = 32;
        let file = budget.create_file()?;
        let pages = (count / PAGE_KEYS).clamp(1, MOST_PAGES) as usize;
        let mut page_starts = Vec::with_capacity(pages + 1);
        let mut written = 0;
        let mut writer = BufWriter::with_capacity(1 << 16, &file);
        for key in keys {
            let key = key?;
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

#[inline]
fn next_key(run: &mut BufReader<Run>) -> io::Result<u128> {
    if run.buffer().is_empty() && run.get_ref().length() == 0 {
        return Ok(END);
    }
    let mut key = [0; KEY_BYTES];
    run.read_exact(&mut key).map(|()| u128::from_be_bytes(key))
}

fn merged(
    latest: &[u128],
    mut older: Vec<BufReader<Run>>,
) -> io::Result<impl Iterator<Item = io::Result<u128>>> {
    let mut latest = latest.iter().copied();
    let mut heads = older.iter_mut().map(next_key).collect::<io::Result<Vec<_>>>()?;
    heads.push(latest.next().unwrap_or(END));
    Ok(std::iter::from_fn(move || {
        // Which run is next is a coin toss, so no branch asks.
        let mut least = END;
        let mut source = 0;
        for (number, &head) in heads.iter().enumerate() {
            source = select_unpredictable(head < least, number, source);
            least = select_unpredictable(head < least, head, least);
        }
        let next = older.get_mut(source).map_or_else(|| Ok(latest.next().unwrap_or(END)), next_key);
        (least != END).then(|| next.map(|next| std::mem::replace(&mut heads[source], next)))
    }))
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
