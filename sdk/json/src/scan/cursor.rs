//! Reads one token at a time: white space, strings, numbers and words.
//!
//! Bounds checks, and the registers that they take, cost half of a scan. So the cursor reads a copy
//! of the text that ends in zeros, and every method keeps two things true:
//!
//! - `at` is at most the text's length, since it passes only bytes that were seen not to be zero.
//! - `mark` is the first mark at or after `at`. The last two marks are the text's length.
#![allow(unsafe_code)]

use std::hint::cold_path;

use super::Vector;
use crate::text::{ESCAPED, code_unit};
use crate::{Fault, Kind, SyntaxError};

/// The zeros after the text: more than one read can take.
const PADDING: usize = 16;

#[derive(Clone, Debug, Default)]
pub(super) struct Buffers {
    padded: Vec<u8>,
    marks: Vec<u32>,
}

impl Buffers {
    /// Copies a text, and lists its marks.
    #[inline(always)]
    pub fn load(&mut self, text: &str, vector: Vector) -> Result<Loaded<'_>, SyntaxError> {
        if text.len() >= (u32::MAX - 128) as usize {
            return Err(SyntaxError::new(Fault::Size, 0));
        }
        self.padded.clear();
        self.padded.reserve(text.len() + PADDING);
        self.padded.extend_from_slice(text.as_bytes());
        self.padded.extend([0; PADDING]);
        vector.mark(text.as_bytes(), &mut self.marks);
        self.marks.extend([text.len() as u32; 2]);
        Ok(Loaded(self))
    }

    fn text(&self) -> &[u8] {
        &self.padded[..self.padded.len() - PADDING]
    }
}

/// Buffers that hold a text with its padding and its marks.
#[derive(Clone, Copy)]
pub(super) struct Loaded<'a>(&'a Buffers);

/// Small enough to live in registers: the out-of-line helpers take and return plain values.
///
/// Without `SPACES` it expects no white space between tokens, and fails at any as it would at another stray byte.
pub(super) struct Cursor<'a, const SPACES: bool> {
    buffers: &'a Buffers,
    bytes: *const u8,
    at: usize,
    mark: *const u32,
    pub spaced: bool,
}

impl<'a, const SPACES: bool> Cursor<'a, SPACES> {
    #[inline(always)]
    pub fn new(Loaded(buffers): Loaded<'a>) -> Self {
        Cursor { buffers, bytes: buffers.padded.as_ptr(), at: 0, mark: buffers.marks.as_ptr(), spaced: false }
    }

    #[inline(always)]
    pub fn offset(&self) -> u32 {
        self.at as u32
    }

    pub fn is_at_end(&self) -> bool {
        self.at == self.buffers.text().len()
    }

    /// The next bytes, with zeros past the end.
    #[inline(always)]
    fn ahead<const N: usize>(&self) -> [u8; N] {
        const { assert!(N <= PADDING) };
        // SAFETY: `at` is at most the text's length, and the padding follows.
        unsafe { self.bytes.add(self.at).cast::<[u8; N]>().read() }
    }

    #[inline(always)]
    pub fn peek(&self) -> u8 {
        self.ahead::<1>()[0]
    }

    /// Passes the byte here, if it is this one.
    #[inline(always)]
    fn pass<const BYTE: u8>(&mut self) -> bool {
        const { assert!(BYTE > b' ' && BYTE != b'"' && BYTE != b'\\') };
        let is_here = self.peek() == BYTE;
        if is_here {
            self.at += 1;
        }
        is_here
    }

    /// Passes white space, and then this byte if it stands there.
    #[inline(always)]
    pub fn take<const BYTE: u8>(&mut self) -> bool {
        if self.pass::<BYTE>() {
            return true;
        } else if !SPACES || self.peek() > b' ' {
            return false;
        }
        self.token() == BYTE && self.pass::<BYTE>()
    }

    /// Gives the first byte of the next token, or 0 at the end.
    #[inline(always)]
    pub fn token(&mut self) -> u8 {
        if SPACES { self.pass_spaces() } else { self.peek() }
    }

    /// Passes white space and gives the byte there, or 0 at the end.
    #[inline(always)]
    pub fn pass_spaces(&mut self) -> u8 {
        loop {
            match self.peek() {
                byte @ 0x21.. => return byte,
                b' ' => self.at += 1,
                b'\n' | b'\r' | b'\t' => {
                    self.at += 1;
                    self.mark = self.mark.wrapping_add(1);
                    self.pass_while(|word| word ^ each(b' '));
                }
                byte => return byte,
            }
            self.spaced = true;
        }
    }

    /// Passes eight bytes at a time. `others` must leave a bit set in the first byte not to pass,
    /// which a zero and a marked byte are.
    #[inline(always)]
    fn pass_while(&mut self, others: impl Fn(u64) -> u64) {
        loop {
            let stops = others(u64::from_le_bytes(self.ahead()));
            if stops != 0 {
                return self.at += stops.trailing_zeros() as usize / 8;
            }
            self.at += 8;
        }
    }

    /// Passes the string that starts here, if `ending` follows at once on text without an escape.
    #[inline(always)]
    fn plain_string<const N: usize>(&mut self, ending: [u8; N]) -> bool {
        // SAFETY: `mark` is never past the last mark but one.
        let end = Self { at: unsafe { self.mark.add(1).read() } as usize, ..*self };
        let is_plain = end.ahead() == ending;
        if is_plain {
            self.at = end.at + N;
            self.mark = self.mark.wrapping_add(2);
        }
        is_plain
    }

    /// Passes the string that starts here and its colon, if there is no more to them.
    #[inline(always)]
    pub fn plain_key(&mut self) -> bool {
        self.plain_string(*b"\":")
    }

    /// Passes the string that starts here, and says whether it holds an escape.
    #[inline(always)]
    pub fn string(&mut self) -> Result<bool, SyntaxError> {
        if self.plain_string(*b"\"") {
            return Ok(false);
        }
        cold_path();
        let passed = (self.mark.addr() - self.buffers.marks.as_ptr().addr()) / size_of::<u32>();
        let marks = &self.buffers.marks[passed..];
        let last = closing_quote(self.buffers, marks)?;
        self.at = marks[last] as usize + 1;
        self.mark = self.mark.wrapping_add(last + 1);
        Ok(true)
    }

    #[inline(always)]
    fn digits(&mut self) -> Result<(), SyntaxError> {
        let others = |word: u64| {
            let low = word ^ each(b'0');
            (low | low.wrapping_add(each(0x76))) & each(0x80)
        };
        let first = others(u64::from_le_bytes(self.ahead()));
        if first & 0x80 != 0 {
            return Err(self.fail(Fault::Number));
        } else if first != 0 {
            self.at += first.trailing_zeros() as usize / 8;
            return Ok(());
        }
        self.at += 8;
        let second = others(u64::from_le_bytes(self.ahead()));
        self.at += second.trailing_zeros() as usize / 8;
        if second == 0 {
            cold_path();
            self.pass_while(others);
        }
        Ok(())
    }

    /// Passes a number. The byte here must be `9` or a lower one.
    #[inline(always)]
    pub fn number(&mut self) -> Result<(), SyntaxError> {
        if self.peek() <= b'0' {
            if !self.pass::<b'-'>() && self.peek() != b'0' {
                return Err(self.expected("a value"));
            }
            if matches!(self.ahead(), [b'0', b'0'..=b'9']) {
                return Err(self.fail(Fault::Number));
            }
        }
        self.digits()?;
        if self.pass::<b'.'>() {
            self.digits()?;
        }
        if self.peek() | 0x20 == b'e' {
            cold_path();
            self.at += 1;
            self.at += usize::from(matches!(self.peek(), b'+' | b'-'));
            self.digits()?;
        }
        Ok(())
    }

    /// Passes `true`, `false` or `null`.
    #[inline(always)]
    pub fn word(&mut self) -> Result<Kind, SyntaxError> {
        // Which of them comes next is a coin toss in most data, so no branch asks.
        let found = u64::from_le_bytes(self.ahead());
        let word = &WORDS[(found >> 3 & 3) as usize];
        if found & word.mask != word.letters {
            return Err(self.expected("a value"));
        }
        self.at += word.length;
        Ok(word.kind)
    }

    #[inline(always)]
    pub fn fail(&self, fault: Fault) -> SyntaxError {
        fail(self.buffers.text(), self.at, fault)
    }

    #[inline(always)]
    pub fn expected(&self, token: &'static str) -> SyntaxError {
        self.fail(Fault::Expected(token))
    }
}

/// One of JSON's three words, as the first of eight bytes.
struct Word {
    letters: u64,
    mask: u64,
    length: usize,
    kind: Kind,
}

impl Word {
    const fn new(padded: &[u8; 8], length: usize, kind: Kind) -> Word {
        Word { letters: u64::from_le_bytes(*padded), mask: (1 << (8 * length)) - 1, length, kind }
    }
}

/// By bits 3 and 4 of the first letter. No word has both, so the last place is only filled up.
static WORDS: [Word; 4] = [
    Word::new(b"false\0\0\0", 5, Kind::Boolean),
    Word::new(b"null\0\0\0\0", 4, Kind::Null),
    Word::new(b"true\0\0\0\0", 4, Kind::Boolean),
    Word::new(b"true\0\0\0\0", 4, Kind::Boolean),
];

const fn each(byte: u8) -> u64 {
    u64::from_ne_bytes([byte; 8])
}

#[cold]
fn fail(bytes: &[u8], at: usize, fault: Fault) -> SyntaxError {
    SyntaxError::new(if at < bytes.len() { fault } else { Fault::Truncated }, at.min(bytes.len()))
}

/// Checks the escapes of the string that opens at the first mark, and gives the mark of its closing quote.
#[inline(never)]
fn closing_quote(buffers: &Buffers, marks: &[u32]) -> Result<usize, SyntaxError> {
    let bytes = buffers.text();
    let padded = &buffers.padded[..];
    // Every mark is visited, so that no load has to wait for the escape before it.
    let mut escape_end = 0;
    for (mark, &at) in marks.iter().enumerate().skip(1) {
        let at = at as usize;
        if at < escape_end {
            continue;
        }
        let Some(ahead) = padded.get(at..at + 12) else { break };
        escape_end = match (ahead[0], ahead[1]) {
            (b'\\', b'u') => match code_unit(&ahead[..6]) {
                Some(..0xD800 | 0xE000..) => at + 6,
                Some(..0xDC00) if matches!(code_unit(&ahead[6..]), Some(0xDC00..0xE000)) => at + 12,
                Some(_) => return Err(fail(bytes, at, Fault::Surrogate)),
                None => return Err(fail(bytes, at, Fault::Escape)),
            },
            (b'\\', letter) if ESCAPED[usize::from(letter)] != 0 => at + 2,
            (b'\\', _) => return Err(fail(bytes, at + 1, Fault::Escape)),
            (b'"', _) => return Ok(mark),
            _ => return Err(fail(bytes, at, Fault::Control)),
        };
    }
    Err(fail(bytes, bytes.len(), Fault::Truncated))
}
