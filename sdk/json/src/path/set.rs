//! Many singular paths, resolved in one visit to each container on their way.
//!
//! Resolving them one by one would cost fields times members, which wide records can't afford.

use super::Segment;
use super::names::Names;
use crate::{Kind, Node};

/// The matches of so many paths need no allocation, which most steps would otherwise make for each row.
const INLINE_SLOTS: usize = 16;

/// A tree of singular paths that share their common starts.
#[derive(Clone, Debug)]
pub struct PathSet {
    /// A parent always stands before its children; slot 0 is the start.
    slots: Vec<Branch>,
    /// The slots that have children.
    branches: Vec<usize>,
}

#[derive(Clone, Debug, Default)]
struct Branch {
    names: Names,
    /// Each wanted index with its slot, sorted.
    indexes: Vec<(i64, usize)>,
}

/// Where each path of a [`PathSet`] led. By default, nowhere.
pub struct Resolved<'a> {
    start: Option<Node<'a>>,
    inline: [u32; INLINE_SLOTS],
    spilled: Box<[u32]>,
}

const MISSING: u32 = u32::MAX;

impl Default for Resolved<'_> {
    #[inline]
    fn default() -> Self {
        Resolved { start: None, inline: [MISSING; INLINE_SLOTS], spilled: Box::default() }
    }
}

impl Default for PathSet {
    fn default() -> Self {
        PathSet { slots: vec![Branch::default()], branches: Vec::new() }
    }
}

impl PathSet {
    /// Adds a path and gives its slot, or `None` if it is not singular.
    pub fn add(&mut self, segments: &[Segment]) -> Option<usize> {
        if !segments.iter().all(Segment::is_singular) {
            return None;
        }
        let mut slot = 0;
        for segment in segments {
            slot = self.child(slot, segment);
        }
        Some(slot)
    }

    fn child(&mut self, parent: usize, segment: &Segment) -> usize {
        let fresh = self.slots.len();
        let slot = &mut self.slots[parent];
        if let Some(name) = segment.as_name().map(str::as_bytes) {
            if let Some(known) = slot.names.find(name) {
                return known;
            }
            slot.names.add(name, fresh);
        } else if let Some(index) = segment.as_index() {
            match slot.indexes.binary_search_by_key(&index, |known| known.0) {
                Ok(at) => return slot.indexes[at].1,
                Err(at) => slot.indexes.insert(at, (index, fresh)),
            }
        }
        if let Err(at) = self.branches.binary_search(&parent) {
            self.branches.insert(at, parent);
        }
        self.slots.push(Branch::default());
        fresh
    }

    /// Follows every path from `start`.
    #[inline(always)]
    pub fn resolve<'a>(&self, start: Node<'a>) -> Resolved<'a> {
        let mut resolved = Resolved::default();
        self.resolve_into(&mut resolved, start);
        resolved
    }

    /// As [`resolve`](Self::resolve), into a default `resolved`.
    #[inline(always)]
    pub fn resolve_into<'a>(&self, resolved: &mut Resolved<'a>, start: Node<'a>) {
        resolved.start = Some(start);
        let Resolved { inline, spilled, .. } = resolved;
        if self.slots.len() > INLINE_SLOTS {
            *spilled = vec![MISSING; self.slots.len()].into();
            self.fill(start, spilled);
            inline.copy_from_slice(&spilled[..INLINE_SLOTS]);
        } else if self.branches.is_empty() {
            inline[0] = start.index();
        } else {
            self.fill(start, inline);
        }
    }

    fn fill(&self, start: Node<'_>, found: &mut [u32]) {
        found[0] = start.index();
        for &branch in &self.branches {
            if found[branch] != MISSING {
                self.slots[branch].find_children(start.moved_to(found[branch]), found);
            }
        }
        // Members that are not wanted have been noted here.
        found[0] = start.index();
    }
}

impl Branch {
    #[inline(always)]
    fn find_children(&self, node: Node<'_>, found: &mut [u32]) {
        match node.kind() {
            Kind::Object => self.names.find_members(node, found),
            // The first element is by far the one that paths ask for most.
            Kind::Array if let [(0, slot)] = self.indexes[..] => {
                found[slot] = if node.children().len() > 0 { node.index() + 1 } else { MISSING };
            }
            Kind::Array => self.find_elements(node, found),
            _ => {}
        }
    }

    #[inline(never)]
    fn find_elements(&self, array: Node<'_>, found: &mut [u32]) {
        let length = array.children().len() as i64;
        let (from_end, from_start) = self.indexes.split_at(self.indexes.partition_point(|index| index.0 < 0));
        // Each of the two lists rises, so it takes one pass over the elements.
        for (indexes, shift) in [(from_start, 0), (from_end, length)] {
            let mut elements = array.children();
            let mut passed = 0;
            for &(index, slot) in indexes.iter().filter(|index| index.0 + shift >= 0) {
                let Some(element) = elements.nth((index + shift - passed) as usize) else { break };
                found[slot] = element.index();
                passed = index + shift + 1;
            }
        }
    }
}

impl<'a> Resolved<'a> {
    /// The match of the path that was given this slot.
    #[inline(always)]
    pub fn get(&self, slot: usize) -> Option<Node<'a>> {
        let index = *self.inline.get(slot).or_else(|| self.spilled.get(slot))?;
        if index == MISSING { None } else { Some(self.start?.moved_to(index)) }
    }

    /// Frees what it holds, and then leads nowhere.
    #[inline]
    pub fn clear(&mut self) {
        *self = Resolved::default();
    }
}
