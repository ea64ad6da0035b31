//! The ways to a field's value beyond one plain path: a list of paths, parallel arrays, and parents.

use std::borrow::Cow;
use std::collections::HashMap;

use jsonmill_sdk::json::{Key, text};
use jsonmill_sdk::prelude::*;
use jsonmill_sdk::{NewRow, Slot};

use crate::tree::Field;
use crate::walk::Frame;

/// Each starts at the level of this depth.
pub struct Reach {
    pub depth: usize,
    pub way: Way,
}

pub enum Way {
    Plain(Slot),
    /// The key of the level's match, which is 0 if that stands for an array of one.
    Position,
    /// The child of one of the level's parallel containers that has the key of the match at depth `driver`.
    Parallel {
        container: usize,
        driver: usize,
        rest: Rest,
    },
    Above {
        climbs: usize,
        rest: Rest,
    },
}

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

/// A container whose children can be found at once.
pub enum Parallel<'a> {
    Elements(Vec<Node<'a>>),
    Members(HashMap<Cow<'a, str>, Node<'a>>),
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

impl Reach {
    fn take<T>(&self, frame: &Frame, record: Document, take: impl FnOnce(Cell) -> Result<T>) -> Result<T> {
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
                let above = std::iter::successors(level.at.in_memory(), |node| {
                    node.parent().filter(|_| !is_record(node))
                })
                .nth(*climbs);
                rest.take(above, record, take)
            }
        }
    }
}

fn is_null(cell: Cell) -> bool {
    !cell.is_match() || cell.document().is_some_and(|found| found.kind() == Kind::Null)
}

impl Field {
    /// Lends the value that [`write_reached`](Self::write_reached) writes.
    pub fn lend_reached(
        &self,
        frame: &Frame,
        record: Document,
        take: &mut dyn FnMut(Cell) -> Result<()>,
    ) -> Result<()> {
        for (number, reach) in self.reaches.iter().enumerate() {
            let is_last = number + 1 == self.reaches.len();
            let offer =
                |cell: Cell| if is_null(cell) && !is_last { Ok(false) } else { take(cell).map(|()| true) };
            if reach.take(frame, record, offer)? {
                break;
            }
        }
        Ok(())
    }

    /// Writes the first value that isn't null. Without a row, it only notes whether a path matches.
    #[cold]
    pub fn write_reached(&self, frame: &Frame, record: Document, mut row: Option<&mut NewRow>) -> Result<()> {
        for (number, reach) in self.reaches.iter().enumerate() {
            let is_done = reach.take(frame, record, |cell| {
                if cell.is_match() {
                    self.watch.see();
                }
                match row.as_mut().filter(|_| !is_null(cell) || number + 1 == self.reaches.len()) {
                    Some(row) if self.required => row.push_required(cell).map(|()| true),
                    Some(row) => row.push(cell).map(|()| true),
                    None => Ok(false),
                }
            })?;
            if is_done {
                break;
            }
        }
        Ok(())
    }
}
