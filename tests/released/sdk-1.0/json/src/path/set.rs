//! Many singular paths, resolved in one visit to each container on their way.
//!
//! Resolving them one by one would cost fields times members, which wide records can't afford.

use foldhash::HashMap;

use super::Segment;
use crate::{Kind, Node};

const INLINE_SLOTS: usize = 16;
const SEVERAL: u8 = u8::MAX;

/// A tree of singular paths that share their common starts.
#[derive(Clone, Debug)]
pub struct PathSet {
    /// A parent always stands before its children; slot 0 is the start.
    slots: Vec<Slot>,
    /// The slots that have children.
    branches: Vec<usize>,
}

#[derive(Clone, Debug, Default)]
struct Slot {
    names: Vec<(Box<[u8]>, usize)>,
    by_name: HashMap<Box<[u8]>, usize>,
    /// By [`bucket`]: 0 for no name, one more than the place of the only name, or [`SEVERAL`].
    buckets: Vec<u8>,
    /// Sorted.
    indexes: Vec<(i64, usize)>,
}

/// Where each path of a [`PathSet`] led.
pub struct Resolved<'a> {
    start: Node<'a>,
    inline: [u32; INLINE_SLOTS],
    spilled: Box<[u32]>,
}

const MISSING: u32 = u32::MAX;

impl Default for PathSet {
    fn default() -> Self {
        PathSet { slots: vec![Slot::default()], branches: Vec::new() }
    }
}

impl PathSet {
    /// Adds a path and gives its slot, or `None` if it is not singular.
    pub fn add(&mut self, segments: &[Segment]) -> Option<usize> {
        segments
            .iter()
            .all(Segment::is_singular)
            .then(|| segments.iter().fold(0, |slot, next| self.child(slot, next)))
    }

    fn child(&mut self, parent: usize, segment: &Segment) -> usize {
        let fresh = self.slots.len();
        let slot = &mut self.slots[parent];
        if let Some(name) = segment.as_name().map(str::as_bytes) {
            if let Some(&known) = slot.by_name.get(name) {
                return known;
            }
            slot.by_name.insert(name.into(), fresh);
            slot.names.push((name.into(), fresh));
            slot.buckets.resize(256, 0);
            let bucket = &mut slot.buckets[bucket(name)];
            *bucket = u8::try_from(slot.names.len()).ok().filter(|_| *bucket == 0).unwrap_or(SEVERAL);
        } else if let Some(index) = segment.as_index() {
            match slot.indexes.binary_search_by_key(&index, |known| known.0) {
                Ok(at) => return slot.indexes[at].1,
                Err(at) => slot.indexes.insert(at, (index, fresh)),
            }
        }
        if let Err(at) = self.branches.binary_search(&parent) {
            self.branches.insert(at, parent);
        }
        self.slots.push(Slot::default());
        fresh
    }

    /// Follows every path from `start`.
    #[inline(always)]
    pub fn resolve<'a>(&self, start: Node<'a>) -> Resolved<'a> {
        let mut resolved = Resolved { start, inline: [MISSING; INLINE_SLOTS], spilled: Box::default() };
        if self.slots.len() > INLINE_SLOTS {
            resolved.spilled = vec![MISSING; self.slots.len()].into();
            self.fill(start, &mut resolved.spilled);
        } else if self.branches.is_empty() {
            resolved.inline[0] = start.index;
        } else {
            self.fill(start, &mut resolved.inline);
        }
        resolved
    }

    fn fill(&self, start: Node<'_>, found: &mut [u32]) {
        found[0] = start.index;
        for &branch in &self.branches {
            if found[branch] != MISSING {
                self.slots[branch].find_children(start.moved_to(found[branch]), found);
            }
        }
    }
}

impl Slot {
    #[inline(always)]
    fn find_children(&self, node: Node<'_>, found: &mut [u32]) {
        match node.kind() {
            Kind::Object => {
                for member in node.children() {
                    if let Some(slot) = self.named(&member.name_bytes()) {
                        found[slot] = member.index;
                    }
                }
            }
            Kind::Array => {
                let length = node.children().len() as i64;
                let (from_end, from_start) =
                    self.indexes.split_at(self.indexes.partition_point(|index| index.0 < 0));
                for (indexes, shift) in [(from_start, 0), (from_end, length)] {
                    let (mut elements, mut passed) = (node.children(), 0);
                    for &(index, slot) in indexes.iter().filter(|index| index.0 + shift >= 0) {
                        let Some(element) = elements.nth((index + shift - passed) as usize) else { break };
                        (found[slot], passed) = (element.index, index + shift + 1);
                    }
                }
            }
            _ => {}
        }
    }

    #[inline(always)]
    fn named(&self, name: &[u8]) -> Option<usize> {
        match *self.buckets.get(bucket(name))? {
            0 => None,
            SEVERAL => self.by_name.get(name).copied(),
            only => self
                .names
                .get(usize::from(only) - 1)
                .filter(|known| is_same(&known.0, name))
                .map(|known| known.1),
        }
    }
}

/// Cheap, and enough to tell most names of one object apart.
#[inline(always)]
fn bucket(name: &[u8]) -> usize {
    (name.len() * 37 + name.last().map_or(0, |&last| usize::from(last))) % 256
}

/// Most names are too short to be worth a call to `memcmp`.
#[inline(always)]
fn is_same(left: &[u8], right: &[u8]) -> bool {
    left.len() == right.len()
        && match left.len() {
            0..4 => left.iter().zip(right).all(|(left, right)| left == right),
            4..8 => {
                left.first_chunk::<4>() == right.first_chunk() && left.last_chunk::<4>() == right.last_chunk()
            }
            8..=16 => {
                left.first_chunk::<8>() == right.first_chunk() && left.last_chunk::<8>() == right.last_chunk()
            }
            _ => left == right,
        }
}

impl<'a> Resolved<'a> {
    /// The match of the path that was given this slot.
    #[inline(always)]
    pub fn get(&self, slot: usize) -> Option<Node<'a>> {
        let index = *if self.spilled.is_empty() { self.inline.get(slot) } else { self.spilled.get(slot) }?;
        (index != MISSING).then(|| self.start.moved_to(index))
    }
}
