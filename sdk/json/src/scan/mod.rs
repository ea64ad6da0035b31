//! The validating scanner.
//!
//! A vector pass lists every quote, backslash and control character. The grammar pass then reads a
//! string's end from that list, so it never looks inside a plain string, and one token's position
//! doesn't wait for the search through the token before it.
//!
//! The grammar is compiled twice. One copy knows no white space, and so needs fewer instructions and registers. It
//! is tried first if the last text had none. All errors come from the other copy.

mod cursor;
mod grammar;
mod skim;
mod vector;

pub use skim::Boundary;
pub use vector::Vector;

use crate::tape::{OwningTape, Tape};
use crate::{Key, Node, SyntaxError};

/// The nesting that a new [`Scanner`] allows.
pub const DEFAULT_DEPTH: usize = 1000;

/// Validates JSON texts and notes their spans. Keep one and reuse it: it holds the buffers.
#[derive(Clone, Debug)]
pub struct Scanner {
    vector: Vector,
    depth: usize,
    buffers: cursor::Buffers,
    tape: Tape,
    /// The last text was compact, so the next is tried as such. No result depends on it.
    expects_compact: bool,
}

/// What validation learns about a text besides that it is JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// No white space stands between the value's tokens.
    pub compact: bool,
    /// How many elements or members the value has.
    pub children: usize,
}

impl Default for Scanner {
    fn default() -> Self {
        Scanner::new()
    }
}

impl Scanner {
    /// A scanner with the fastest instructions and [`DEFAULT_DEPTH`].
    pub fn new() -> Self {
        Scanner {
            vector: Vector::best(),
            depth: DEFAULT_DEPTH,
            buffers: Default::default(),
            tape: Tape::default(),
            expects_compact: false,
        }
    }

    /// Uses the given instructions.
    pub fn with_vector(self, vector: Vector) -> Self {
        Scanner { vector, ..self }
    }

    /// Allows this many levels of nesting.
    pub fn with_depth(self, depth: usize) -> Self {
        Scanner { depth, ..self }
    }

    /// Checks that `text` is exactly one value, and gives it.
    #[inline]
    pub fn scan<'a>(&'a mut self, text: &'a str) -> Result<Node<'a>, SyntaxError> {
        self.tape.memo.clear();
        self.tape.compact = grammar::read::<true>(self, text)?.compact;
        Ok(Node(self.tape.attach(text)))
    }

    /// Checks that `text` is exactly one value, without noting spans.
    pub fn validate(&mut self, text: &str) -> Result<Summary, SyntaxError> {
        grammar::read::<false>(self, text)
    }

    /// As [`scan`](Self::scan), for a value that must outlive the scanner's next use.
    pub fn scan_owned<T: AsRef<str>>(&mut self, text: T) -> Result<Scanned<T>, SyntaxError> {
        let read = |text: &str| {
            self.scan(text)?;
            Ok(std::mem::take(&mut self.tape))
        };
        OwningTape::new(text, read).map(Scanned)
    }

    /// Takes back the buffer of a value that is no longer needed.
    pub fn recycle<T>(&mut self, scanned: Scanned<T>) {
        self.tape = scanned.0.recycled();
    }
}

/// A text together with its spans.
#[derive(Clone, Debug)]
pub struct Scanned<T = String>(OwningTape<T>);

impl Scanned {
    /// Scans a copy of `text`.
    pub fn parse(text: &str) -> Result<Scanned, SyntaxError> {
        Scanner::new().scan_owned(text.to_owned())
    }
}

impl<T: AsRef<str>> Scanned<T> {
    /// The value.
    pub fn root(&self) -> Node<'_> {
        Node(self.0.root())
    }

    /// Says that this text is a piece of a larger document: the container at the normalized path
    /// `location`, from its child number `first` on. Keys and locations then count from there.
    pub fn place(&mut self, location: &str, first: u64) {
        self.0.placement().location = location.to_owned();
        self.0.placement().first_index = first;
    }

    /// Says how many lines below the start of a larger document this text starts.
    pub fn place_down(&mut self, lines: u64) {
        self.0.placement().breaks_above = lines;
    }

    /// Says under which key the whole value stands in a larger document.
    pub fn place_under(&mut self, key: Key<'_>) {
        self.0.placement().root_key = Some(key.to_json());
    }
}

impl<T: AsRef<str>> PartialEq for Scanned<T> {
    fn eq(&self, other: &Self) -> bool {
        self.root().equals(other.root())
    }
}
