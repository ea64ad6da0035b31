//! Finds the values of a record that no field takes.
//!
//! The fields' paths form a tree. One walk of the record follows all of its branches that still match.

use std::collections::HashMap;
use std::ops::ControlFlow;

use jsonmill_sdk::json::{Children, Key, Segment, text};
use jsonmill_sdk::prelude::*;

use crate::driver::Hop;

/// Of one record. The keys of a map can make any number of them.
const MOST_PATHS: usize = 100;
/// A large value that lies deeper is loaded whole, which bounds the stack.
const MOST_LEVELS_ON_DISK: usize = 64;

/// A node of the tree of the fields' paths.
#[derive(Default)]
pub struct Coverage {
    /// A field takes the value here, with all that it holds.
    is_taken: bool,
    /// What lies below each plain name, and below each other kind of segment.
    named: HashMap<String, Coverage>,
    others: Vec<(Hop, Coverage)>,
}

/// A part of the tree that applies to a value.
#[derive(Clone, Copy)]
enum Lead<'c> {
    At(&'c Coverage),
    /// A `..` segment that began further out.
    Searching(&'c Segment, &'c Coverage),
}

struct Search<'a> {
    record: Document<'a>,
    /// That of the value at hand.
    path: String,
    unmapped: Vec<String>,
}

impl Coverage {
    pub fn add(&mut self, hops: &[Hop]) {
        let Some((first, rest)) = hops.split_first() else {
            self.is_taken = true;
            return;
        };
        if let Some(name) = first.segment.as_name() {
            return self.named.entry(name.to_owned()).or_default().add(rest);
        }
        let known = self.others.iter().position(|(hop, _)| hop == first).unwrap_or_else(|| {
            self.others.push((first.clone(), Coverage::default()));
            self.others.len() - 1
        });
        let (_, next) = &mut self.others[known];
        next.add(rest);
    }

    /// The paths of the leaves that aren't null, with `[*]` for positions.
    pub fn unmapped(&self, record: Document) -> Result<Vec<String>> {
        let mut search = Search { record, path: "$".to_owned(), unmapped: Vec::new() };
        search.enter(record, vec![Lead::At(self)], 0)?;
        Ok(search.unmapped)
    }
}

/// A container in memory whose children are being searched.
struct OpenContainer<'n, 'c> {
    children: Children<'n>,
    siblings: u64,
    leads: Vec<Lead<'c>>,
    path_length: usize,
}

impl Search<'_> {
    /// A container on disk lends its children only to a callback, so this recurses, for a few levels.
    fn enter(&mut self, value: Document, mut leads: Vec<Lead>, level: usize) -> Result<()> {
        if value.in_memory().is_some() || level >= MOST_LEVELS_ON_DISK {
            return self.enter_loaded(value.node()?, leads);
        }
        if !self.arrive(value, &mut leads)? {
            return Ok(());
        }
        let siblings = value.length().unwrap_or(0) as u64;
        let path_length = self.path.len();
        let record = self.record;
        let visited = value.visit(&[Segment::wildcard()], record, &mut |child| {
            self.path.truncate(path_length);
            let inner = self.step_to(child, siblings, &leads)?;
            self.enter(child, inner, level + 1).map(ControlFlow::Continue)
        });
        visited.map(drop)
    }

    /// Keeps its own stack, since the job chooses how deep a record may be.
    fn enter_loaded<'c>(&mut self, mut node: Node, mut leads: Vec<Lead<'c>>) -> Result<()> {
        let mut enclosing: Vec<OpenContainer<'_, 'c>> = Vec::new();
        loop {
            if self.arrive(node.into(), &mut leads)? {
                let children = node.children();
                let siblings = children.len() as u64;
                enclosing.push(OpenContainer { children, siblings, leads, path_length: self.path.len() });
            }
            (node, leads) = loop {
                let Some(parent) = enclosing.last_mut() else { return Ok(()) };
                if let Some(child) = parent.children.next() {
                    self.path.truncate(parent.path_length);
                    break (child, self.step_to(child.into(), parent.siblings, &parent.leads)?);
                }
                enclosing.pop();
            };
        }
    }

    /// Notes a leaf that no field takes, and gives whether the value has children to search.
    /// `leads` gains those that take the value for an array of one.
    fn arrive(&mut self, value: Document, leads: &mut Vec<Lead>) -> Result<bool> {
        let mut next = 0;
        while value.kind() != Kind::Array && next < leads.len() {
            if let Lead::At(at) = leads[next] {
                for (hop, below) in &at.others {
                    if hop.is_lenient && picks(&hop.segment, Key::Index(0), 1, value, self.record)? {
                        leads.push(Lead::At(below));
                    }
                }
            }
            next += 1;
        }
        let is_taken = leads.iter().any(|lead| matches!(lead, Lead::At(at) if at.is_taken));
        if is_taken || value.kind() == Kind::Null {
            return Ok(false);
        }
        let is_leaf = !value.kind().is_container();
        if is_leaf && self.unmapped.len() < MOST_PATHS && !self.unmapped.contains(&self.path) {
            self.unmapped.push(self.path.clone());
        }
        Ok(!is_leaf)
    }

    /// Extends the path to a child, and gives the leads that its parent's have for it.
    fn step_to<'c>(&mut self, child: Document, siblings: u64, leads: &[Lead<'c>]) -> Result<Vec<Lead<'c>>> {
        let mut inner = Vec::new();
        for &lead in leads {
            self.follow(lead, child, siblings, &mut inner)?;
        }
        write_step(&mut self.path, child.key().unwrap_or(Key::Index(0)));
        Ok(inner)
    }

    /// Adds what a lead of the parent says about one child.
    fn follow<'c>(
        &self,
        lead: Lead<'c>,
        child: Document,
        siblings: u64,
        inner: &mut Vec<Lead<'c>>,
    ) -> Result<()> {
        let key = child.key().unwrap_or(Key::Index(0));
        if let (Lead::At(at), Key::Name(name)) = (lead, key) {
            inner.extend(at.named.get(&*text::unquote(name)).map(Lead::At));
        }
        let mut try_segment = |segment: &'c Segment, next: &'c Coverage| {
            if picks(segment, key, siblings, child, self.record)? {
                inner.push(Lead::At(next));
            }
            // A `..` goes on searching below the child, once however many ways have led to it.
            let is_known =
                |lead: &Lead| matches!(lead, Lead::Searching(_, known) if std::ptr::eq(*known, next));
            if segment.descends() && !inner.iter().any(is_known) {
                inner.push(Lead::Searching(segment, next));
            }
            Ok(())
        };
        match lead {
            Lead::At(at) => {
                // For a value that is no array, `arrive` has followed the lenient hops already.
                let mut applying =
                    at.others.iter().filter(|(hop, _)| !hop.is_lenient || matches!(key, Key::Index(_)));
                applying.try_for_each(|(hop, next)| try_segment(&hop.segment, next))
            }
            Lead::Searching(segment, next) => try_segment(segment, next),
        }
    }
}

/// Whether a segment selects this child. It loads the child, and the record, only for a filter that needs them.
pub fn picks(segment: &Segment, key: Key, siblings: u64, child: Document, record: Document) -> Result<bool> {
    if let Some(is_picked) = segment.picks(key, siblings, None) {
        return Ok(is_picked);
    }
    let root = if segment.needs_root() { record.node()? } else { child.node()? };
    Ok(segment.picks(key, siblings, Some((child.node()?, root))) == Some(true))
}

fn write_step(path: &mut String, key: Key) {
    let Key::Name(spelled) = key else { return path.push_str("[*]") };
    let name = text::inside_quotes(spelled);
    if !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
        path.extend([".", name]);
    } else {
        path.push_str(&key.to_string());
    }
}
