//! A hash table of groups, packed for millions of them.

use std::hint::black_box;

use jsonmill_expr::{Tally, Total};
use jsonmill_sdk::json::text::is_same;
use jsonmill_sdk::prelude::*;
use jsonmill_sdk::spill::{pack_number, unpack_number};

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
        pack_number(self.position, out);
        pack_origin(self.origin, out);
        for part in [self.key, self.spelling] {
            pack_number(part.len() as u64, out);
            out.extend_from_slice(part);
        }
    }

    #[inline]
    pub fn unpack(bytes: &mut &'a [u8]) -> Option<Sighting<'a>> {
        let position = unpack_number(bytes)?;
        let origin = unpack_origin(bytes)?;
        let mut part = || {
            let length = unpack_number(bytes)?;
            bytes.split_off(..length as usize)
        };
        Some(Sighting { key: part()?, spelling: part()?, position, origin })
    }
}

/// As three numbers, which are mostly small.
#[inline]
pub fn pack_origin(origin: Origin, out: &mut Vec<u8>) {
    origin.to_bytes().as_chunks().0.iter().for_each(|&word| pack_number(u64::from_le_bytes(word), out));
}

#[inline]
pub fn unpack_origin(bytes: &mut &[u8]) -> Option<Origin> {
    let mut origin = Origin::default().to_bytes();
    for word in origin.as_chunks_mut().0 {
        *word = unpack_number(bytes)?.to_le_bytes();
    }
    Some(Origin::from_bytes(origin))
}

#[inline]
pub fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.first_chunk().copied()
}

#[derive(Clone, Copy)]
pub struct GroupId(u32);

#[derive(Clone, Copy)]
struct HashSlot {
    group: GroupId,
    /// Enough to grow the table without a look at the groups.
    hash: u32,
}

const VACANT: HashSlot = HashSlot { group: GroupId(u32::MAX), hash: 0 };
/// A power of two, as every size of the table is.
const FEWEST_SLOTS: usize = 16;
/// What is left of half a cache line. It holds a packed integer or a short code.
const SHORT_KEY: usize = 16;

/// What a row needs to see of a group, which is half a cache line.
#[derive(Clone)]
#[repr(align(32))]
struct GroupHead {
    /// The whole key, if it is short.
    short_key: [u8; SHORT_KEY],
    key_length: u32,
    spelling_length: u32,
    /// Of its earliest sighting.
    position: u64,
}

/// The rest of a group's earliest sighting.
#[derive(Clone)]
struct GroupDetails {
    /// Where `texts` has its spelling, and then its key unless that is short.
    start: usize,
    origin: Origin,
}

#[derive(Clone, Default)]
pub struct Groups {
    /// A power of two of them, at most half taken. A group has the first free one from that of its hash on.
    slots: Vec<HashSlot>,
    groups: Vec<GroupHead>,
    details: Vec<GroupDetails>,
    texts: Vec<u8>,
    /// One for each total of each group.
    tallies: Vec<Tally>,
    /// How many totals there are.
    width: usize,
    /// What the tallies hold beside their own size.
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
        // A group has two to four slots, by how full the table is.
        let each = size_of::<(GroupHead, GroupDetails, [HashSlot; 3])>() + self.width * size_of::<Tally>();
        self.len() * each + self.texts.len() + self.heap_bytes
    }

    #[inline(always)]
    pub fn sighting(&self, id: GroupId) -> Sighting<'_> {
        let group = &self.groups[id.0 as usize];
        let GroupDetails { start, origin } = self.details[id.0 as usize];
        let spelling = &self.texts[start..][..group.spelling_length as usize];
        Sighting { key: self.key(id), spelling, position: group.position, origin }
    }

    #[inline(always)]
    fn key(&self, id: GroupId) -> &[u8] {
        let group = &self.groups[id.0 as usize];
        let length = group.key_length as usize;
        group.short_key.get(..length).unwrap_or_else(|| {
            &self.texts[self.details[id.0 as usize].start + group.spelling_length as usize..][..length]
        })
    }

    #[inline(always)]
    pub fn position(&self, id: GroupId) -> u64 {
        self.groups[id.0 as usize].position
    }

    /// The first group of this hash that passes the test.
    #[inline(always)]
    fn probe(&self, hash: u64, test: impl Fn(GroupId) -> bool) -> Option<GroupId> {
        let mut at = hash as u32 as usize;
        loop {
            // A table without slots has none at any index, which ends the search.
            let slot = self.slots.get(at & self.slots.len().wrapping_sub(1))?;
            if slot.group.0 == VACANT.group.0 {
                return None;
            } else if slot.hash == hash as u32 && test(slot.group) {
                return Some(slot.group);
            }
            at += 1;
        }
    }

    /// The first group of this hash, which nearly always has the key if any does.
    #[inline(always)]
    pub fn likely(&self, hash: u64) -> Option<GroupId> {
        self.probe(hash, |_| true)
    }

    #[inline(always)]
    fn find(&self, hash: u64, key: &[u8]) -> Option<GroupId> {
        self.probe(
            hash,
            #[inline(always)]
            |id| self.has_key(id, key),
        )
    }

    /// Has the processor fetch the groups that these hashes are likely to find, and lists them. Asked for
    /// together, they arrive together; one row at a time, each would wait for memory three times over.
    #[inline(never)]
    pub fn warm(&self, hashes: impl Iterator<Item = u64> + Clone, likely: &mut Vec<Option<GroupId>>) {
        let home = |hash: u64| self.slots.get(hash as u32 as usize & self.slots.len().wrapping_sub(1));
        black_box(hashes.clone().filter_map(home).fold(0, |all, slot| all ^ slot.hash));
        likely.extend(hashes.map(|hash| self.likely(hash)));
        // A miss fetches the first group, which costs less than a branch that can't be predicted.
        if !self.groups.is_empty() {
            likely.iter().for_each(|id| self.warm_group(id.unwrap_or(GroupId(0))));
        }
    }

    #[inline(always)]
    pub fn has_key(&self, id: GroupId, key: &[u8]) -> bool {
        is_same(self.key(id), key)
    }

    #[inline(always)]
    fn warm_group(&self, id: GroupId) {
        let tallies = self.tallies(id);
        let [first, last] = [tallies.first(), tallies.last()].map(|tally| tally.is_some_and(Tally::is_empty));
        black_box(self.position(id) ^ u64::from(first ^ last));
    }

    /// As `warm`, for all that a group's row needs.
    #[inline]
    pub fn warm_whole(&self, id: GroupId) {
        self.warm_group(id);
        black_box(self.details[id.0 as usize].start);
    }

    /// Finds or adds the group, and keeps the earlier of its sightings.
    pub fn enter(&mut self, hash: u64, seen: Sighting<'_>) -> GroupId {
        let Some(id) = self.find(hash, seen.key) else { return self.add(hash, seen) };
        let known = self.sighting(id);
        let at = id.0 as usize;
        if seen.position < known.position && seen.spelling == known.spelling {
            self.groups[at].position = seen.position;
            self.details[at].origin = seen.origin;
        } else if seen.position < known.position {
            (self.groups[at], self.details[at]) = self.store(seen);
        }
        id
    }

    fn add(&mut self, hash: u64, seen: Sighting<'_>) -> GroupId {
        if self.len() * 2 >= self.slots.len() {
            let more = vec![VACANT; (self.slots.len() * 2).max(FEWEST_SLOTS)];
            for slot in std::mem::replace(&mut self.slots, more) {
                if slot.group.0 != VACANT.group.0 {
                    self.place(slot);
                }
            }
        }
        let id = GroupId(self.len() as u32);
        let (group, details) = self.store(seen);
        self.groups.push(group);
        self.details.push(details);
        self.tallies.resize_with(self.tallies.len() + self.width, Tally::default);
        self.place(HashSlot { group: id, hash: hash as u32 });
        id
    }

    #[inline]
    fn place(&mut self, slot: HashSlot) {
        let mut at = slot.hash as usize;
        let mask = self.slots.len() - 1;
        while self.slots[at & mask].group.0 != VACANT.group.0 {
            at += 1;
        }
        self.slots[at & mask] = slot;
    }

    #[inline]
    fn store(
        &mut self,
        Sighting { key, spelling, position, origin }: Sighting<'_>,
    ) -> (GroupHead, GroupDetails) {
        let start = self.texts.len();
        let mut short_key = [0; SHORT_KEY];
        self.texts.extend_from_slice(spelling);
        match short_key.get_mut(..key.len()) {
            Some(place) => place.copy_from_slice(key),
            None => self.texts.extend_from_slice(key),
        }
        let key_length = key.len() as u32;
        let spelling_length = spelling.len() as u32;
        (GroupHead { short_key, key_length, spelling_length, position }, GroupDetails { start, origin })
    }

    /// For changes that leave its size as it is.
    #[inline(always)]
    pub fn tally_mut(&mut self, id: GroupId, total: usize) -> &mut Tally {
        &mut self.tallies[id.0 as usize * self.width + total]
    }

    #[inline]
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
