//! RFC 8259, as a loop that keeps its stack in the entries, so that no nesting can overflow the thread's.

use std::hint::cold_path;

use super::cursor::{Cursor, Loaded};
use super::{Scanner, Summary};
use crate::tape::TapeEntry;
use crate::{Fault, Kind, SyntaxError};

/// What holds the values being read. Each gets its own copy of the loop, and so its own branch history.
const ROOT: u8 = 0;
const ARRAY: u8 = b']';
const OBJECT: u8 = b'}';

/// Without `SPANS`, only the open containers have entries.
struct Reader<'a, const SPANS: bool, const SPACES: bool> {
    cursor: Cursor<'a, SPACES>,
    /// Never shortened, so that it is filled only once.
    entries: &'a mut Vec<TapeEntry>,
    used: usize,
    /// The container being read, and its children so far.
    parent: u32,
    children: u32,
    /// How many more containers may be opened within it.
    room: usize,
    most_depth: usize,
}

/// What is to be read next.
#[derive(Clone, Copy, PartialEq)]
enum Next {
    Element,
    Member,
    /// The outermost value is complete.
    Nothing,
}

#[inline(always)]
fn slot(entries: &mut Vec<TapeEntry>, index: usize) -> &mut TapeEntry {
    #[cold]
    #[inline(never)]
    fn grow(entries: &mut Vec<TapeEntry>, index: usize) -> &mut TapeEntry {
        // The vector doubles its room by itself. This only keeps the filling ahead of the use.
        entries.resize(index + (index / 8).max(16), TapeEntry::default());
        &mut entries[index]
    }
    if index < entries.len() { &mut entries[index] } else { grow(entries, index) }
}

/// Reads a member's key and colon.
#[inline(always)]
fn key<const SPACES: bool>(cursor: &mut Cursor<SPACES>, entry: &mut TapeEntry) -> Result<(), SyntaxError> {
    if cursor.token() != b'"' {
        return Err(cursor.expected("a key in double quotes"));
    }
    entry.key = cursor.offset() + 1;
    if cursor.plain_key() {
        // The cursor has passed the closing quote and the colon.
        entry.key_length = cursor.offset() - entry.key - 2;
        entry.key_flags = TapeEntry::MEMBER;
        return Ok(());
    }
    cold_path();
    entry.key_flags = TapeEntry::MEMBER | (TapeEntry::KEY_ESCAPED * u16::from(cursor.string()?));
    entry.key_length = cursor.offset() - entry.key - 1;
    if cursor.take::<b':'>() { Ok(()) } else { Err(cursor.expected("`:`")) }
}

impl<const SPANS: bool, const SPACES: bool> Reader<'_, SPANS, SPACES> {
    /// Reads values, in and out of containers, for as long as they lie within this kind.
    #[inline(always)]
    fn values<const WITHIN: u8>(&mut self) -> Result<Next, SyntaxError> {
        loop {
            let mut unused = TapeEntry::default();
            let entry = if SPANS { slot(self.entries, self.used) } else { &mut unused };
            let cursor = &mut self.cursor;
            if WITHIN == OBJECT {
                key(cursor, entry)?;
            } else {
                entry.key = self.children;
                entry.key_flags = 0;
            }
            self.children += 1;
            cursor.token();
            entry.start = cursor.offset();
            entry.parent = self.parent;
            // It is read after the entry is written, or the compiler would have the cursor read it once more.
            let first = cursor.peek();
            // An empty container is never opened, and gets its entry as a scalar does.
            entry.flags = if first == b'"' {
                Kind::String as u16 | (TapeEntry::ESCAPED * u16::from(cursor.string()?))
            } else if first <= b'9' {
                cursor.number()?;
                Kind::Number as u16
            } else if first == b'{' {
                if has_children::<b'{', OBJECT, SPACES>(cursor, self.room, self.most_depth)? {
                    self.open::<WITHIN>(Kind::Object);
                    if WITHIN == OBJECT {
                        continue;
                    }
                    return Ok(Next::Member);
                }
                Kind::Object as u16
            } else if first == b'[' {
                if has_children::<b'[', ARRAY, SPACES>(cursor, self.room, self.most_depth)? {
                    self.open::<WITHIN>(Kind::Array);
                    if WITHIN == ARRAY {
                        continue;
                    }
                    return Ok(Next::Element);
                }
                Kind::Array as u16
            } else {
                cursor.word()? as u16
            };
            entry.end = cursor.offset();
            entry.size = 1;
            entry.children = 0;
            self.used += usize::from(SPANS);
            if WITHIN == ROOT {
                return Ok(Next::Nothing);
            }
            if self.goes_on(WITHIN)? {
                continue;
            }
            match self.climb()? {
                Next::Member if WITHIN == OBJECT => {}
                Next::Element if WITHIN == ARRAY => {}
                next => return Ok(next),
            }
        }
    }

    /// Closes a container, and all that end with it.
    #[inline(always)]
    fn climb(&mut self) -> Result<Next, SyntaxError> {
        loop {
            let is_outermost = self.parent == 0;
            let was_member = self.close();
            if was_member {
                if self.goes_on(OBJECT)? {
                    return Ok(Next::Member);
                }
            } else if is_outermost {
                return Ok(Next::Nothing);
            } else if self.goes_on(ARRAY)? {
                return Ok(Next::Element);
            }
        }
    }

    /// Passes what follows a value: a comma, or the container's closing bracket.
    #[inline(always)]
    fn goes_on(&mut self, within: u8) -> Result<bool, SyntaxError> {
        match within {
            _ if self.cursor.take::<b','>() => Ok(true),
            OBJECT if self.cursor.take::<OBJECT>() => Ok(false),
            OBJECT => Err(self.cursor.expected("`,` or `}`")),
            _ if self.cursor.take::<ARRAY>() => Ok(false),
            _ => Err(self.cursor.expected("`,` or `]`")),
        }
    }

    /// Goes into the container whose entry is the next.
    #[inline(always)]
    fn open<const WITHIN: u8>(&mut self, kind: Kind) {
        let entry = slot(self.entries, self.used);
        // What `values` has noted of it was not kept.
        if !SPANS {
            entry.parent = self.parent;
            entry.key_flags = if WITHIN == OBJECT { TapeEntry::MEMBER } else { 0 };
        }
        entry.flags = kind as u16;
        // Until it closes, an entry holds its parent's count of children.
        entry.children = self.children;
        self.parent = self.used as u32;
        self.children = 0;
        self.used += 1;
        self.room -= 1;
    }

    /// Completes a container's entry, and says whether it is a member.
    #[inline(always)]
    fn close(&mut self) -> bool {
        let entry = &mut self.entries[self.parent as usize];
        std::mem::swap(&mut entry.children, &mut self.children);
        if SPANS {
            entry.end = self.cursor.offset();
            entry.size = self.used as u32 - self.parent;
        } else {
            self.used = self.parent as usize;
        }
        self.parent = entry.parent;
        self.room += 1;
        entry.key_flags & TapeEntry::MEMBER != 0
    }

    #[inline(always)]
    fn document(mut self) -> Result<Summary, SyntaxError> {
        self.cursor.pass_spaces();
        self.cursor.spaced = false;
        let mut next = self.values::<ROOT>()?;
        let has_children = next != Next::Nothing;
        while next != Next::Nothing {
            if next == Next::Member && self.values::<OBJECT>()? == Next::Nothing {
                break;
            }
            next = self.values::<ARRAY>()?;
        }
        let children = if has_children { self.entries[0].children as usize } else { 0 };
        let compact = !self.cursor.spaced;
        self.cursor.pass_spaces();
        if !self.cursor.is_at_end() {
            return Err(self.cursor.fail(Fault::Trailing));
        }
        Ok(Summary { compact, children })
    }
}

/// Passes the bracket that opens a container, and the one that closes it if it is empty.
#[inline(always)]
fn has_children<const OPENING: u8, const CLOSING: u8, const SPACES: bool>(
    cursor: &mut Cursor<SPACES>,
    room: usize,
    most_depth: usize,
) -> Result<bool, SyntaxError> {
    if room == 0 {
        return Err(cursor.fail(Fault::Depth(most_depth)));
    }
    cursor.take::<OPENING>();
    Ok(!cursor.take::<CLOSING>())
}

#[inline(never)]
fn read_loaded<const SPANS: bool, const SPACES: bool>(
    text: Loaded,
    entries: &mut Vec<TapeEntry>,
    most_depth: usize,
) -> Result<Summary, SyntaxError> {
    let cursor = Cursor::new(text);
    Reader::<SPANS, SPACES> { cursor, entries, used: 0, parent: 0, children: 0, room: most_depth, most_depth }
        .document()
}

#[inline(never)]
pub(super) fn read<const SPANS: bool>(scanner: &mut Scanner, text: &str) -> Result<Summary, SyntaxError> {
    let text = scanner.buffers.load(text, scanner.vector)?;
    let entries = &mut scanner.tape.entries;
    // Only a shortcut. Where it fails, the text may just have white space, so its error is never shown.
    if scanner.expects_compact
        && let Ok(summary) = read_loaded::<SPANS, false>(text, entries, scanner.depth)
    {
        return Ok(summary);
    }
    let summary = read_loaded::<SPANS, true>(text, entries, scanner.depth)?;
    scanner.expects_compact = summary.compact;
    Ok(summary)
}
