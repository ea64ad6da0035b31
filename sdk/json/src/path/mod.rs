//! JSONPath (RFC 9535), compiled once and evaluated on spans.

mod filter;
mod names;
mod parse;
mod parse_filter;
mod pattern;
mod segment;
mod set;
mod tree;

use std::fmt;
use std::ops::ControlFlow;

pub use filter::{Answer, Filter, Question};
pub use set::{PathSet, Resolved};
pub use tree::Segment;

use crate::Node;

/// A compiled path.
#[derive(Clone, Debug, PartialEq)]
pub struct Path {
    relative: bool,
    segments: Vec<Segment>,
    ending: Ending,
}

/// What a path gives for each match.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    /// The value itself.
    Value,
    /// Its key or index: a final `~`.
    Key,
    /// Its length: a final `.length()`.
    Length,
}

impl Path {
    /// Reads RFC 9535 and the common spellings beyond it: `$.first-name`, `$.@id`, `$.['a']`,
    /// `$.a.[*]`, `a.b`, `@.a`, a final `.length()` or `~`, and in filters `=~ /re/i`, `in` and `nin`.
    pub fn parse(text: &str) -> Result<Path, PathError> {
        parse::Parser::new(text.trim(), false).path()
    }

    /// Reads RFC 9535 alone.
    pub fn parse_strict(text: &str) -> Result<Path, PathError> {
        parse::Parser::new(text, true).path()
    }

    /// A path from its parts.
    pub fn new(segments: Vec<Segment>, ending: Ending) -> Path {
        Path { relative: false, segments, ending }
    }

    /// Whether it starts at `@` rather than `$`.
    pub fn is_relative(&self) -> bool {
        self.relative
    }

    /// Whether it holds only names and indexes, and so has at most one match.
    pub fn is_singular(&self) -> bool {
        self.segments.iter().all(Segment::is_singular)
    }

    /// The steps from the start to the matches.
    pub fn segments(&self) -> &[Segment] {
        &self.segments
    }

    /// What it gives for each match. Applying that is up to the caller.
    pub fn ending(&self) -> Ending {
        self.ending
    }

    /// All matches, in the RFC's order.
    pub fn matches<'a>(&self, root: Node<'a>) -> Vec<Node<'a>> {
        let mut found = Vec::new();
        let _ = Segment::visit_all(&self.segments, root, root, &mut |node| {
            found.push(node);
            ControlFlow::Continue(())
        });
        found
    }

    /// As [`matches`](Self::matches), but a name selects every member that has it, not only the last.
    /// Each match comes once, in the order of the text.
    pub fn occurrences<'a>(&self, root: Node<'a>) -> Vec<Node<'a>> {
        let mut found = vec![root];
        for segment in &self.segments {
            found = segment.occurrences(&found, root);
        }
        found
    }
}

/// Why a text is not a path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PathError {
    message: String,
    character: usize,
}

impl fmt::Display for PathError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at character {}", self.message, self.character)
    }
}

impl std::error::Error for PathError {}
