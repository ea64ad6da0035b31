//! RFC 8259, as a loop that keeps its stack in the entries, so that no nesting can overflow the thread's.

use super::cursor::Cursor;
use super::{Scanner, Summary};
use crate::node::Entry;
use crate::{Fault, Kind, SyntaxError};

/// What holds the values being read. Each gets its own copy of the loop, and so its own branch history.
const ROOT: u8 = 0;
const ARRAY: u8 = b']';
const OBJECT: u8 = b'}';

/// Without `SPANS`, only the open containers have entries.
struct Reader<'a, const SPANS: bool> {
    cursor: Cursor<'a>,
    /// Never shortened, so that it is filled only once.
    entries: &'a mut Vec<Entry>,
    used: u32,
    /// The container being read, and its children so far.
    parent: u32,
    children: u32,
    depth: usize,
    most_depth: usize,
}

enum Next {
    Element,
    Member,
    /// A container has just closed.
    Above,
}

#[inline(always)]
fn slot(entries: &mut Vec<Entry>, index: u32) -> &mut Entry {
    #[cold]
    #[inline(never)]
    fn grow(entries: &mut Vec<Entry>, index: usize) -> &mut Entry {
        entries.resize(index + (index / 8).max(16), Entry::default());
        &mut entries[index]
    }
    let index = index as usize;
    if index < entries.len() { &mut entries[index] } else { grow(entries, index) }
}

/// Reads a member's key and colon, and gives its flags.
#[inline(always)]
fn key(cursor: &mut Cursor, entry: &mut Entry) -> Result<u32, SyntaxError> {
    if cursor.token() != b'"' {
        return Err(cursor.expected("a key in double quotes"));
    }
    entry.key = cursor.offset() + 1;
    if cursor.plain_key() {
        entry.key_length = cursor.offset() - entry.key - 2;
        return Ok(Entry::MEMBER);
    }
    let flags = Entry::MEMBER | (Entry::KEY_ESCAPED * u32::from(cursor.string()?));
    entry.key_length = cursor.offset() - entry.key - 1;
    if cursor.take::<b':'>() { Ok(flags) } else { Err(cursor.expected("`:`")) }
}

impl<const SPANS: bool> Reader<'_, SPANS> {
    /// Reads values until their container closes, or another one opens.
    #[inline(always)]
    fn values<const WITHIN: u8>(&mut self) -> Result<Next, SyntaxError> {
        loop {
            let mut unused = Entry::default();
            let entry = if SPANS { slot(self.entries, self.used) } else { &mut unused };
            let cursor = &mut self.cursor;
            let mut flags = 0;
            if WITHIN == OBJECT {
                flags = key(cursor, entry)?;
            } else {
                entry.key = self.children;
            }
            self.children += 1;
            let first = cursor.token();
            (entry.start, entry.parent) = (cursor.offset(), self.parent);
            flags |= if first == b'"' {
                Kind::String as u32 | (Entry::ESCAPED * u32::from(cursor.string()?))
            } else if first.is_ascii_digit() || first == b'-' {
                cursor.number().map(|()| Kind::Number as u32)?
            } else if first == b'{' {
                self.open::<b'{'>(flags | Kind::Object as u32)?;
                return Ok(if self.cursor.take::<OBJECT>() { Next::Above } else { Next::Member });
            } else if first == b'[' {
                self.open::<b'['>(flags | Kind::Array as u32)?;
                return Ok(if self.cursor.take::<ARRAY>() { Next::Above } else { Next::Element });
            } else {
                cursor.word()? as u32
            };
            (entry.end, entry.size, entry.children, entry.flags) = (cursor.offset(), 1, 0, flags);
            self.used += u32::from(SPANS);
            if WITHIN == ROOT || !self.goes_on(WITHIN)? {
                return Ok(Next::Above);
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
        // Until it closes, an entry holds its parent's count of children.
        (entry.parent, entry.children, entry.flags) = (self.parent, self.children, flags);
        (self.parent, self.children) = (self.used, 0);
        (self.used, self.depth) = (self.used + 1, self.depth + 1);
        Ok(())
    }

    /// Completes a container's entry, and says whether it is a member.
    #[inline(always)]
    fn close(&mut self) -> bool {
        let entry = &mut self.entries[self.parent as usize];
        std::mem::swap(&mut entry.children, &mut self.children);
        if SPANS {
            (entry.end, entry.size) = (self.cursor.offset(), self.used - self.parent);
        } else {
            self.used = self.parent;
        }
        (self.parent, self.depth) = (entry.parent, self.depth - 1);
        entry.flags & Entry::MEMBER != 0
    }

    #[inline(always)]
    fn rest_of_container(&mut self, mut next: Next) -> Result<(), SyntaxError> {
        loop {
            next = match next {
                Next::Member => self.values::<OBJECT>()?,
                Next::Element => self.values::<ARRAY>()?,
                Next::Above => match self.close() {
                    true if self.goes_on(OBJECT)? => Next::Member,
                    false if self.depth == 0 => return Ok(()),
                    false if self.goes_on(ARRAY)? => Next::Element,
                    _ => Next::Above,
                },
            };
        }
    }
}

#[inline(never)]
pub(super) fn read<const SPANS: bool>(scanner: &mut Scanner, text: &str) -> Result<Summary, SyntaxError> {
    let mut cursor = Cursor::new(text, scanner.vector, &mut scanner.buffers)?;
    cursor.token();
    cursor.spaced = false;
    let (entries, most_depth) = (&mut scanner.tape.entries, scanner.depth);
    let mut reader =
        Reader::<SPANS> { cursor, entries, used: 0, parent: 0, children: 0, depth: 0, most_depth };
    let (next, mut children) = (reader.values::<ROOT>()?, 0);
    if reader.depth > 0 {
        reader.rest_of_container(next)?;
        children = reader.entries[0].children as usize;
    }
    let compact = !reader.cursor.spaced;
    reader.cursor.token();
    match reader.cursor.is_at_end() {
        true => Ok(Summary { compact, children }),
        false => Err(reader.cursor.fail(Fault::Trailing)),
    }
}
