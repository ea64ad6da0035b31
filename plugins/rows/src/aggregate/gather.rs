//! Takes rows into their groups, on all threads at once.
//!
//! A clone keeps the first groups that it meets to itself, so a job with few groups shares nothing. Rows of
//! further groups wait in a queue for each shard of one shared table, which is locked once for a whole queue.
//! A shard that outgrows its memory goes to a sorter, and so do the operands of `distinct` functions.

use std::hash::BuildHasher;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use foldhash::HashSet;
use foldhash::quality::RandomState;
use jsonmill_expr::{Tally, Total};
use jsonmill_sdk::Settings;
use jsonmill_sdk::prelude::*;
use jsonmill_sdk::spill::{Budget, Sorter};

use super::groups::{Groups, Sighting, take};

const SHARDS: usize = 64;
const OWN_GROUPS: usize = 2048;
const OWN_BYTES: usize = 1 << 20;
const QUEUE_BYTES: usize = 8 << 10;

/// After this many misses, only one row in as many looks among a clone's own groups, which keeps those out of the cache.
const PATIENCE: usize = 32;

#[derive(Clone)]
pub struct Gatherer {
    totals: Arc<[Total]>,
    hasher: RandomState,
    own: Groups,
    /// Rows in a row that `own` has had no place for.
    misses: usize,
    /// One for each shard.
    queues: Vec<Queue>,
    shards: Arc<[Mutex<Groups>]>,
    shard_bytes: usize,
    spilled: Spilled,
}

/// Rows that wait for their shard.
#[derive(Clone, Default)]
struct Queue {
    hashes: Vec<u64>,
    /// For each row: a sighting, and for each total a flag and any operand.
    packed: Vec<u8>,
}

/// What the sorter holds. Its keys are a group's key and a tag, so that a group's records come out together.
#[derive(Clone)]
pub struct Spilled {
    sorter: Sorter,
    /// The operands that were spilled lately, which later rows of this clone needn't repeat.
    recent: HashSet<Box<[u8]>>,
    recent_bytes: usize,
    key: Vec<u8>,
    value: Vec<u8>,
}

/// Where the groups are once all rows are in.
pub enum Gathered {
    InMemory(Vec<Groups>),
    Spilled(Box<Spilled>),
}

/// A sighting and its tallies.
const TALLIES: u8 = 0;
/// One operand of a `distinct` function: the total's number, the position and the value.
const OPERAND: u8 = 1;

fn shard_of(hash: u64) -> usize {
    (hash >> 32) as usize % SHARDS
}

fn lock(shard: &Mutex<Groups>) -> MutexGuard<'_, Groups> {
    shard.lock().unwrap_or_else(PoisonError::into_inner)
}

fn damaged() -> Error {
    Error::fail("a temporary file was damaged")
}

impl Gatherer {
    pub fn new(totals: Arc<[Total]>, settings: &Settings) -> Gatherer {
        let quarter = settings.memory_bytes / 4;
        let sorter = Sorter::new(Budget::of_bytes(quarter, settings));
        Gatherer {
            hasher: RandomState::default(),
            own: Groups::new(totals.len()),
            misses: 0,
            queues: vec![Queue::default(); SHARDS],
            shards: (0..SHARDS).map(|_| Mutex::new(Groups::new(totals.len()))).collect(),
            shard_bytes: quarter / SHARDS * 3,
            spilled: Spilled {
                sorter,
                recent: HashSet::default(),
                recent_bytes: 0,
                key: Vec::new(),
                value: Vec::new(),
            },
            totals,
        }
    }

    /// `operands` has a value for each total, which counts where `present` says so.
    #[inline]
    pub fn add(&mut self, seen: Sighting<'_>, operands: &[Value<'_>], present: &mut [bool]) -> Result<()> {
        for (index, total) in self.totals.iter().enumerate() {
            if total.is_distinct() && std::mem::take(&mut present[index]) {
                self.spilled.push_operand(seen, index, operands[index])?;
            }
        }
        let hash = self.hasher.hash_one(seen.key);
        let looks = self.misses < PATIENCE || self.misses.is_multiple_of(PATIENCE);
        let own = if looks { self.own.find(hash, seen.key) } else { None };
        if let Some(id) = own.or_else(|| (self.own.len() < OWN_GROUPS).then(|| self.own.enter(hash, seen))) {
            for (index, total) in self.totals.iter().enumerate().filter(|(index, _)| present[*index]) {
                self.own.update(id, index, |tally| total.add(tally, seen.position, operands[index]));
            }
            self.misses = 0;
            return if self.own.bytes() > OWN_BYTES { self.share_own() } else { Ok(()) };
        }
        self.misses += 1;
        let Queue { hashes, packed: queue } = &mut self.queues[shard_of(hash)];
        hashes.push(hash);
        seen.pack(queue);
        for (operand, &is_present) in operands.iter().zip(&*present) {
            queue.push(is_present.into());
            if is_present {
                operand.pack(queue);
            }
        }
        if queue.len() >= QUEUE_BYTES { self.empty_queue(shard_of(hash)) } else { Ok(()) }
    }

    fn empty_queue(&mut self, number: usize) -> Result<()> {
        let (mut shard, queue) = (lock(&self.shards[number]), &mut self.queues[number]);
        let mut rest = &queue.packed[..];
        shard.warm(&queue.hashes);
        for hash in queue.hashes.drain(..) {
            let seen = Sighting::unpack(&mut rest).ok_or_else(damaged)?;
            let id = shard.enter(hash, seen);
            for (index, total) in self.totals.iter().enumerate() {
                if take(&mut rest) == Some([1]) {
                    let operand = Value::unpack(&mut rest).ok_or_else(damaged)?;
                    shard.update(id, index, |tally| total.add(tally, seen.position, operand));
                }
            }
        }
        drop(shard);
        queue.packed.clear();
        queue.packed.shrink_to(2 * QUEUE_BYTES);
        self.spill_if_over(number, self.shard_bytes)
    }

    fn spill_if_over(&mut self, number: usize, most_bytes: usize) -> Result<()> {
        let mut shard = lock(&self.shards[number]);
        if shard.bytes() <= most_bytes {
            return Ok(());
        }
        let groups = std::mem::replace(&mut *shard, Groups::new(self.totals.len()));
        drop(shard);
        groups.ids().try_for_each(|id| self.spilled.push_group(groups.sighting(id), groups.tallies(id)))
    }

    fn share_own(&mut self) -> Result<()> {
        self.misses = 0;
        let mut own = std::mem::replace(&mut self.own, Groups::new(self.totals.len()));
        for id in own.ids() {
            let hash = self.hasher.hash_one(own.sighting(id).key);
            lock(&self.shards[shard_of(hash)]).take_over(hash, &mut own, id, &self.totals);
        }
        (0..SHARDS).try_for_each(|number| self.spill_if_over(number, self.shard_bytes))
    }

    fn share_all(&mut self) -> Result<()> {
        self.share_own()?;
        (0..SHARDS).try_for_each(|number| self.empty_queue(number))
    }

    pub fn absorb(&mut self, mut other: Gatherer) -> Result<()> {
        other.share_all()?;
        self.spilled.sorter.absorb(other.spilled.sorter)
    }

    pub fn finish(mut self) -> Result<Gathered> {
        self.share_all()?;
        if self.spilled.sorter.is_empty() {
            return Ok(Gathered::InMemory(
                self.shards.iter().map(|shard| std::mem::take(&mut *lock(shard))).collect(),
            ));
        }
        (0..SHARDS).try_for_each(|number| self.spill_if_over(number, 0))?;
        Ok(Gathered::Spilled(Box::new(self.spilled)))
    }

    /// Leaves a gatherer that holds nothing.
    pub fn take(&mut self, settings: &Settings) -> Gatherer {
        std::mem::replace(self, Gatherer::new(self.totals.clone(), settings))
    }
}

impl Spilled {
    fn start(&mut self, group_key: &[u8], tag: u8) {
        self.key.clear();
        self.key.extend_from_slice(group_key);
        self.key.push(tag);
        self.value.clear();
        self.value.push(tag);
    }

    fn push_group(&mut self, seen: Sighting<'_>, tallies: &[Tally]) -> Result<()> {
        self.start(seen.key, TALLIES);
        Sighting { key: &[], ..seen }.pack(&mut self.value);
        tallies.iter().for_each(|tally| tally.pack(&mut self.value));
        self.sorter.push(&self.key, &self.value)
    }

    fn push_operand(&mut self, seen: Sighting<'_>, total: usize, operand: Value<'_>) -> Result<()> {
        const ENTRY_BYTES: usize = 48;
        self.start(seen.key, OPERAND);
        self.key.extend_from_slice(&(total as u32).to_be_bytes());
        operand.write_key(&mut self.key);
        if self.recent.contains(&self.key[..]) {
            return Ok(());
        } else if self.recent_bytes > OWN_BYTES {
            self.recent.clear();
            self.recent_bytes = 0;
        }
        self.recent_bytes += self.key.len() + ENTRY_BYTES;
        self.recent.insert(self.key[..].into());
        self.key.extend_from_slice(&seen.position.to_be_bytes());
        self.value.extend_from_slice(&(total as u32).to_le_bytes());
        operand.pack(&mut self.value);
        self.sorter.push(&self.key, &self.value)
    }

    /// Gives each group whole, in no useful order.
    pub fn drain(
        mut self,
        totals: &[Total],
        mut each: impl FnMut(Sighting<'_>, &[Tally]) -> Result<()>,
    ) -> Result<()> {
        let mut group = Joined { tallies: vec![Tally::default(); totals.len()], ..Joined::default() };
        self.sorter.drain(|key, mut value| {
            if take(&mut value) == Some([OPERAND]) {
                return group.add_operand(key, value, totals).ok_or_else(damaged);
            }
            let key = &key[..key.len() - 1];
            if key != group.key {
                group.hand_over(&mut each)?;
                key.clone_into(&mut group.key);
            }
            group.add_tallies(value, totals).ok_or_else(damaged)
        })?;
        group.hand_over(&mut each)
    }
}

/// The group whose records are coming out of the sorter.
#[derive(Default)]
struct Joined {
    key: Vec<u8>,
    spelling: Vec<u8>,
    first: Option<(u64, Origin)>,
    tallies: Vec<Tally>,
    latest_operand: Vec<u8>,
}

impl Joined {
    fn add_tallies(&mut self, mut record: &[u8], totals: &[Total]) -> Option<()> {
        let seen = Sighting::unpack(&mut record)?;
        if self.first.is_none_or(|(position, _)| seen.position < position) {
            self.first = Some((seen.position, seen.origin));
            seen.spelling.clone_into(&mut self.spelling);
        }
        for (total, tally) in totals.iter().zip(&mut self.tallies) {
            total.merge(tally, Tally::unpack(&mut record)?);
        }
        Some(())
    }

    /// Equal operands come together, the earliest first.
    fn add_operand(&mut self, key: &[u8], mut record: &[u8], totals: &[Total]) -> Option<()> {
        let (operand, position) = key.split_last_chunk()?;
        if operand != self.latest_operand {
            operand.clone_into(&mut self.latest_operand);
            let index = u32::from_le_bytes(take(&mut record)?) as usize;
            totals.get(index)?.add(
                &mut self.tallies[index],
                u64::from_be_bytes(*position),
                Value::unpack(&mut record)?,
            );
        }
        Some(())
    }

    fn hand_over(&mut self, each: &mut impl FnMut(Sighting<'_>, &[Tally]) -> Result<()>) -> Result<()> {
        let Some((position, origin)) = self.first.take() else { return Ok(()) };
        each(Sighting { key: &self.key, spelling: &self.spelling, position, origin }, &self.tallies)?;
        self.tallies.fill(Tally::default());
        Ok(())
    }
}
