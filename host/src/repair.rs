//! Mends what other programs write in place of JSON: `NaN`, infinities, half surrogate pairs and raw control
//! characters. Valid JSON passes unchanged, and whatever else is wrong stays for the scanner to refuse.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

const NON_FINITE: [&[u8]; 5] = [b"NaN", b"Infinity", b"-Infinity", b"+Infinity", b"-NaN"];
const ESCAPE_BYTES: usize = r"\ud800".len();

/// What has been mended in one input.
#[derive(Default)]
pub struct Repairs {
    non_finite: AtomicU64,
    surrogates: AtomicU64,
    controls: AtomicU64,
}

impl Repairs {
    fn kinds(&self) -> [(&AtomicU64, &str); 3] {
        [
            (&self.non_finite, "NaN and infinities made null"),
            (&self.surrogates, "half surrogate pairs made U+FFFD"),
            (&self.controls, "raw control characters escaped"),
        ]
    }

    pub(crate) fn count_non_finite(&self) {
        self.non_finite.fetch_add(1, Ordering::Relaxed);
    }

    /// For an input that is read once more.
    pub(crate) fn reset(&self) {
        self.kinds().iter().for_each(|(count, _)| count.store(0, Ordering::Relaxed));
    }

    pub(crate) fn notes(&self) -> Vec<String> {
        let counts = self.kinds().map(|(count, what)| (count.load(Ordering::Relaxed), what));
        counts
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, what)| format!("repair: {what}: {count}"))
            .collect()
    }
}

/// Mends one text, which may come in pieces.
pub struct Repairer {
    repairs: Arc<Repairs>,
    /// The byte that ends a record wherever it stands, if there is one.
    terminator: Option<u8>,
    in_string: bool,
    /// Line breaks that were escaped in this string. They follow it, so that later lines keep their numbers.
    owed_lines: usize,
}

/// The text ends where more of it would decide.
struct Undecided;

impl Repairer {
    pub fn new(repairs: Arc<Repairs>, terminator: Option<u8>) -> Repairer {
        Repairer { repairs, terminator, in_string: false, owed_lines: 0 }
    }

    pub fn whole(mut self, text: &[u8]) -> Vec<u8> {
        let mut out = Vec::with_capacity(text.len());
        self.mend(text, true, &mut out);
        out
    }

    /// Gives how many bytes it has used. The others must start the next piece.
    pub fn mend(&mut self, text: &[u8], is_last: bool, out: &mut Vec<u8>) -> usize {
        let mut at = 0;
        let mut copied = 0;
        while at < text.len() {
            let rest = &text[at..];
            let is_terminator = Some(rest[0]) == self.terminator;
            let found = match rest[0] {
                _ if is_terminator => Ok((1 + self.clean_records(&rest[1..]), None)),
                _ if self.in_string => self.in_a_string(rest, is_last),
                _ => self.between_strings(rest, is_last),
            };
            let Ok((length, mended)) = found else { break };
            self.in_string &= !is_terminator;
            if let Some(mended) = mended {
                out.extend_from_slice(&text[copied..at]);
                out.extend_from_slice(mended.as_bytes());
                copied = at + length;
            }
            at += length;
        }
        out.extend_from_slice(&text[copied..at]);
        at
    }

    /// The length of the lines that surely need no mending, without the last one's end.
    fn clean_records(&self, text: &[u8]) -> usize {
        const BLOCK: usize = 32;
        let mut clean = 0;
        while let Some(window) = text[clean..].first_chunk::<{ BLOCK + 2 }>() {
            // Without an early exit, so that the compiler makes vector code of it.
            let is_suspect = (0..BLOCK).fold(false, |found, at| {
                let first = window[at];
                let second = window[at + 1];
                let third = window[at + 2];
                found
                    | (first < b' ') & (first != b'\n') & !((first == b'\r') & (second == b'\n'))
                    | (first == b'N') & (second == b'a') & (third == b'N')
                    | (first == b'I') & (second == b'n') & (third == b'f')
                    | (first == b'\\') & (second == b'u') & (third | 0x20 == b'd')
            });
            if is_suspect || self.terminator != Some(b'\n') {
                break;
            }
            clean += BLOCK;
        }
        memchr::memrchr(b'\n', &text[..clean]).unwrap_or(0)
    }

    /// The length of the next token or run, and what takes its place if anything does.
    fn between_strings(&mut self, text: &[u8], is_last: bool) -> Result<(usize, Option<String>), Undecided> {
        if text[0] == b'"' {
            self.in_string = true;
            return Ok((1, None));
        } else if let Some(word) = NON_FINITE.iter().find(|word| text.starts_with(word)) {
            self.repairs.count_non_finite();
            return Ok((word.len(), Some("null".to_owned())));
        } else if !is_last && NON_FINITE.iter().any(|word| word.starts_with(text)) {
            return Err(Undecided);
        }
        let is_plain =
            |byte: &&u8| !matches!(byte, b'"' | b'N' | b'I' | b'-' | b'+') && Some(**byte) != self.terminator;
        Ok((1 + text[1..].iter().take_while(is_plain).count(), None))
    }

    /// As [`between_strings`](Self::between_strings).
    fn in_a_string(&mut self, text: &[u8], is_last: bool) -> Result<(usize, Option<String>), Undecided> {
        match *text {
            [b'"', ..] => {
                self.in_string = false;
                let lines = std::mem::take(&mut self.owed_lines);
                Ok((1, (lines > 0).then(|| format!("\"{}", "\n".repeat(lines)))))
            }
            [b'\\'] if !is_last => Err(Undecided),
            [b'\\', b'u', ..] => self.escape(text, is_last),
            [b'\\', next, ..] => Ok((if Some(next) == self.terminator { 1 } else { 2 }, None)),
            [control @ ..b' ', ..] => {
                self.repairs.controls.fetch_add(1, Ordering::Relaxed);
                self.owed_lines += usize::from(control == b'\n');
                let mut escape = String::new();
                jsonmill_json::text::write_escaped(&mut escape, char::from(control).encode_utf8(&mut [0; 4]));
                Ok((1, Some(escape)))
            }
            _ => Ok((1 + jsonmill_json::text::find_special(&text[1..]).unwrap_or(text.len() - 1), None)),
        }
    }

    fn escape(&self, text: &[u8], is_last: bool) -> Result<(usize, Option<String>), Undecided> {
        // A record that is whole must not wait for the next one.
        let may_go_on = |bytes: usize| !is_last && text.len() < bytes && !text.contains(&b'"');
        match code_unit(text) {
            None if may_go_on(ESCAPE_BYTES) => Err(Undecided),
            Some(0xD800..0xDC00) if may_go_on(2 * ESCAPE_BYTES) => Err(Undecided),
            Some(0xD800..0xDC00) if matches!(code_unit(&text[ESCAPE_BYTES..]), Some(0xDC00..0xE000)) => {
                Ok((2 * ESCAPE_BYTES, None))
            }
            Some(0xD800..0xE000) => {
                self.repairs.surrogates.fetch_add(1, Ordering::Relaxed);
                Ok((ESCAPE_BYTES, Some('\u{FFFD}'.to_string())))
            }
            _ => Ok((2, None)),
        }
    }
}

fn code_unit(text: &[u8]) -> Option<u32> {
    let digits = text.strip_prefix(br"\u")?.get(..4)?;
    digits.iter().try_fold(0, |unit, &digit| Some(unit * 16 + char::from(digit).to_digit(16)?))
}

/// A stream, mended.
pub(crate) struct Repaired<R> {
    from: R,
    repairer: Repairer,
    raw: Vec<u8>,
    /// How many bytes at the start of `raw` wait for more.
    undecided: usize,
    mended: io::Cursor<Vec<u8>>,
}

impl<R> Repaired<R> {
    pub fn new(from: R, repairer: Repairer) -> Self {
        Repaired { from, repairer, raw: vec![0; 128 << 10], undecided: 0, mended: Default::default() }
    }
}

impl<R: Read> Read for Repaired<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if let given @ 1.. = self.mended.read(buffer)? {
                return Ok(given);
            }
            let read = self.from.read(&mut self.raw[self.undecided..])?;
            let length = self.undecided + read;
            if length == 0 {
                return Ok(0);
            }
            self.mended.set_position(0);
            self.mended.get_mut().clear();
            let used = self.repairer.mend(&self.raw[..length], read == 0, self.mended.get_mut());
            self.raw.copy_within(used..length, 0);
            self.undecided = length - used;
        }
    }
}
