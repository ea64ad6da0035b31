//! CSV cells, with quotes only where they are needed.

use jsonmill_json::{Decimal, Kind, text};
use jsonmill_sdk::Value;

#[derive(Clone, Copy)]
pub struct Dialect {
    pub delimiter: u8,
    pub excel: bool,
}

/// Without an early exit or a call, so that the compiler makes vector code of it.
#[inline(always)]
fn any(bytes: &[u8], test: impl Fn(u8) -> bool) -> bool {
    let block = |block: &[u8]| block.iter().fold(false, |found, &byte| found | test(byte));
    match (bytes.last_chunk::<16>(), bytes.first_chunk::<8>(), bytes.last_chunk::<8>()) {
        (Some(last), ..) => bytes.as_chunks::<16>().0.iter().any(|chunk| block(chunk)) | block(last),
        (_, Some(first), Some(last)) => block(first) | block(last),
        _ => block(bytes),
    }
}

impl Dialect {
    pub fn header<'a>(self, names: impl Iterator<Item = &'a str>) -> String {
        let mut header = String::from(if self.excel { "\u{FEFF}" } else { "" });
        self.write_row(&mut header, names.map(Value::String), &mut String::new());
        header
    }

    #[inline]
    pub fn write_row<'a>(
        self,
        out: &mut String,
        values: impl Iterator<Item = Value<'a>>,
        scratch: &mut String,
    ) {
        let delimiter = char::from(self.delimiter & 0x7F);
        for (index, value) in values.enumerate() {
            if index > 0 {
                out.push(delimiter);
            }
            self.write_cell(out, value, scratch);
        }
        out.push('\n');
    }

    /// Whether a number, a boolean or a date can never hold the delimiter.
    #[inline]
    fn is_safe_for_scalars(self) -> bool {
        !matches!(self.delimiter, b'+' | b'-' | b'.' | b':')
    }

    #[inline(always)]
    fn write_cell(self, out: &mut String, value: Value<'_>, scratch: &mut String) {
        match value {
            Value::Null => {}
            Value::String(text) => self.write_text(out, text),
            Value::Json(json) => match json.kind() {
                Kind::String => {
                    let inside = text::inside_quotes(json.as_str());
                    // Without an escape, a JSON string holds no quote and no line break.
                    if !self.excel
                        && !inside.is_empty()
                        && !any(inside.as_bytes(), |byte| (byte == self.delimiter) | (byte == b'\\'))
                    {
                        return out.push_str(inside);
                    }
                    scratch.clear();
                    text::write_unquoted(scratch, json.as_str());
                    self.write_text(out, scratch);
                }
                Kind::Number | Kind::Boolean if self.is_safe_for_scalars() => out.push_str(json.as_str()),
                _ => self.write_text(out, json.as_str()),
            },
            _ if self.is_safe_for_scalars() => value.write_text(out),
            _ => self.write_text(out, &value.text().unwrap_or_default()),
        }
    }

    fn write_text(self, out: &mut String, text: &str) {
        let is_formula = self.excel
            && text.starts_with(['=', '+', '-', '@', '\t', '\r'])
            && Decimal::parse(text).is_none();
        let special = |byte| (byte == self.delimiter) | (byte == b'"') | (byte == b'\n') | (byte == b'\r');
        let needs_quotes = text.is_empty() || any(text.as_bytes(), special);
        if needs_quotes {
            out.push('"');
        }
        if is_formula {
            out.push('\'');
        }
        let (mut written, mut searched) = (0, if needs_quotes { 0 } else { text.len() });
        // Inlined, so that it beats `memchr` where quotes are many, as in nested JSON.
        while let Some(at) = text::find_special(&text.as_bytes()[searched..]).map(|at| searched + at) {
            if text.as_bytes()[at] == b'"' {
                out.push_str(&text[written..=at]);
                // The quote starts the next piece too, which doubles it.
                written = at;
            }
            searched = at + 1;
        }
        out.push_str(&text[written..]);
        if needs_quotes {
            out.push('"');
        }
    }
}
