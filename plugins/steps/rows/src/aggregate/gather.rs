//! Takes rows into their groups, on all threads at once.
//!
//! A clone keeps the first groups that it meets to itself, so a job with few groups shares nothing. Rows of
//! further groups are sorted by the shards of one shared table, each of which is locked once for all its rows.
//! A shard that outgrows its memory goes to a sorter, and so do the operands of `distinct` functions.

use std::hash::BuildHasher;
use std::sync::{Arc, Mutex};

use foldhash::quality::RandomState;
use jsonmill_expr::Total;
use jsonmill_sdk::Settings;
use jsonmill_sdk::lock;
use jsonmill_sdk::prelude::*;
use jsonmill_sdk::spill::Budget;

use super::groups::{GroupId, Groups};
use super::spilled::Spilled;
use super::waiting::{Operands, RowId, Waiting};

/// Enough that threads seldom want the same one at once.
const SHARDS: usize = 32;
/// What a clone keeps to itself at most: about what its core's cache holds.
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
    /// For each shard, the rows that wait for it.
    queues: Vec<Vec<Hashed>>,
    /// For each row of the queue at hand.
    likely: Vec<Option<GroupId>>,
    shards: Arc<[Mutex<Groups>]>,
    shard_bytes: usize,
    spilled: Spilled,
}

#[derive(Clone, Copy)]
struct Hashed {
    hash: u64,
    row: RowId,
}

/// Where the groups are once all rows are in.
pub enum Gathered {
    InMemory(Vec<Groups>),
    Spilled(Box<Spilled>),
}

fn shard_of(hash: u64) -> usize {
    // The low half of the hash finds the slot within a shard.
    (hash >> 32) as usize % SHARDS
}

/// The rows that wait, and what they contribute.
struct Intake<'a, 'r> {
    waiting: &'a Waiting,
    rows: &'a Rows<'r>,
    totals: &'a [Total],
    /// For each total.
    operands: Vec<Operands<'a>>,
}

impl Intake<'_, '_> {
    /// `likely` is a group that may have the row's key.
    #[inline(always)]
    fn enter(&self, groups: &mut Groups, Hashed { hash, row }: Hashed, likely: Option<GroupId>) -> GroupId {
        // An earlier row than the group has seen must become its first, which `Groups::enter` sees to.
        let is_later = |id| groups.position(id) < self.waiting.position(row, self.rows);
        match likely {
            Some(id) if groups.has_key(id, self.waiting.key(row)) && is_later(id) => id,
            _ => groups.enter(hash, self.waiting.sighting(row, self.rows)),
        }
    }

    /// Adds the rows to their groups, one total at a time, and empties the list.
    fn add(&self, groups: &mut Groups, placed: &mut Vec<(RowId, GroupId)>) {
        for (index, (total, &operands)) in self.totals.iter().zip(&self.operands).enumerate() {
            match operands {
                _ if total.is_distinct() => {}
                // Each of these gets a loop of its own, which needn't ask for each row what it has.
                Operands::Integers(_) => self.add_to(index, operands, groups, placed),
                Operands::Constant(_) => self.add_to(index, operands, groups, placed),
                _ => self.add_to(index, operands, groups, placed),
            }
        }
        placed.clear();
    }

    #[inline(always)]
    fn add_to(&self, index: usize, operands: Operands, groups: &mut Groups, placed: &[(RowId, GroupId)]) {
        let total = &self.totals[index];
        for &(row, id) in placed {
            let Some(operand) = self.waiting.operand(row, total, operands) else { continue };
            if !total.add_in_place(groups.tally_mut(id, index), operand) {
                let position = self.waiting.position(row, self.rows);
                groups.update(id, index, |tally| total.add(tally, position, operand));
            }
        }
    }
}

impl Gatherer {
    pub fn new(totals: Arc<[Total]>, settings: &Settings) -> Gatherer {
        // Three quarters of the memory are for the shards, and one for the sorter.
        let quarter = settings.memory_bytes / 4;
        Gatherer {
            waiting: Waiting::default(),
            hasher: RandomState::default(),
            own: Groups::new(totals.len()),
            misses: 0,
            queues: vec![Vec::new(); SHARDS],
            likely: Vec::new(),
            shards: (0..SHARDS).map(|_| Mutex::new(Groups::new(totals.len()))).collect(),
            shard_bytes: quarter / SHARDS * 3,
            spilled: Spilled::new(Budget::of_bytes(quarter, settings)),
            totals,
        }
    }

    /// Takes all rows that wait into their groups.
    pub fn admit(&mut self, rows: &Rows) -> Result<()> {
        let mut waiting = std::mem::take(&mut self.waiting);
        let totals = self.totals.clone();
        let intake =
            Intake { waiting: &waiting, rows, totals: &totals, operands: Operands::of_each(&totals, rows) };
        self.spill_operands(&intake)?;
        let mut placed = Vec::with_capacity(rows.count());
        for row in waiting.ids() {
            let hash = self.hasher.hash_one(waiting.key(row));
            let looks = self.misses < PATIENCE || self.misses.is_multiple_of(PATIENCE);
            let likely = if looks { self.own.likely(hash) } else { None };
            if self.own.len() < OWN_GROUPS || likely.is_some_and(|id| self.own.has_key(id, waiting.key(row)))
            {
                placed.push((row, intake.enter(&mut self.own, Hashed { hash, row }, likely)));
                self.misses = 0;
            } else {
                self.queues[shard_of(hash)].push(Hashed { hash, row });
                self.misses += 1;
            }
        }
        intake.add(&mut self.own, &mut placed);
        // Clones that began with the same shard would follow each other, and wait at each.
        let first = shard_of(self.hasher.hash_one(rows.position(0)));
        // First the shards that are free, and then the others, waiting for each.
        for is_patient in [false, true] {
            for number in (first..SHARDS).chain(0..first) {
                self.empty_queue(number, is_patient, &intake, &mut placed)?;
            }
        }
        waiting.clear();
        self.waiting = waiting;
        if self.own.bytes() > OWN_BYTES { self.share_own() } else { Ok(()) }
    }

    fn spill_operands(&mut self, intake: &Intake) -> Result<()> {
        let Intake { waiting, rows, totals, operands } = intake;
        for (index, total) in totals.iter().enumerate().filter(|(_, total)| total.is_distinct()) {
            for row in waiting.ids() {
                if let Some(operand) = waiting.operand(row, total, operands[index]) {
                    self.spilled.push_operand(waiting.sighting(row, rows), index, operand)?;
                }
            }
        }
        Ok(())
    }

    /// Unless `is_patient`, it leaves the queue as it is while another clone has the shard.
    fn empty_queue(
        &mut self,
        number: usize,
        is_patient: bool,
        intake: &Intake,
        placed: &mut Vec<(RowId, GroupId)>,
    ) -> Result<()> {
        let queue = &mut self.queues[number];
        if queue.is_empty() {
            return Ok(());
        }
        let shard = &self.shards[number];
        let Some(mut shard) = (if is_patient { Some(lock(shard)) } else { shard.try_lock().ok() }) else {
            return Ok(());
        };
        shard.warm(queue.iter().map(|waiting| waiting.hash), &mut self.likely);
        for (waiting, likely) in queue.drain(..).zip(self.likely.drain(..)) {
            placed.push((waiting.row, intake.enter(&mut shard, waiting, likely)));
        }
        intake.add(&mut shard, placed);
        let is_over = shard.bytes() > self.shard_bytes;
        drop(shard);
        if is_over { self.spill_if_over(number, self.shard_bytes) } else { Ok(()) }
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

    /// Moves the clone's own groups to the shards.
    fn share_own(&mut self) -> Result<()> {
        self.misses = 0;
        let mut own = std::mem::replace(&mut self.own, Groups::new(self.totals.len()));
        for id in own.ids() {
            let hash = self.hasher.hash_one(own.sighting(id).key);
            lock(&self.shards[shard_of(hash)]).take_over(hash, &mut own, id, &self.totals);
        }
        (0..SHARDS).try_for_each(|number| self.spill_if_over(number, self.shard_bytes))
    }

    pub fn absorb(&mut self, mut other: Gatherer) -> Result<()> {
        other.share_own()?;
        self.spilled.absorb(other.spilled)
    }

    pub fn finish(mut self) -> Result<Gathered> {
        self.share_own()?;
        if self.spilled.is_empty() {
            return Ok(Gathered::InMemory(
                self.shards.iter().map(|shard| std::mem::take(&mut *lock(shard))).collect(),
            ));
        }
        // Any group may have a part in the sorter, so all must meet there.
        (0..SHARDS).try_for_each(|number| self.spill_if_over(number, 0))?;
        Ok(Gathered::Spilled(Box::new(self.spilled)))
    }

    /// Leaves a gatherer that holds nothing.
    pub fn take(&mut self, settings: &Settings) -> Gatherer {
        std::mem::replace(self, Gatherer::new(self.totals.clone(), settings))
    }
}
