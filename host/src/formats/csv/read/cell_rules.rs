//! What the text of a cell stands for, by the input's options.

use jsonmill_sdk::{Code, Conversion, Error, Result, Type, Value};

use super::cells::Cell;
use crate::formats::csv::options::ReadOptions;
use crate::input::TextCells;

pub struct CellRules {
    /// The job has said that quotes enclose cells.
    pub trusts_quotes: bool,
    decimal_comma: bool,
    thousands: Option<char>,
    pub trims: bool,
    pub nulls: Vec<String>,
}

impl TextCells for CellRules {
    fn read<'a>(
        &self,
        text: &'a str,
        conversion: Option<&Conversion>,
        scratch: &'a mut String,
    ) -> Result<Value<'a>> {
        // Without its quotes, an empty cell would have been null already.
        let cell = Cell { raw: text, is_quoted: text.is_empty(), has_doubled_quotes: false };
        let Some(cell) = self.unless_null(cell) else { return Ok(Value::Null) };
        match conversion {
            Some(conversion) => self.convert(cell.raw, conversion, scratch),
            None => Ok(Value::String(cell.raw)),
        }
    }
}

impl CellRules {
    pub fn new(options: &ReadOptions) -> CellRules {
        CellRules {
            trusts_quotes: options.quote == Some(true),
            decimal_comma: options.has_decimal_comma(),
            thousands: options.thousands,
            trims: options.trim,
            nulls: options.nulls.clone().unwrap_or_default(),
        }
    }

    #[inline(always)]
    pub fn unless_null<'a>(&self, mut cell: Cell<'a>) -> Option<Cell<'a>> {
        if cell.is_quoted {
            return Some(cell);
        } else if self.trims {
            cell.raw = cell.raw.trim();
        }
        let is_null = cell.raw.is_empty() || self.nulls.iter().any(|null| null == cell.raw);
        if is_null { None } else { Some(cell) }
    }

    pub fn convert<'a>(
        &self,
        text: &'a str,
        conversion: &Conversion,
        scratch: &'a mut String,
    ) -> Result<Value<'a>> {
        let is_numeric = matches!(conversion.target(), Some(Type::Integer | Type::Number | Type::BigNumber));
        let thousands = self.thousands.filter(|&separator| text.contains(separator));
        let advise = |error: Error| {
            Error::reject(Code::BAD_VALUE, format!("{error}{}", self.advice(text.trim(), is_numeric)))
        };
        if !is_numeric || !self.decimal_comma && thousands.is_none() {
            return conversion.apply(text, scratch).map_err(advise);
        }
        let plain = thousands
            .map_or(Some(text.to_owned()), |separator| ungrouped(text.trim(), separator))
            .ok_or_else(|| {
                Error::reject(
                    Code::BAD_VALUE,
                    format!("{} isn't grouped in threes, as `thousands` has it", Error::excerpt(text)),
                )
            })?;
        if self.decimal_comma && plain.contains('.') {
            return Err(advise(Error::fail(format!(
                "{} has a point, but `decimal` is a comma",
                Error::excerpt(text)
            ))));
        }
        let pointed = if self.decimal_comma { plain.replace(',', ".") } else { plain };
        Ok(match conversion.apply(&pointed, &mut String::new()).map_err(advise)? {
            Value::Integer(integer) => Value::Integer(integer),
            Value::Number(number) => Value::Number(number),
            Value::BigNumber(digits) => {
                digits.clone_into(scratch);
                Value::BigNumber(scratch)
            }
            _ => Value::Null,
        })
    }

    /// The options under which a refused cell would be read.
    #[cold]
    fn advice(&self, text: &str, is_numeric: bool) -> String {
        const NULLS: [&str; 9] = ["na", "n/a", "#n/a", "null", "none", "nan", "-", "\\n", "."];
        let mut advice = String::new();
        if NULLS.contains(&&*text.to_lowercase()) {
            return format!("; if it means null, set `nulls = ['{text}']`");
        } else if is_numeric && !self.decimal_comma && text.matches(',').count() == 1 && !text.contains('.') {
            advice += "; for decimal commas, set `decimal = \",\"`";
        }
        let separators = [if self.decimal_comma { '.' } else { ',' }, '\'', ' ', '\u{A0}', '\u{202F}'];
        let groups = |&separator: &char| {
            is_numeric && text.contains(separator) && ungrouped(text, separator).is_some()
        };
        advice.extend(
            separators
                .into_iter()
                .find(groups)
                .map(|separator| format!("; for groups of digits, set `thousands = \"{separator}\"`")),
        );
        advice
    }
}

/// A number without its separators, if they part the digits before its decimal mark in threes.
fn ungrouped(text: &str, separator: char) -> Option<String> {
    let digits = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (whole, rest) = digits.split_at(
        digits.find(|next: char| !next.is_ascii_digit() && next != separator).unwrap_or(digits.len()),
    );
    let mut groups = whole.split(separator);
    let starts_well =
        groups.next().is_some_and(|first| (1..=3).contains(&first.len()) && !first.starts_with('0'));
    let is_grouped = starts_well && groups.all(|group| group.len() == 3) && !rest.contains(separator);
    if is_grouped { Some(text.replace(separator, "")) } else { None }
}
