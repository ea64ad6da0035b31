//! Parses a worksheet's XML into rows of typed cells.

use jsonmill_sdk::json::Decimal;
use jsonmill_sdk::{Conversion, Error, Result, Settings, Type, Value};
use quick_xml::events::BytesStart;

use super::cells::{CellValue, RowWriter, SheetCell, SheetRow, SheetRows};
use super::package::{Package, XmlToken, damaged};
use super::serial::{MICROS_PER_DAY, ShownAs, clock_text, instant};
use super::styles::read_styles;
use super::texts::{RichText, TextWriter, Texts, unescape};
use super::workbook::{Workbook, Worksheet};

/// Excel's last column is XFD.
const MOST_COLUMNS: usize = 16_384;
/// Excel spells a float with this many digits, as 19.899999999999999 for 19.9. More come from a program's decimals.
const FLOAT_DIGITS: usize = 17;
/// Floats hold every whole number up to this one.
pub const MOST_DENSE_FLOAT: u64 = 1 << 53;

/// A cell's attribute `t`.
#[derive(Clone, Copy, Default, PartialEq)]
enum StoredAs {
    #[default]
    Number,
    SharedString,
    InlineString,
    /// A formula's result that is text.
    Text,
    /// Such as `#N/A`.
    ErrorCode,
    Boolean,
    IsoDate,
}

#[derive(Default)]
struct OpenCell {
    column: usize,
    stored_as: StoredAs,
    style: usize,
    has_formula: bool,
    has_value: bool,
    is_in_value: bool,
}

struct SheetParser<'a> {
    settings: &'a Settings,
    styles: Vec<ShownAs>,
    workbook: &'a Workbook,
    texts: TextWriter<'a>,
    rows: RowWriter,
    is_in_data: bool,
    row: SheetRow,
    /// Of a cell that doesn't name its place.
    next_column: usize,
    cell: OpenCell,
    /// The open cell's `v`, or its inline string.
    content: RichText,
}

pub fn read_sheet(
    package: &mut Package,
    workbook: &Workbook,
    sheet: &Worksheet,
    null_texts: &[String],
    settings: &Settings,
) -> Result<(SheetRows, Texts)> {
    let mut parser = SheetParser {
        settings,
        styles: Vec::new(),
        workbook,
        texts: TextWriter::new(null_texts, settings)?,
        rows: RowWriter::new(settings),
        is_in_data: false,
        row: SheetRow::default(),
        next_column: 0,
        cell: OpenCell::default(),
        content: RichText::default(),
    };
    if let Some(part) = &workbook.styles_part {
        parser.styles = read_styles(package, part)?;
    }
    if let Some(part) = &workbook.strings_part {
        parser.texts.add_shared_strings(package, part, settings).map_err(|error| error.context(part))?;
    }
    let outcome = package.read_part(&sheet.part, |token| parser.take_in(&token));
    outcome.map_err(|error| {
        error.context(format!("sheet `{}`, row {}", sheet.name, parser.row.number.max(1)))
    })?;
    Ok((parser.rows.finish()?, parser.texts.finish()?))
}

impl SheetParser<'_> {
    fn take_in(&mut self, token: &XmlToken) -> Result<()> {
        match token {
            XmlToken::Start("sheetData", _) => self.is_in_data = true,
            XmlToken::End("sheetData") => self.is_in_data = false,
            _ if !self.is_in_data => {}
            XmlToken::Start("row", tag) => self.begin_row(tag)?,
            XmlToken::End("row") if !self.row.cells.is_empty() => self.rows.add(&self.row)?,
            XmlToken::Start("c", tag) => self.begin_cell(tag)?,
            XmlToken::End("c") => {
                if let Some(value) = self.value()? {
                    self.row.cells.push(SheetCell { column: self.cell.column, value });
                }
            }
            XmlToken::Start("f", _) => self.cell.has_formula = true,
            XmlToken::Start("v", _) => {
                self.cell.has_value = true;
                self.cell.is_in_value = true;
            }
            XmlToken::End("v") => self.cell.is_in_value = false,
            XmlToken::Text(piece) if self.cell.is_in_value => {
                self.settings.check_size((self.content.text.len() + piece.len()) as u64)?;
                self.content.text.push_str(piece);
            }
            _ => self.content.take_in(token, self.settings)?,
        }
        Ok(())
    }

    fn begin_row(&mut self, tag: &BytesStart) -> Result<()> {
        let number = match tag.try_get_attribute("r").map_err(damaged)? {
            Some(given) => given.value.parse().ok(),
            None => self.row.number.checked_add(1),
        };
        let number = number.filter(|&number| number > self.row.number);
        self.row.number = number.ok_or_else(|| damaged("the next row is out of order"))?;
        self.row.cells.clear();
        self.next_column = 0;
        Ok(())
    }

    fn begin_cell(&mut self, tag: &BytesStart) -> Result<()> {
        let mut cell = OpenCell { column: self.next_column, ..OpenCell::default() };
        for attribute in tag.attributes().with_checks(false) {
            let attribute = attribute.map_err(damaged)?;
            let invalid = || damaged(format!("a cell is marked {}", Error::excerpt(&attribute.value)));
            match attribute.key.into_inner() {
                "r" => cell.column = column_of(&attribute.value).ok_or_else(invalid)?,
                "s" => cell.style = attribute.value.parse().map_err(|_| invalid())?,
                "t" => cell.stored_as = stored_as(&attribute.value).ok_or_else(invalid)?,
                _ => {}
            }
        }
        if !(self.next_column..MOST_COLUMNS).contains(&cell.column) {
            return Err(damaged("a cell is out of order, or beyond the last column"));
        }
        self.next_column = cell.column + 1;
        self.cell = cell;
        self.content.text.clear();
        Ok(())
    }

    /// Of the cell that has just ended. `None` if it is empty.
    fn value(&mut self) -> Result<Option<CellValue>> {
        let content = std::mem::take(&mut self.content.text);
        let value = self.value_of(&content);
        self.content.text = content;
        value
    }

    fn value_of(&mut self, content: &str) -> Result<Option<CellValue>> {
        let stored_as = self.cell.stored_as;
        if content.is_empty() {
            let gave_empty_text = self.cell.has_value && stored_as == StoredAs::Text;
            let is_uncalculated = self.cell.has_formula && !gave_empty_text;
            return Ok(if is_uncalculated { Some(CellValue::Uncalculated) } else { None });
        }
        // XlsxWriter can't calculate, and saves a 0 in place of each result.
        if self.cell.has_formula && self.workbook.needs_calculation && content == "0" {
            return Ok(Some(CellValue::Uncalculated));
        }
        let invalid = |kind: &str| damaged(format!("a cell has {} as its {kind}", Error::excerpt(content)));
        Ok(match stored_as {
            StoredAs::SharedString => self.texts.shared(content.trim_ascii())?.map(CellValue::Text),
            StoredAs::InlineString | StoredAs::Text | StoredAs::ErrorCode => self.text(&unescape(content))?,
            StoredAs::Boolean => match content.trim_ascii() {
                "1" | "true" => Some(CellValue::Boolean(true)),
                "0" | "false" => Some(CellValue::Boolean(false)),
                _ => return Err(invalid("boolean")),
            },
            StoredAs::IsoDate => match Conversion::from(Type::Timestamp).apply(content, &mut String::new()) {
                Ok(Value::Timestamp(micros)) => Some(self.date_or_timestamp(micros)),
                // A time of day, or a duration.
                _ => self.text(content)?,
            },
            StoredAs::Number => {
                let digits = content.trim_ascii();
                let float = digits.parse().ok().filter(|float: &f64| float.is_finite());
                Some(self.number(digits, float.ok_or_else(|| invalid("number"))?)?)
            }
        })
    }

    fn text(&mut self, text: &str) -> Result<Option<CellValue>> {
        if self.texts.means_null(text) { Ok(None) } else { Ok(Some(CellValue::Text(self.texts.add(text)?))) }
    }

    fn shown_as(&self) -> ShownAs {
        self.styles.get(self.cell.style).copied().unwrap_or(ShownAs::Number)
    }

    /// A time that the format hides is kept.
    fn date_or_timestamp(&self, micros: i64) -> CellValue {
        if micros % MICROS_PER_DAY == 0 && self.shown_as() != ShownAs::DateAndTime {
            CellValue::Date((micros / MICROS_PER_DAY) as i32)
        } else {
            CellValue::Timestamp(micros)
        }
    }

    /// One that is shown as a date, but is none, stays a number.
    fn number(&mut self, digits: &str, float: f64) -> Result<CellValue> {
        let shown_as = self.shown_as();
        if shown_as != ShownAs::Number {
            let has_no_date = shown_as == ShownAs::Elapsed
                || (shown_as == ShownAs::TimeOfDay && float <= 1.0)
                || (shown_as != ShownAs::Date && (0.0..1.0).contains(&float));
            if has_no_date && let Some(text) = clock_text(float) {
                return Ok(CellValue::Text(self.texts.add(&text)?));
            }
            if let Some(micros) = instant(float, self.workbook.date_system) {
                return Ok(self.date_or_timestamp(micros));
            }
        }
        if let Ok(integer) = digits.parse() {
            return Ok(CellValue::Integer(integer));
        }
        if digits.len() > FLOAT_DIGITS
            && let Some(decimal) = Decimal::parse(digits)
            && decimal.digits().count() > FLOAT_DIGITS
        {
            let mut json = String::new();
            decimal.write_json(&mut json);
            return Ok(CellValue::BigNumber(self.texts.add(&json)?));
        }
        let is_whole = float.fract() == 0.0 && float.abs() <= MOST_DENSE_FLOAT as f64;
        Ok(if is_whole { CellValue::Integer(float as i64) } else { CellValue::Float(float) })
    }
}

fn stored_as(mark: &str) -> Option<StoredAs> {
    Some(match mark {
        "n" => StoredAs::Number,
        "s" => StoredAs::SharedString,
        "inlineStr" => StoredAs::InlineString,
        "str" => StoredAs::Text,
        "e" => StoredAs::ErrorCode,
        "b" => StoredAs::Boolean,
        "d" => StoredAs::IsoDate,
        _ => return None,
    })
}

/// From 0, of a name such as `C7`.
fn column_of(name: &str) -> Option<usize> {
    let mut column = 0usize;
    for letter in name.bytes().take_while(u8::is_ascii_alphabetic) {
        column = column.checked_mul(26)?.checked_add(usize::from(letter.to_ascii_uppercase() - b'A') + 1)?;
    }
    column.checked_sub(1)
}
