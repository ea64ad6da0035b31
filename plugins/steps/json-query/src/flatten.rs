//! DistinctChildren and leaves as columns: `mode = "flatten"`, and the attributes of an exploded match.

use std::ops::ControlFlow;

use indexmap::IndexMap;
use jsonmill_sdk::NewRow;
use jsonmill_sdk::json::{Children, Key, Segment};
use jsonmill_sdk::prelude::*;

use crate::options::Options;

#[derive(Clone)]
pub struct Flatten {
    recursive: bool,
    prefix: String,
}

/// The children of a container. A repeated key has its first place and its last value.
enum DistinctChildren<'a> {
    All(Children<'a>),
    Distinct(std::vec::IntoIter<Node<'a>>),
}

impl<'a> DistinctChildren<'a> {
    fn of(container: Node<'a>) -> Self {
        if !container.repeats_key() {
            return DistinctChildren::All(container.children());
        }
        let by_name: IndexMap<_, _> = container.children().map(|member| (member.name(), member)).collect();
        DistinctChildren::Distinct(Vec::from_iter(by_name.into_values()).into_iter())
    }

    #[inline(always)]
    fn next(&mut self) -> Option<Node<'a>> {
        match self {
            DistinctChildren::All(children) => children.next(),
            DistinctChildren::Distinct(members) => members.next(),
        }
    }
}

/// A container whose children are being written.
struct OpenContainer<'a> {
    children: DistinctChildren<'a>,
    /// That of its own column name, with which those of its children start.
    name_length: usize,
    is_member: bool,
}

impl Flatten {
    pub fn new(options: &Options) -> Flatten {
        Flatten {
            recursive: options.recursive.unwrap_or(false),
            prefix: options.prefix.clone().unwrap_or_default(),
        }
    }

    pub fn row(&self, document: Document, port: Port, out: &mut Output) -> Result<()> {
        if !document.kind().is_container() {
            out.warn("a document is no object or array, and so gives no columns");
        }
        let container = self.load(document, out)?;
        let mut row = out.row(port);
        self.write(container, &[], &mut row)?;
        row.end()
    }

    /// Counts a large value's columns first, so that one with too many is never loaded.
    pub fn load<'a>(&self, document: Document<'a>, out: &Output) -> Result<Node<'a>> {
        let mut room = out.settings().columns;
        if document.in_memory().is_none() && self.count(document, 0, &mut room)?.is_break() {
            let message =
                format!("more than {} columns; raise `columns` under [limits]", out.settings().columns);
            return Err(Error::reject(Code::LIMIT, message));
        }
        document.node()
    }

    /// Takes the value's columns out of `room`, and breaks when there is none left.
    fn count(&self, value: Document, depth: usize, room: &mut usize) -> Result<ControlFlow<()>> {
        // It bounds the stack. What lies deeper counts as one column here, and is counted when it is written.
        const DEEPEST: usize = 100;
        let splits = value.kind().is_container() && depth < if self.recursive { DEEPEST } else { 1 };
        if splits && value.length() != Some(0) {
            return value
                .visit(&[Segment::wildcard()], value, &mut |child| self.count(child, depth + 1, room));
        }
        if *room == 0 {
            return Ok(ControlFlow::Break(()));
        }
        *room -= 1;
        Ok(ControlFlow::Continue(()))
    }

    /// Adds the columns of `container`, less its members named in `except`.
    pub fn write(&self, container: Node, except: &[&str], row: &mut NewRow) -> Result<()> {
        // Enough for most names to need no second allocation.
        const NAME_BYTES: usize = 64;
        let mut name = String::with_capacity(NAME_BYTES) + &self.prefix;
        // A stack of its own, since the job chooses how deep a document may be.
        let mut enclosing = Vec::new();
        let mut open = OpenContainer {
            children: DistinctChildren::of(container),
            name_length: name.len(),
            is_member: false,
        };
        loop {
            let Some(child) = open.children.next() else {
                let Some(outer) = enclosing.pop() else { return Ok(()) };
                open = outer;
                continue;
            };
            let key = child.name();
            let is_top = enclosing.is_empty();
            let splits = self.recursive && child.children().len() > 0;
            name.truncate(open.name_length);
            match &key {
                Some(key) if is_top && except.contains(&&**key) => continue,
                Some(key) => {
                    if !is_top {
                        name.push('.');
                    }
                    name.push_str(key);
                }
                None if let Some(Key::Index(index)) = child.key() => {
                    // An element is `tags{0}` after a member's name, and otherwise `array{0}`.
                    name.push_str(if open.is_member {
                        "{"
                    } else if is_top {
                        "array{"
                    } else {
                        ".array{"
                    });
                    Value::Integer(index as i64).write_text(&mut name);
                    name.push('}');
                }
                None => {}
            }
            if splits {
                enclosing.push(open);
                open = OpenContainer {
                    children: DistinctChildren::of(child),
                    name_length: name.len(),
                    is_member: key.is_some(),
                };
            } else {
                row.member(&name, child).map_err(offer_prefix)?;
            }
        }
    }
}

fn offer_prefix(error: Error) -> Error {
    match error.code() {
        Some(code) if code == Code::NAME_CLASH => {
            Error::reject(code, format!("{error}; set `prefix` to tell them apart"))
        }
        _ => error,
    }
}
