//! The ways to a field's value beyond one plain path: a list of paths, parallel arrays, and parents.

use jsonmill_sdk::Slot;
use jsonmill_sdk::json::{Key, text};
use jsonmill_sdk::prelude::*;

use crate::frame::{Frame, Parallel};

/// One path of a field.
pub struct Reach {
    /// That of the level at which it starts.
    pub depth: usize,
    pub way: Way,
}

pub enum Way {
    /// A path that the level's extractor follows.
    Plain(Slot),
    /// The key of the level's match, which is 0 if that stands for an array of one.
    Position,
    /// The child of one of the level's parallel containers that has the key of the match at depth `driver`.
    Parallel { container: usize, driver: usize, rest: Rest },
    /// `^` past a `..`: so many parents above the level's match, which no level of the tree stands for.
    Above { climbs: usize, rest: Rest },
}

/// The end of a path, from a value that is known only during the walk.
pub struct Rest {
    extractor: Extractor,
    slot: Slot,
}

impl Rest {
    pub fn new(path: Path, plan: &Plan) -> Rest {
        let mut extractor = Extractor::new(plan);
        Rest { slot: extractor.add(path), extractor }
    }

    fn take<T>(
        &self,
        start: Option<Node>,
        record: Document,
        take: impl FnOnce(Cell) -> Result<T>,
    ) -> Result<T> {
        match start {
            Some(start) => take(self.extractor.extract_from(start.into(), record)?.get(self.slot)),
            None => take(None::<Value>.into()),
        }
    }
}

impl Reach {
    /// Lends the value to `take`, since it may lie in a copy that lasts only for the call.
    pub fn take<'f, T>(
        &self,
        frame: &Frame<'f>,
        record: Document,
        take: impl FnOnce(Cell) -> Result<T>,
    ) -> Result<T> {
        let Some(level) = frame.at_depth(self.depth) else { return take(None::<Value>.into()) };
        match &self.way {
            Way::Plain(slot) => take(level.found.get(*slot)),
            Way::Position => take(level.key().into()),
            Way::Parallel { container, driver, rest } => {
                match (&level.parallels[*container], frame.at_depth(*driver).and_then(Frame::key)) {
                    (Parallel::Elements(all), Some(Key::Index(index))) => {
                        rest.take(all.get(index as usize).copied(), record, take)
                    }
                    (Parallel::Members(all), Some(Key::Name(name))) => {
                        rest.take(all.get(&*text::unquote(name)).copied(), record, take)
                    }
                    (Parallel::OnDisk(all), Some(Key::Index(index))) => {
                        rest.take(all.copy_at(index)?.as_ref().map(|copy| copy.root()), record, take)
                    }
                    _ => take(None::<Value>.into()),
                }
            }
            Way::Above { climbs, rest } => {
                let is_record =
                    |node: &Node| record.in_memory().is_some_and(|record| record.span() == node.span());
                // The record may be an element of a larger document, which is out of a field's reach.
                let parent = |node: &Node<'f>| if is_record(node) { None } else { node.parent() };
                let above = std::iter::successors(level.at.in_memory(), parent).nth(*climbs);
                rest.take(above, record, take)
            }
        }
    }
}
