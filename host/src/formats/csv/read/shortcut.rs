//! Reads cells in their usual spellings, one at a time or a column at a time. Any other is left to the caller.

use jsonmill_abi::Text;
use jsonmill_json::text::short_integer;
use jsonmill_runtime::batch::Builder;
use jsonmill_sdk::{Conversion, Result, Type, Value};

use crate::input::text::Span;

#[derive(Clone, Copy)]
pub enum Shortcut {
    Text,
    Integer,
    Boolean,
    None,
}

/// Records that each have as many cells as the header.
pub struct Run<'a> {
    pub records: &'a [Span],
    pub separators: &'a [u32],
    pub sources: &'a [Text],
}

impl Run<'_> {
    /// Where the shortcut doesn't do, `other` gets the rest of the record from that cell on.
    #[inline(always)]
    pub fn push_column(
        &self,
        place: usize,
        shortcut: Shortcut,
        to: &mut Builder,
        mut other: impl FnMut(&str, &mut Builder) -> Result<()>,
    ) -> Result<()> {
        let text = self.sources[0].as_ref();
        for record in self.records {
            let own = record.cells.start as usize + place;
            let start = if place == 0 { record.bytes.start } else { self.separators[own - 1] as usize + 1 };
            let cell = &text[start..record.bytes.end.min(self.separators[own] as usize)];
            if cell.is_empty() {
                to.push(Value::Null);
            } else if !shortcut
                .unquoted(cell, record)
                .is_some_and(|cell| shortcut.push(cell, to, self.sources))
            {
                other(&text[start..record.bytes.end], to)?;
            }
        }
        Ok(())
    }
}

impl Shortcut {
    pub fn of(conversion: Option<&Conversion>) -> Shortcut {
        match conversion.map(Conversion::target) {
            None => Shortcut::Text,
            Some(Some(Type::Integer)) => Shortcut::Integer,
            Some(Some(Type::Boolean)) => Shortcut::Boolean,
            Some(_) => Shortcut::None,
        }
    }

    /// What to try of a whole cell, if anything.
    #[inline(always)]
    fn unquoted<'a>(self, cell: &'a str, record: &Span) -> Option<&'a str> {
        if !matches!(self, Shortcut::Text) && !cell.starts_with('"') {
            return Some(cell);
        }
        // Whether text is quoted is hard to predict, so no branch asks.
        let [opening, closing] =
            [cell.as_bytes().first()?, cell.as_bytes().last()?].map(|&byte| byte == b'"');
        let is_plain = (opening == closing) & !(opening & record.has_doubled_quotes);
        let inside = cell.get(usize::from(opening)..cell.len() - usize::from(opening))?;
        if is_plain { Some(inside) } else { None }
    }

    /// Gives whether it has pushed the cell.
    #[inline(always)]
    pub fn push(self, text: &str, to: &mut Builder, sources: &[Text]) -> bool {
        match self {
            Shortcut::Text if !text.is_empty() => _ = to.push_text(text, sources),
            Shortcut::Integer if let Some(integer) = short_integer(text) => to.push_word(integer),
            Shortcut::Boolean if is_boolean(text.as_bytes()) => to.push_word((text.len() == 4).into()),
            _ => return false,
        }
        true
    }
}

/// Which of the two it is costs no branch.
#[inline(always)]
fn is_boolean(text: &[u8]) -> bool {
    let Some((head, tail)) = text.first_chunk().zip(text.last_chunk()) else { return false };
    ((text.len() == 4) & (head == b"true")) | ((text.len() == 5) & (head == b"fals") & (tail == b"alse"))
}
