//! Many paths that each give one value.

use std::ops::ControlFlow;

use jsonmill_json::{Ending, Node, Path, PathSet, Resolved};

use super::Document;
use crate::value::Content;
use crate::{Cell, Conversion, Plan, Result, Settings};

/// Takes one value for each of many paths from a document, visiting each container once.
///
/// A singular path gives its value or null. Any other gives an array of its matches; written to a
/// column of a scalar type, that is its only match, null for none, and refused for several.
#[derive(Clone, Debug)]
pub struct Extractor {
    paths: Vec<Path>,
    set: PathSet,
    lists: Vec<usize>,
    settings: Settings,
}

/// One path of an [`Extractor`].
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    path: usize,
    ending: Ending,
    place: SlotPlace,
    /// Its place among the singular paths if it gives the value itself; otherwise past them all.
    direct: usize,
}

#[derive(Clone, Copy, Debug)]
enum SlotPlace {
    Singular(usize),
    List(usize),
}

/// What an [`Extractor`] found in one document.
///
/// The default has found nothing.
#[derive(Default)]
pub struct Extracted<'a> {
    resolved: Resolved<'a>,
    rare: Option<Box<Rare<'a>>>,
}

/// Boxed, so that the common case has little to move and nothing to free.
struct Rare<'a> {
    /// By path, when the document is large.
    followed: Vec<Option<Document<'a>>>,
    lists: Vec<(String, usize)>,
}

impl Extractor {
    /// An extractor without paths.
    pub fn new(plan: &Plan) -> Extractor {
        Extractor {
            paths: Vec::new(),
            set: PathSet::default(),
            lists: Vec::new(),
            settings: plan.settings().clone(),
        }
    }

    /// Adds a path.
    pub fn add(&mut self, path: Path) -> Slot {
        let place = self.set.add(path.segments()).map(SlotPlace::Singular).unwrap_or_else(|| {
            self.lists.push(self.paths.len());
            SlotPlace::List(self.lists.len() - 1)
        });
        let direct = match (place, path.ending()) {
            (SlotPlace::Singular(place), Ending::Value) => place,
            _ => usize::MAX,
        };
        let slot = Slot { path: self.paths.len(), ending: path.ending(), place, direct };
        self.paths.push(path);
        slot
    }

    /// Follows every path from the top of `document`.
    #[inline(always)]
    pub fn extract<'a>(&self, document: Document<'a>) -> Result<Extracted<'a>> {
        self.extract_from(document, document)
    }

    /// Follows every path from `start`. In filters, `$` is `root`.
    #[inline(always)]
    pub fn extract_from<'a>(&self, start: Document<'a>, root: Document<'_>) -> Result<Extracted<'a>> {
        let mut found = Extracted::default();
        self.extract_into(&mut found, start, root)?;
        Ok(found)
    }

    /// As [`extract_from`](Self::extract_from), into a default `found`. Moving that would cost about as much
    /// as finding a few values.
    #[inline(always)]
    pub fn extract_into<'a>(
        &self,
        found: &mut Extracted<'a>,
        start: Document<'a>,
        root: Document<'_>,
    ) -> Result<()> {
        if let Some(node) = start.in_memory() {
            self.set.resolve_into(&mut found.resolved, node);
        }
        if start.in_memory().is_none() || !self.lists.is_empty() {
            found.rare = Some(self.extract_rare(start, root)?);
        }
        Ok(())
    }

    fn extract_rare<'a>(&self, start: Document<'a>, root: Document<'_>) -> Result<Box<Rare<'a>>> {
        let mut rare = Box::new(Rare { followed: Vec::new(), lists: Vec::with_capacity(self.lists.len()) });
        if start.in_memory().is_none() {
            for path in &self.paths {
                let found = if path.is_singular() { start.follow(path.segments())? } else { None };
                rare.followed.push(found);
            }
        }
        for &path in &self.lists {
            rare.lists.push(self.list(&self.paths[path], start, root)?);
        }
        Ok(rare)
    }

    /// The matches of a path as an array, and how many there are.
    fn list(&self, path: &Path, start: Document<'_>, root: Document<'_>) -> Result<(String, usize)> {
        let mut list = "[".to_owned();
        let mut count = 0;
        let mut scratch = String::new();
        let _ = start.visit(path.segments(), root, &mut |found| {
            list.push_str(if count > 0 { "," } else { "" });
            count += 1;
            Conversion::untyped().apply(found.ended(path.ending()), &mut scratch)?.write_json(&mut list);
            self.settings.check_size(list.len() as u64).map(ControlFlow::Continue)
        })?;
        Ok((list + "]", count))
    }
}

impl<'a> Document<'a> {
    /// What a path with this ending gives for this match: the value, its key or its length.
    #[inline(always)]
    pub fn ended(self, ending: Ending) -> Cell<'a> {
        match ending {
            Ending::Key => self.key().into(),
            Ending::Length => self.length().into(),
            _ => self.into(),
        }
    }
}

impl<'a> Extracted<'a> {
    /// The common case of [`get`](Self::get): a value that a singular path found in memory. Trying
    /// this first makes a loop over many fields faster, since a node needs no more telling apart.
    #[inline(always)]
    pub fn node(&self, slot: Slot) -> Option<Node<'a>> {
        self.resolved.get(slot.direct)
    }

    /// Frees what it holds, and has then found nothing.
    #[inline]
    pub fn clear(&mut self) {
        self.resolved.clear();
        self.rare = None;
    }

    /// What one path found.
    #[inline]
    pub fn get(&self, slot: Slot) -> Cell<'_> {
        let found = match (slot.place, &self.rare) {
            (SlotPlace::Singular(_), Some(rare)) if !rare.followed.is_empty() => rare.followed[slot.path],
            (SlotPlace::Singular(place), _) => self.resolved.get(place).map(Document::from),
            (SlotPlace::List(place), Some(rare)) => {
                return Cell(Content::Matches(&rare.lists[place].0, rare.lists[place].1));
            }
            (SlotPlace::List(_), None) => None,
        };
        match found {
            Some(found) => found.ended(slot.ending),
            None => Cell(Content::Missing),
        }
    }
}
