//! What the walk knows at one level of a record, for the fields of all rows below.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use jsonmill_sdk::Extracted;
use jsonmill_sdk::json::Key;
use jsonmill_sdk::prelude::*;

/// The values taken at one level, linked to those above. Parts of a large document share the chain.
pub struct Frame<'a> {
    pub found: &'a Extracted<'a>,
    /// The level's match.
    pub at: &'a Document<'a>,
    /// It stands for an array of one.
    pub is_single: bool,
    /// One for each of `Level::parallels`.
    pub parallels: &'a [Parallel<'a>],
    /// The record's is 0.
    pub depth: usize,
    pub parent: Option<&'a Frame<'a>>,
    /// The tables whose row at this level or above is lost, and takes its descendants with it.
    pub lost: Vec<usize>,
    /// Why the record that this level lies in is rejected whole, if a value of it is the cause.
    pub cause: Option<Arc<str>>,
}

impl<'a> Frame<'a> {
    /// A level below this frame belongs to an outer row, and has none.
    #[inline(always)]
    pub fn at_depth(&self, depth: usize) -> Option<&Frame<'a>> {
        std::iter::successors(Some(self), |frame| frame.parent).find(|frame| frame.depth == depth)
    }

    /// Where the level's match stands in its container.
    pub fn key(&self) -> Option<Key<'a>> {
        if self.is_single { Some(Key::Index(0)) } else { self.at.key() }
    }
}

/// A container whose children can be found at once.
pub enum Parallel<'a> {
    Elements(Vec<Node<'a>>),
    Members(HashMap<Cow<'a, str>, Node<'a>>),
    /// An array too large to load, whose elements are copied one at a time.
    OnDisk(Document<'a>),
}

impl<'a> Parallel<'a> {
    pub fn new(container: Option<Document<'a>>) -> Result<Parallel<'a>> {
        let Some(container) = container else { return Ok(Parallel::Elements(Vec::new())) };
        Ok(match container.kind() {
            Kind::Array if container.in_memory().is_none() => Parallel::OnDisk(container),
            Kind::Object => Parallel::Members(
                container.node()?.children().filter_map(|member| Some((member.name()?, member))).collect(),
            ),
            _ => Parallel::Elements(container.node()?.children().collect()),
        })
    }
}
