use std::fmt;

/// Why a text is not JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// The text stops inside a value.
    Truncated,
    /// Something other than the named token stands here.
    Expected(&'static str),
    /// More follows the one value.
    Trailing,
    /// A number breaks the grammar.
    Number,
    /// A backslash starts no valid escape.
    Escape,
    /// A `\u` escape is half of a surrogate pair, which no text can hold.
    Surrogate,
    /// A string holds a raw control character.
    Control,
    /// Nesting passes this limit.
    Depth(usize),
    /// The text is too long for 32-bit spans.
    Size,
}

impl Fault {
    /// Whether a limit was passed, rather than the grammar broken.
    pub fn is_limit(self) -> bool {
        matches!(self, Fault::Depth(_) | Fault::Size)
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Fault::Truncated => f.write_str("the text ends inside a value"),
            Fault::Expected(token) => write!(f, "expected {token}"),
            Fault::Trailing => f.write_str("more text follows the value"),
            Fault::Number => f.write_str("malformed number"),
            Fault::Escape => f.write_str("invalid escape in a string"),
            Fault::Surrogate => f.write_str("a \\u escape is half of a surrogate pair"),
            Fault::Control => f.write_str("unescaped line break or control character in a string"),
            Fault::Depth(limit) => write!(f, "nesting passes {limit} levels"),
            Fault::Size => f.write_str("a value of 4 GiB or more can't be held whole"),
        }
    }
}

/// A [`Fault`] and the byte at which it was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SyntaxError {
    /// What is wrong.
    pub fault: Fault,
    /// Bytes from the start of the text.
    pub offset: usize,
}

impl SyntaxError {
    /// A fault at a byte offset.
    pub fn new(fault: Fault, offset: usize) -> Self {
        SyntaxError { fault, offset }
    }

    /// The line and the column in characters, both from 1, within the text that was scanned.
    pub fn position(&self, text: &[u8]) -> (usize, usize) {
        let before = &text[..self.offset.min(text.len())];
        let line_start = memchr::memrchr(b'\n', before).map_or(0, |at| at + 1);
        let characters = before[line_start..].iter().filter(|&&byte| byte & 0xC0 != 0x80).count();
        (memchr::memchr_iter(b'\n', before).count() + 1, characters + 1)
    }
}

impl fmt::Display for SyntaxError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at byte {}", self.fault, self.offset)
    }
}

impl std::error::Error for SyntaxError {}
