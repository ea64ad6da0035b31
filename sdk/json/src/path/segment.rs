//! One step of a path, and what it selects.

use std::ops::ControlFlow;

use super::filter::Scope;
use super::tree::{Segment, Selector};
use crate::{Key, Kind, Node};

type Visitor<'v, 'a> = &'v mut dyn FnMut(Node<'a>) -> ControlFlow<()>;

impl Segment {
    pub(super) fn of(selector: Selector) -> Segment {
        Segment { descends: false, selectors: vec![selector] }
    }

    /// `['name']`
    pub fn name(name: impl Into<String>) -> Segment {
        Segment::of(Selector::Name(name.into()))
    }

    /// `[index]`
    pub fn index(index: i64) -> Segment {
        Segment::of(Selector::Index(index))
    }

    /// `[*]`
    pub fn wildcard() -> Segment {
        Segment::of(Selector::Wildcard)
    }

    #[inline]
    fn only(&self) -> Option<&Selector> {
        match &self.selectors[..] {
            [selector] if !self.descends => Some(selector),
            _ => None,
        }
    }

    /// The name, if this is one name alone.
    pub fn as_name(&self) -> Option<&str> {
        if let Some(Selector::Name(name)) = self.only() { Some(name) } else { None }
    }

    /// The index, if this is one index alone.
    pub fn as_index(&self) -> Option<i64> {
        if let Some(Selector::Index(index)) = self.only() { Some(*index) } else { None }
    }

    /// Whether this is one name or one index.
    pub fn is_singular(&self) -> bool {
        matches!(self.only(), Some(Selector::Name(_) | Selector::Index(_)))
    }

    /// Whether this is `[*]`.
    #[inline]
    pub fn is_wildcard(&self) -> bool {
        matches!(self.only(), Some(Selector::Wildcard))
    }

    /// Whether this is `[*]`, one filter or one slice.
    pub fn narrows_wildcard(&self) -> bool {
        self.only().is_some() && !self.is_singular()
    }

    /// Whether it starts with `..`.
    pub fn descends(&self) -> bool {
        self.descends
    }

    /// Whether one of its selectors picks this child, out of `siblings`. `None` if that takes a look inside
    /// the child, and `nodes` doesn't give it and the root.
    pub fn picks(&self, key: Key<'_>, siblings: u64, nodes: Option<(Node<'_>, Node<'_>)>) -> Option<bool> {
        let length = siblings as i64;
        for selector in &self.selectors {
            let is_picked = match (selector, key) {
                (Selector::Wildcard, _) => true,
                (Selector::Name(name), Key::Name(spelled)) => crate::text::unquote(spelled) == *name,
                (&Selector::Index(wanted), Key::Index(index)) => {
                    index as i64 == if wanted < 0 { wanted + length } else { wanted }
                }
                (&Selector::Slice { start, end, step }, Key::Index(index)) if step != 0 => {
                    let (low, high) = bounds(start, end, step, length);
                    let index = index as i64;
                    let first = if step > 0 { low } else { high - 1 };
                    (low..high).contains(&index) && (index - first) % step == 0
                }
                (Selector::Filter(filter), _) => {
                    nodes.map(|(child, root)| filter.holds(&Scope::at(child, root)))?
                }
                _ => false,
            };
            if is_picked {
                return Some(true);
            }
        }
        Some(false)
    }

    /// Whether a filter in it mentions `$`.
    pub fn needs_root(&self) -> bool {
        self.selectors
            .iter()
            .any(|selector| matches!(selector, Selector::Filter(filter) if filter.needs_root()))
    }

    /// Whether it picks children in their order, each on its own merits. [`keeps`](Self::keeps) can
    /// then apply it to a container that is never in memory whole.
    pub fn is_streamable(&self) -> bool {
        matches!(
            self.only(),
            Some(Selector::Wildcard | Selector::Filter(_) | Selector::Slice { step: 0.., .. })
        )
    }

    /// Whether a streamable segment must look inside a child to judge it.
    pub fn is_filter(&self) -> bool {
        matches!(self.only(), Some(Selector::Filter(_)))
    }

    /// Whether a wildcard or a forward slice picks the child with this key, out of `siblings`.
    pub fn keeps_key(&self, key: Option<Key<'_>>, siblings: u64) -> bool {
        match (self.only(), key) {
            (Some(&Selector::Slice { start, end, step }), Some(Key::Index(index))) if step > 0 => {
                let (low, high) = bounds(start, end, step, siblings as i64);
                (low..high).contains(&(index as i64)) && (index as i64 - low) % step == 0
            }
            _ => self.is_wildcard(),
        }
    }

    /// Whether a streamable segment picks this child, out of `siblings`.
    #[inline]
    pub fn keeps(&self, child: Node<'_>, siblings: u64, root: Node<'_>) -> bool {
        match self.only() {
            Some(Selector::Wildcard) => true,
            Some(Selector::Filter(filter)) => filter.holds(&Scope::at(child, root)),
            _ => self.keeps_key(child.key(), siblings),
        }
    }

    /// One step of [`Path::occurrences`](super::Path::occurrences), from nodes in the order of the text.
    pub(super) fn occurrences<'a>(&self, from: &[Node<'a>], root: Node<'_>) -> Vec<Node<'a>> {
        let mut found = Vec::new();
        let mut select = |node: Node<'a>| {
            for selector in &self.selectors {
                if let Selector::Name(name) = selector {
                    found.extend(node.children().filter(|member| member.name().as_deref() == Some(name)));
                } else {
                    let _ = selector.select(node, root, |child| {
                        found.push(child);
                        ControlFlow::Continue(())
                    });
                }
            }
        };
        // A node inside one that has been searched would give its matches again.
        let mut searched_to = 0;
        for &node in from {
            if !self.descends {
                select(node);
            } else if node.span().end > searched_to {
                searched_to = node.span().end;
                node.descendants().for_each(&mut select);
            }
        }
        found.sort_by_key(|node| node.index());
        found.dedup_by_key(|node| node.index());
        found
    }

    /// Follows `segments` from `start` and shows each match to `visit`, until that breaks.
    /// In filters, `$` is `root`.
    pub fn visit_all<'a>(
        segments: &[Segment],
        start: Node<'a>,
        root: Node<'_>,
        visit: Visitor<'_, 'a>,
    ) -> ControlFlow<()> {
        let Some((segment, rest)) = segments.split_first() else { return visit(start) };
        let mut apply = |node| {
            segment.selectors.iter().try_for_each(|selector| {
                selector.select(node, root, |child| Segment::visit_all(rest, child, root, visit))
            })
        };
        if segment.descends {
            start.descendants().filter(|node| node.kind().is_container()).try_for_each(apply)
        } else {
            apply(start)
        }
    }
}

impl Selector {
    fn select<'a>(
        &self,
        node: Node<'a>,
        root: Node<'_>,
        visit: impl FnMut(Node<'a>) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        match *self {
            Selector::Name(ref name) => node.get(name).into_iter().try_for_each(visit),
            Selector::Index(index) => node.at(index).into_iter().try_for_each(visit),
            Selector::Wildcard => node.children().try_for_each(visit),
            Selector::Filter(ref filter) => {
                node.children().filter(|&child| filter.holds(&Scope::at(child, root))).try_for_each(visit)
            }
            Selector::Slice { start, end, step } if step != 0 && node.kind() == Kind::Array => {
                let (low, high) = bounds(start, end, step, node.children().len() as i64);
                let range = node.children().take(high as usize).skip(low as usize);
                let stride = step.unsigned_abs() as usize;
                if step > 0 {
                    range.step_by(stride).try_for_each(visit)
                } else {
                    range.collect::<Vec<_>>().into_iter().rev().step_by(stride).try_for_each(visit)
                }
            }
            Selector::Slice { .. } => ControlFlow::Continue(()),
        }
    }
}

/// The half-open range of positions that a slice covers, whichever way it runs.
fn bounds(start: Option<i64>, end: Option<i64>, step: i64, length: i64) -> (i64, i64) {
    // Backwards a slice includes its high end and not its low one, so both lie one further.
    let shift = i64::from(step < 0);
    let position = |index: i64| (index + shift + if index < 0 { length } else { 0 }).clamp(0, length);
    let (low, high) = if step < 0 { (end, start) } else { (start, end) };
    (low.map_or(0, position), high.map_or(length, position))
}
