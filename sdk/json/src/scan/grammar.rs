//! RFC 8259, as a loop that keeps its stack in the entries, so that no nesting can overflow the thread's.

use std::hint::cold_path;

use super::cursor::Cursor;
use super::{Scanner, Summary};
use crate::node::TapeEntry;
use crate::{Fault, Kind, SyntaxError};

/// What holds the values being read. Each gets its own copy of the loop, and so its own branch history.
const ROOT: u8 = 0;
const ARRAY: u8 = b']';
const OBJECT: u8 = b'}';

/// Without `SPANS`, only the open containers have entries.
struct Reader<'a, const SPANS: bool> {
    cursor: Cursor<'a>,
    /// Never shortened, so that it is filled only once.
    entries: &'a mut Vec<TapeEntry>,
    used: u32,
    /// The container being read, and its children so far.
    parent: u32,
    children: u32,
    depth: usize,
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
fn slot(entries: &mut Vec<TapeEntry>, index: u32) -> &mut TapeEntry {
    #[cold]
    #[inline(never)]
    fn grow(entries: &mut Vec<TapeEntry>, index: usize) -> &mut TapeEntry {
        // The vector doubles its room by itself. This only keeps the filling ahead of the use.
        entries.resize(index + (index / 8).max(16), TapeEntry::default());
        &mut entries[index]
    }
    let index = index as usize;
    if index < entries.len() { &mut entries[index] } else { grow(entries, index) }
}

/// Reads a member's key and colon, and gives its flags.
#[inline(always)]
fn key(cursor: &mut Cursor, entry: &mut TapeEntry) -> Result<u32, SyntaxError> {
    let start = cursor.offset() + 1;
    if cursor.plain_key() {
        entry.key = start;
        // The cursor has passed the closing quote and the colon.
        entry.key_length = cursor.offset() - start - 2;
        return Ok(TapeEntry::MEMBER);
    }
    cold_path();
    if cursor.token() != b'"' {
        return Err(cursor.expected("a key in double quotes"));
    }
    entry.key = cursor.offset() + 1;
    let flags = TapeEntry::MEMBER | (TapeEntry::KEY_ESCAPED * u32::from(cursor.string()?));
    entry.key_length = cursor.offset() - entry.key - 1;
    if cursor.take::<b':'>() { Ok(flags) } else { Err(cursor.expected("`:`")) }
}

impl<const SPANS: bool> Reader<'_, SPANS> {
    /// Reads values, in and out of containers, for as long as they lie within this kind.
    #[inline(always)]
    fn values<const WITHIN: u8>(&mut self) -> Result<Next, SyntaxError> {
        let same = if WITHIN == OBJECT { Next::Member } else { Next::Element };
        loop {
            let mut unused = TapeEntry::default();
            let entry = if SPANS { slot(self.entries, self.used) } else { &mut unused };
            let cursor = &mut self.cursor;
            let mut flags = 0;
            if WITHIN == OBJECT {
                flags = key(cursor, entry)?;
            } else {
                entry.key = self.children;
            }
            self.children += 1;
            let mut first = cursor.peek();
            // White space before a value is rare in the files that are large.
            if first <= b' ' {
                cold_path();
                first = cursor.token();
            }
            entry.start = cursor.offset();
            entry.parent = self.parent;
            // `None` if a container ends after this value, or is empty.
            let next = 'container: {
                flags |= if first == b'"' {
                    Kind::String as u32 | (TapeEntry::ESCAPED * u32::from(cursor.string()?))
                } else if first <= b'9' {
                    if first < b'0' && first != b'-' {
                        return Err(cursor.expected("a value"));
                    }
                    cursor.number().map(|()| Kind::Number as u32)?
                } else if first == b'{' {
                    self.open::<b'{'>(flags | Kind::Object as u32)?;
                    break 'container if self.cursor.take::<OBJECT>() { None } else { Some(Next::Member) };
                } else if first == b'[' {
                    self.open::<b'['>(flags | Kind::Array as u32)?;
                    break 'container if self.cursor.take::<ARRAY>() { None } else { Some(Next::Element) };
                } else {
                    cursor.word()? as u32
                };
                entry.end = cursor.offset();
                entry.size = 1;
                entry.children = 0;
                entry.flags = flags;
                self.used += u32::from(SPANS);
                if WITHIN == ROOT {
                    return Ok(Next::Nothing);
                }
                self.goes_on(WITHIN)?.then_some(same)
            };
            let next = match next {
                Some(next) => next,
                None => self.climb()?,
            };
            if WITHIN == ROOT || next != same {
                return Ok(next);
            }
        }
    }

    /// Closes a container, and all that end with it.
    #[inline(always)]
    fn climb(&mut self) -> Result<Next, SyntaxError> {
        loop {
            let was_member = self.close();
            if was_member {
                if self.goes_on(OBJECT)? {
                    return Ok(Next::Member);
                }
            } else if self.depth == 0 {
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

    #[inline(always)]
    fn open<const BRACKET: u8>(&mut self, flags: u32) -> Result<(), SyntaxError> {
        if self.depth >= self.most_depth {
            return Err(self.cursor.fail(Fault::Depth(self.most_depth)));
        }
        self.cursor.take::<BRACKET>();
        let entry = slot(self.entries, self.used);
        entry.parent = self.parent;
        entry.flags = flags;
        // Until it closes, an entry holds its parent's count of children.
        entry.children = self.children;
        self.parent = self.used;
        self.children = 0;
        self.used += 1;
        self.depth += 1;
        Ok(())
    }

    /// Completes a container's entry, and says whether it is a member.
    #[inline(always)]
    fn close(&mut self) -> bool {
        let entry = &mut self.entries[self.parent as usize];
        std::mem::swap(&mut entry.children, &mut self.children);
        if SPANS {
            entry.end = self.cursor.offset();
            entry.size = self.used - self.parent;
        } else {
            self.used = self.parent;
        }
        self.parent = entry.parent;
        self.depth -= 1;
        entry.flags & TapeEntry::MEMBER != 0
    }

    #[inline(always)]
    fn document(&mut self) -> Result<(), SyntaxError> {
        let mut next = self.values::<ROOT>()?;
        while next != Next::Nothing {
            if next == Next::Member {
                next = self.values::<OBJECT>()?;
            }
            if next == Next::Element {
                next = self.values::<ARRAY>()?;
            }
        }
        Ok(())
    }
}

#[inline(never)]
pub(super) fn read<const SPANS: bool>(scanner: &mut Scanner, text: &str) -> Result<Summary, SyntaxError> {
    let mut cursor = Cursor::new(text, scanner.vector, &mut scanner.buffers)?;
    cursor.token();
    cursor.spaced = false;
    let entries = &mut scanner.tape.entries;
    let most_depth = scanner.depth;
    let mut reader =
        Reader::<SPANS> { cursor, entries, used: 0, parent: 0, children: 0, depth: 0, most_depth };
    let is_container = matches!(reader.cursor.peek(), b'{' | b'[');
    reader.document()?;
    let children = if is_container { reader.entries[0].children as usize } else { 0 };
    let compact = !reader.cursor.spaced;
    reader.cursor.token();
    if !reader.cursor.is_at_end() {
        return Err(reader.cursor.fail(Fault::Trailing));
    }
    Ok(Summary { compact, children })
}
