//! Finds the values of a record that no field takes.
//!
//! The fields' paths form a tree. One walk of the record follows all of its branches that still match.

use std::collections::HashMap;
use std::ops::ControlFlow;

use jsonmill_sdk::json::{Key, Segment, text};
use jsonmill_sdk::prelude::*;

use crate::driver::Hop;

/// Of one record. The keys of a map can make any number of them.
const MOST_PATHS: usize = 100;

#[derive(Default)]
pub struct Coverage {
    /// A field takes the value here, with all that it holds.
    is_taken: bool,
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
        search.enter(record, &[Lead::At(self)]).map(|()| search.unmapped)
    }
}

impl Search<'_> {
    fn enter(&mut self, value: Document, leads: &[Lead]) -> Result<()> {
        let (mut leads, mut next) = (leads.to_vec(), 0);
        while let Some(&lead) = leads.get(next).filter(|_| value.kind() != Kind::Array) {
            if let Lead::At(at) = lead {
                for (hop, below) in at.others.iter().filter(|(hop, _)| hop.is_lenient) {
                    leads.extend(
                        picks(&hop.segment, Key::Index(0), 1, value, self.record)?.then_some(Lead::At(below)),
                    );
                }
            }
            next += 1;
        }
        if value.kind() == Kind::Null || leads.iter().any(|lead| matches!(lead, Lead::At(at) if at.is_taken))
        {
            return Ok(());
        } else if !value.kind().is_container() {
            if self.unmapped.len() < MOST_PATHS && !self.unmapped.contains(&self.path) {
                self.unmapped.push(self.path.clone());
            }
            return Ok(());
        }
        let (siblings, record, mut inner) = (value.length().unwrap_or(0) as u64, self.record, Vec::new());
        let visited = value.visit(&[Segment::wildcard()], record, &mut |child| {
            let (key, length) = (child.key().unwrap_or(Key::Index(0)), self.path.len());
            inner.clear();
            for &lead in &leads {
                self.follow(lead, child, siblings, &mut inner)?;
            }
            write_step(&mut self.path, key);
            self.enter(child, &inner)?;
            self.path.truncate(length);
            Ok(ControlFlow::Continue(()))
        });
        visited.map(drop)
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
            inner.extend(picks(segment, key, siblings, child, self.record)?.then_some(Lead::At(next)));
            let is_known =
                |lead: &Lead| matches!(lead, Lead::Searching(_, known) if std::ptr::eq(*known, next));
            if segment.descends() && !inner.iter().any(is_known) {
                inner.push(Lead::Searching(segment, next));
            }
            Ok(())
        };
        match lead {
            Lead::At(at) => {
                let mut applying =
                    at.others.iter().filter(|(hop, _)| !hop.is_lenient || matches!(key, Key::Index(_)));
                applying.try_for_each(|(hop, next)| try_segment(&hop.segment, next))
            }
            Lead::Searching(segment, next) => try_segment(segment, next),
        }
    }
}

/// It loads the child, and the record, only for a filter that needs them.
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
