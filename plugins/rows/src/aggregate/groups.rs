//! A hash table of groups, packed for millions of them.

use std::hint::black_box;

use hashbrown::HashTable;
use jsonmill_expr::{Tally, Total};
use jsonmill_sdk::prelude::*;

/// A group as one of its rows shows it.
#[derive(Clone, Copy)]
pub struct Sighting<'a> {
    /// Bytes that are equal when the keys are.
    pub key: &'a [u8],
    /// The key's packed values, as this row spells them. Empty if `key` is just that.
    pub spelling: &'a [u8],
    pub position: u64,
    pub origin: Origin,
}

impl<'a> Sighting<'a> {
    pub fn values(&self) -> impl Iterator<Item = Value<'a>> + use<'a> {
        Value::unpack_all(if self.spelling.is_empty() { self.key } else { self.spelling })
    }

    #[inline]
    pub fn pack(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.position.to_le_bytes());
        out.extend_from_slice(&self.origin.to_bytes());
        for part in [self.key, self.spelling] {
            out.extend_from_slice(&(part.len() as u32).to_le_bytes());
            out.extend_from_slice(part);
        }
    }

    #[inline]
    pub fn unpack(bytes: &mut &'a [u8]) -> Option<Sighting<'a>> {
        let (position, origin) = (u64::from_le_bytes(take(bytes)?), Origin::from_bytes(take(bytes)?));
        let mut part = || {
            let length = u32::from_le_bytes(take(bytes)?);
            bytes.split_off(..length as usize)
        };
        Some(Sighting { key: part()?, spelling: part()?, position, origin })
    }
}

#[inline]
pub fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.first_chunk().copied()
}

#[derive(Clone, Copy)]
pub struct GroupId(u32);

#[derive(Clone, Copy)]
struct Slot {
    group: GroupId,
    /// Enough to grow the table without a look at the groups.
    hash: u32,
}

/// Spreads 32 bits over the ends of 64, which are what the table looks at.
#[inline]
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

/// Most keys are one value of a word, which isn't worth a call to `memcmp`.
#[inline(always)]
fn is_same(left: &[u8], right: &[u8]) -> bool {
    left.len() == right.len()
        && match left.len() {
            0 => true,
            8..=16 => {
                left.first_chunk::<8>() == right.first_chunk() && left.last_chunk::<8>() == right.last_chunk()
            }
            _ => left == right,
        }
}

/// A group's earliest sighting. Its key and spelling stand together in `texts`.
#[derive(Clone)]
struct Group {
    start: usize,
    key_length: u32,
    spelling_length: u32,
    position: u64,
    origin: Origin,
}

#[derive(Clone, Default)]
pub struct Groups {
    table: HashTable<Slot>,
    groups: Vec<Group>,
    texts: Vec<u8>,
    /// One for each total of each group.
    tallies: Vec<Tally>,
    width: usize,
    heap_bytes: usize,
}

impl Groups {
    pub fn new(totals: usize) -> Groups {
        Groups { width: totals, ..Groups::default() }
    }

    pub fn len(&self) -> usize {
        self.groups.len()
    }

    pub fn ids(&self) -> impl Iterator<Item = GroupId> + use<> {
        (0..self.len() as u32).map(GroupId)
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        let each = size_of::<Group>() + 2 * size_of::<Slot>() + self.width * size_of::<Tally>();
        self.len() * each + self.texts.len() + self.heap_bytes
    }

    #[inline(always)]
    pub fn sighting(&self, id: GroupId) -> Sighting<'_> {
        let Group { start, key_length, spelling_length, position, origin } = self.groups[id.0 as usize];
        let (key, rest) = self.texts[start..].split_at(key_length as usize);
        Sighting { key, spelling: &rest[..spelling_length as usize], position, origin }
    }

    #[inline(always)]
    pub fn find(&self, hash: u64, key: &[u8]) -> Option<GroupId> {
        let hash = hash as u32;
        let slot = self
            .table
            .find(widen(hash), |slot| slot.hash == hash && is_same(self.sighting(slot.group).key, key));
        slot.map(|slot| slot.group)
    }

    /// Has the processor fetch the groups that these hashes are likely to find. Asked for together, they
    /// arrive together; one row at a time, each would wait for memory four times over.
    pub fn warm(&self, hashes: &[u64]) {
        for hashes in hashes.chunks(64) {
            let mut found = [None; 64];
            for (found, &hash) in found.iter_mut().zip(hashes) {
                let hash = hash as u32;
                *found = self.table.find(widen(hash), |slot| slot.hash == hash).map(|slot| slot.group);
            }
            let found = || found.iter().flatten().copied();
            found().for_each(|id| self.warm_group(id));
            found().for_each(|id| self.warm_key(id));
        }
    }

    #[inline]
    pub fn warm_group(&self, id: GroupId) {
        let (group, tallies) = (&self.groups[id.0 as usize], self.tallies(id));
        let [first, last] = [tallies.first(), tallies.last()].map(|tally| tally.is_some_and(Tally::is_empty));
        black_box(
            group.position ^ group.origin.record() ^ u64::from(group.key_length) ^ u64::from(first ^ last),
        );
    }

    #[inline]
    pub fn warm_key(&self, id: GroupId) {
        black_box(self.texts.get(self.groups[id.0 as usize].start).copied().unwrap_or(0));
    }

    /// Finds or adds the group, and keeps the earlier of its sightings.
    #[inline(always)]
    pub fn enter(&mut self, hash: u64, seen: Sighting<'_>) -> GroupId {
        let Some(id) = self.find(hash, seen.key) else {
            let (id, group) = (GroupId(self.len() as u32), self.store(seen));
            self.groups.push(group);
            self.tallies.resize_with(self.tallies.len() + self.width, Tally::default);
            self.table.insert_unique(widen(hash as u32), Slot { group: id, hash: hash as u32 }, |slot| {
                widen(slot.hash)
            });
            return id;
        };
        let known = self.sighting(id);
        if seen.position < known.position && is_same(seen.spelling, known.spelling) {
            let group = &mut self.groups[id.0 as usize];
            (group.position, group.origin) = (seen.position, seen.origin);
        } else if seen.position < known.position {
            self.groups[id.0 as usize] = self.store(seen);
        }
        id
    }

    fn store(&mut self, Sighting { key, spelling, position, origin }: Sighting<'_>) -> Group {
        let start = self.texts.len();
        self.texts.extend_from_slice(key);
        self.texts.extend_from_slice(spelling);
        Group {
            start,
            key_length: key.len() as u32,
            spelling_length: spelling.len() as u32,
            position,
            origin,
        }
    }

    pub fn tallies(&self, id: GroupId) -> &[Tally] {
        &self.tallies[id.0 as usize * self.width..][..self.width]
    }

    #[inline(always)]
    pub fn update(&mut self, id: GroupId, total: usize, change: impl FnOnce(&mut Tally)) {
        let tally = &mut self.tallies[id.0 as usize * self.width + total];
        self.heap_bytes -= tally.heap_bytes();
        change(tally);
        self.heap_bytes += tally.heap_bytes();
    }

    /// Moves a group here from another table.
    pub fn take_over(&mut self, hash: u64, other: &mut Groups, its_id: GroupId, totals: &[Total]) {
        let id = self.enter(hash, other.sighting(its_id));
        for (index, total) in totals.iter().enumerate() {
            other.update(its_id, index, |theirs| {
                self.update(id, index, |ours| total.merge(ours, std::mem::take(theirs)))
            });
        }
    }
}
