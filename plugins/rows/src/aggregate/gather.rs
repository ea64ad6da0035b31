//! Takes rows into their groups, on all threads at once.
//!
//! A clone keeps the first groups that it meets to itself, so a job with few groups shares nothing. Rows of
//! further groups are sorted by the shards of one shared table, each of which is locked once for all its rows.
//! A shard that outgrows its memory goes to a sorter, and so do the operands of `distinct` functions.

use std::hash::BuildHasher;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use foldhash::quality::RandomState;
use jsonmill_expr::Total;
use jsonmill_sdk::Settings;
use jsonmill_sdk::prelude::*;
use jsonmill_sdk::spill::Budget;

use super::groups::{GroupId, Groups};
use super::spilled::Spilled;
use super::waiting::{Operands, RowId, Waiting};

const SHARDS: usize = 64;
const OWN_GROUPS: usize = 2048;
const OWN_BYTES: usize = 1 << 20;

/// After this many misses, only one row in as many looks among a clone's own groups, which keeps those out of the cache.
const PATIENCE: usize = 32;

#[derive(Clone)]
pub struct Gatherer {
    totals: Arc<[Total]>,
    hasher: RandomState,
    pub waiting: Waiting,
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
    rows: Vec<RowId>,
}

/// Where the groups are once all rows are in.
pub enum Gathered {
    InMemory(Vec<Groups>),
    Spilled(Box<Spilled>),
}

fn shard_of(hash: u64) -> usize {
    (hash >> 32) as usize % SHARDS
}

fn lock(shard: &Mutex<Groups>) -> MutexGuard<'_, Groups> {
    shard.lock().unwrap_or_else(PoisonError::into_inner)
}

#[inline(always)]
fn add(groups: &mut Groups, id: GroupId, totals: &[Total], position: u64, mut operands: Operands<'_>) {
    for (index, total) in totals.iter().enumerate() {
        if let Some(operand) = operands.take()
            && !total.is_distinct()
        {
            groups.update(
                id,
                index,
                #[inline(always)]
                |tally| total.add(tally, position, operand),
            );
        }
    }
}

impl Gatherer {
    pub fn new(totals: Arc<[Total]>, settings: &Settings) -> Gatherer {
        let quarter = settings.memory_bytes / 4;
        Gatherer {
            waiting: Waiting::default(),
            hasher: RandomState::default(),
            own: Groups::new(totals.len()),
            misses: 0,
            queues: vec![Queue::default(); SHARDS],
            shards: (0..SHARDS).map(|_| Mutex::new(Groups::new(totals.len()))).collect(),
            shard_bytes: quarter / SHARDS * 3,
            spilled: Spilled::new(Budget::of_bytes(quarter, settings)),
            totals,
        }
    }

    /// Takes all rows that wait into their groups.
    pub fn admit(&mut self) -> Result<()> {
        let mut waiting = std::mem::take(&mut self.waiting);
        if self.totals.iter().any(Total::is_distinct) {
            self.spill_operands(&waiting)?;
        }
        for row in waiting.ids() {
            let (seen, operands) = waiting.get(row);
            let hash = self.hasher.hash_one(seen.key);
            let looks = self.misses < PATIENCE || self.misses.is_multiple_of(PATIENCE);
            let own = if looks { self.own.find(hash, seen.key) } else { None };
            if let Some(id) =
                own.or_else(|| (self.own.len() < OWN_GROUPS).then(|| self.own.enter(hash, seen)))
            {
                add(&mut self.own, id, &self.totals, seen.position, operands);
                self.misses = 0;
            } else {
                let queue = &mut self.queues[shard_of(hash)];
                queue.hashes.push(hash);
                queue.rows.push(row);
                self.misses += 1;
            }
        }
        (0..SHARDS).try_for_each(|number| self.empty_queue(number, &waiting))?;
        waiting.clear();
        self.waiting = waiting;
        if self.own.bytes() > OWN_BYTES { self.share_own() } else { Ok(()) }
    }

    fn spill_operands(&mut self, waiting: &Waiting) -> Result<()> {
        for (seen, mut operands) in waiting.ids().map(|row| waiting.get(row)) {
            for (index, total) in self.totals.iter().enumerate() {
                if let Some(operand) = operands.take().filter(|_| total.is_distinct()) {
                    self.spilled.push_operand(seen, index, operand)?;
                }
            }
        }
        Ok(())
    }

    fn empty_queue(&mut self, number: usize, waiting: &Waiting) -> Result<()> {
        let Queue { hashes, rows } = &mut self.queues[number];
        if rows.is_empty() {
            return Ok(());
        }
        let mut shard = lock(&self.shards[number]);
        shard.warm(hashes);
        for (hash, row) in hashes.drain(..).zip(rows.drain(..)) {
            let (seen, operands) = waiting.get(row);
            let id = shard.enter(hash, seen);
            add(&mut shard, id, &self.totals, seen.position, operands);
        }
        drop(shard);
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
        self.admit()?;
        self.share_own()
    }

    pub fn absorb(&mut self, mut other: Gatherer) -> Result<()> {
        other.share_all()?;
        self.spilled.absorb(other.spilled)
    }

    pub fn finish(mut self) -> Result<Gathered> {
        self.share_all()?;
        if self.spilled.is_empty() {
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
