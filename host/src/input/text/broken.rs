//! What a broken value takes with it, in a format that has no safe place to resume.
//!
//! All from that value to the end of the file is one rejected row. That must not hide rows that the user
//! takes for loaded: a limit on rejects counts it as one.

use super::flaw::{Flaw, Position};
use super::window::{Backing, CHUNK_BYTES, blank_length, count_lines};

const ADVICE: &str =
    "if each line is one value, set `format = \"jsonl\"`, which rejects only the broken lines";

/// The text from the start of a broken value on, as far as it has been passed.
pub struct Break {
    cause: String,
    start: Position,
    line_breaks: u64,
    /// Down to the last that isn't blank.
    lines: u64,
    /// The last byte that isn't blank.
    latest: u8,
    /// A closing bracket has met an opening one, as between values, or where a comma is missing.
    has_further_value: bool,
}

impl Break {
    pub fn new(cause: String, start: Position) -> Break {
        Break { cause, start, line_breaks: 0, lines: 1, latest: 0, has_further_value: false }
    }

    /// Takes the next piece of the text.
    pub fn pass(&mut self, bytes: &[u8]) {
        let filled = bytes.trim_ascii_end();
        if let Some(&last) = filled.last() {
            self.lines = self.line_breaks + count_lines(filled) + 1;
            self.has_further_value = self.has_further_value || starts_a_value(self.latest, filled);
            self.latest = last;
        }
        self.line_breaks += count_lines(bytes);
    }

    /// Takes the first bytes of the text, which have left the window already.
    pub fn pass_again(&mut self, backing: &Backing, length: u64) -> std::io::Result<()> {
        for at in (0..length).step_by(CHUNK_BYTES) {
            self.pass(&backing.read(at, CHUNK_BYTES.min((length - at) as usize))?);
        }
        Ok(())
    }

    /// Whether it holds more than one line, or seems to hold several values. A value that starts a later line is
    /// taken to have that line to itself.
    pub fn hides_more(&self) -> bool {
        let may_share_line = self.start.line == 1 || self.start.column > 1;
        self.lines > 1 || (may_share_line && self.has_further_value)
    }

    /// Why a file that has given values can't be read on.
    pub fn failure(&self) -> String {
        format!(
            "{}\n  all from line {} on would be lost with that value; mend it, or {ADVICE}",
            self.cause, self.start.line
        )
    }

    /// For a file that is broken from its first value, once all of it has been passed.
    pub fn warning(&self) -> String {
        let extent = match self.lines {
            1 => "any other values on its 1 line".to_owned(),
            lines => format!("all its {lines} lines"),
        };
        format!("its first value is broken, so {extent} go with it, as one row; {ADVICE}")
    }
}

/// `before` is the last byte before `bytes` that isn't blank.
fn starts_a_value(before: u8, bytes: &[u8]) -> bool {
    let opens = |rest: &[u8]| matches!(rest.get(blank_length(rest)), Some(b'{' | b'['));
    (matches!(before, b'}' | b']') && opens(bytes))
        || memchr::memchr2_iter(b'}', b']', bytes).any(|at| opens(&bytes[at + 1..]))
}

/// For the one value of a file: the warning, if it is broken and has several lines.
pub fn warning_if_broken(value: &[u8], depth: usize) -> Option<String> {
    if !value.contains(&b'\n') || Flaw::check(value, depth).is_ok() {
        return None;
    }
    let mut lost = Break::new(String::new(), Position::START);
    lost.pass(value);
    Some(lost.warning())
}
