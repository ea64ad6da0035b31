//! What a scan leaves behind: an entry for each value, and the way back to the text.
//!
//! A node is passed and copied several times for each cell of a table. If it is two words, it stays in registers.
//! With the text's address and length beside them it goes through memory, where reading what was just written in
//! smaller pieces stalls the processor. So the tape points to the text, and this module keeps that safe: only a
//! [`Spot`] follows the pointer, and one exists only while the text is borrowed or owned.
#![allow(unsafe_code)]

use std::ptr::NonNull;
use std::sync::Arc;

use crate::memo::Memo;

/// One value. Entries stand in document order, so a value's descendants follow it directly.
///
/// The order of its fields is fixed, so that one store writes a scalar's `size` and `children`.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub(crate) struct TapeEntry {
    pub start: u32,
    pub end: u32,
    /// How many entries it takes with its descendants.
    pub size: u32,
    pub children: u32,
    pub parent: u32,
    /// For a member, the offset of its key's first character; for an element, its position.
    pub key: u32,
    pub key_length: u32,
    /// The kind in the low bits, and `ESCAPED`.
    pub flags: u16,
    /// `MEMBER` and `KEY_ESCAPED`.
    pub key_flags: u16,
}

impl TapeEntry {
    pub const ESCAPED: u16 = 8;
    pub const MEMBER: u16 = 1;
    pub const KEY_ESCAPED: u16 = 2;
}

/// The text that was last scanned, which may be gone.
#[derive(Clone, Copy, Debug)]
struct TextPointer(NonNull<str>);

// SAFETY: it stands for a `&str`, and is followed only where that would be alive.
unsafe impl Send for TextPointer {}
// SAFETY: as above.
unsafe impl Sync for TextPointer {}

impl Default for TextPointer {
    fn default() -> Self {
        TextPointer(NonNull::from(""))
    }
}

/// Where a text stands in a larger document.
#[derive(Clone, Debug, Default)]
pub(crate) struct Placement {
    pub location: String,
    pub first_index: u64,
    pub root_key: Option<String>,
    /// The line breaks that stand before it.
    pub breaks_above: u64,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Tape {
    /// Never shortened, so that it is filled only once.
    pub entries: Vec<TapeEntry>,
    /// How many of the entries are of `text`.
    used: usize,
    text: TextPointer,
    pub compact: bool,
    pub placement: Placement,
    pub memo: Memo,
}

impl Tape {
    /// Gives the outermost value. The grammar must just have accepted `text`, and written its entries here.
    #[inline(always)]
    pub fn attach<'a>(&'a mut self, text: &'a str) -> Spot<'a> {
        self.used = self.entries[0].size as usize;
        self.text = TextPointer(NonNull::from(text));
        Spot { tape: self, entry: &self.entries[0] }
    }
}

/// A tape that keeps its text alive.
#[derive(Clone, Debug)]
pub(crate) struct OwningTape<T> {
    tape: Tape,
    /// It never moves and is never changed, and a clone shares it, so what it has lent stays valid.
    _text: Arc<T>,
}

impl<T: AsRef<str>> OwningTape<T> {
    /// `read` must give a tape on which the grammar has just accepted the text.
    pub fn new<E>(text: T, read: impl FnOnce(&str) -> Result<Tape, E>) -> Result<Self, E> {
        let owner = Arc::new(text);
        let text: &str = (*owner).as_ref();
        let mut tape = read(text)?;
        tape.attach(text);
        Ok(OwningTape { tape, _text: owner })
    }
}

impl<T> OwningTape<T> {
    #[inline]
    pub fn root(&self) -> Spot<'_> {
        Spot { tape: &self.tape, entry: &self.tape.entries[0] }
    }

    pub fn placement(&mut self) -> &mut Placement {
        &mut self.tape.placement
    }

    /// A tape without a text that has this one's memory.
    pub fn recycled(self) -> Tape {
        Tape { entries: self.tape.entries, ..Tape::default() }
    }
}

/// One of the used entries of a tape whose text lives for `'a`.
#[derive(Clone, Copy)]
pub(crate) struct Spot<'a> {
    tape: &'a Tape,
    entry: &'a TapeEntry,
}

impl<'a> Spot<'a> {
    #[inline(always)]
    pub fn tape(self) -> &'a Tape {
        self.tape
    }

    #[inline(always)]
    pub fn entry(self) -> &'a TapeEntry {
        self.entry
    }

    /// Those of all values of the text.
    #[inline(always)]
    pub fn entries(self) -> &'a [TapeEntry] {
        // SAFETY: the outermost value's size is the number of entries that the grammar has written.
        unsafe { self.tape.entries.get_unchecked(..self.tape.used) }
    }

    #[inline(always)]
    pub fn index(self) -> u32 {
        let bytes = std::ptr::from_ref(self.entry).addr() - self.tape.entries.as_ptr().addr();
        (bytes / size_of::<TapeEntry>()) as u32
    }

    #[inline(always)]
    pub fn moved_to(self, index: u32) -> Spot<'a> {
        Spot { tape: self.tape, entry: &self.entries()[index as usize] }
    }

    /// All of the scanned text.
    #[inline(always)]
    pub fn text(self) -> &'a str {
        // SAFETY: a spot comes from `attach`, which borrows the text for as long, or from a tape that owns the text.
        unsafe { self.tape.text.0.as_ref() }
    }

    /// The text of its value.
    #[inline(always)]
    pub fn source(self) -> &'a str {
        // SAFETY: the entry is of this text, in which the grammar has found a value that starts and ends in ASCII.
        unsafe { self.text().get_unchecked(self.entry.start as usize..self.entry.end as usize) }
    }
}
