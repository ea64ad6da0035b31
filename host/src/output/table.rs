//! Spooled rows as a table: all their columns, and a type that holds each one's values exactly.

use indexmap::IndexMap;
use jsonmill_abi::Origin;
use jsonmill_json::text::{is_same, write_string};
use jsonmill_json::{Decimal, Kind, Node, exact_float, plain_integer};
use jsonmill_runtime::batch::Schema;
use jsonmill_runtime::driver::{origin_from_bytes, with_scanner};
use jsonmill_sdk::{Field, JsonText, Type, Value};

use super::refusals::RowPlace;
use super::shelf::Blocks;
use crate::arrow::Storage;
use crate::{Error, Result};

const OPEN_CELL_BYTES: usize = size_of::<u64>();

/// What the values of one column have been.
#[derive(Clone, Copy, Default)]
pub struct Profile {
    /// One bit for each [`Kind`].
    kinds: u8,
    has_non_integer: bool,
    has_non_float: bool,
    whole_digits: i64,
    scale: i64,
}

impl Profile {
    fn note(&mut self, json: &str, counts_digits: bool) {
        let kind = Kind::of(json);
        self.kinds |= 1 << kind as u8;
        if kind == Kind::Number {
            let integer = plain_integer(json);
            self.has_non_integer |= integer.is_none();
            // Floats hold every integer up to 2^53, so the slow test is needed only for other numbers.
            self.has_non_float = self.has_non_float
                || integer.is_none_or(|integer| integer.unsigned_abs() > 1 << 53)
                    && exact_float(json).is_none();
            if counts_digits && let Some(number) = Decimal::parse(json) {
                self.whole_digits = self.whole_digits.max(number.magnitude());
                self.scale = self.scale.max(number.scale());
            }
        }
    }

    fn merge(&mut self, other: Profile) {
        self.kinds |= other.kinds;
        self.has_non_integer |= other.has_non_integer;
        self.has_non_float |= other.has_non_float;
        self.whole_digits = self.whole_digits.max(other.whole_digits);
        self.scale = self.scale.max(other.scale);
    }

    /// Whether there was no value of another kind, null aside.
    fn has_only(self, kind: Kind) -> bool {
        self.kinds & !(1 << Kind::Null as u8) & !(1 << kind as u8) == 0
    }

    /// For a column without a declared type: whether this one holds all of its values as they came.
    pub fn fits(self, column_type: Type) -> bool {
        match column_type {
            Type::Json => true,
            Type::String => self.has_only(Kind::String),
            Type::Integer => self.has_only(Kind::Number) && !self.has_non_integer,
            Type::Number => self.has_only(Kind::Number) && !self.has_non_float,
            Type::BigNumber => self.has_only(Kind::Number),
            Type::Boolean => self.has_only(Kind::Boolean),
            _ => self.has_only(Kind::Null),
        }
    }

    fn storage(self, field: &Field) -> Storage {
        const DECIMAL_DIGITS: i64 = 38;
        /// A column of nulls fits them all, and takes the first.
        const NARROWEST_FIRST: [Type; 4] = [Type::String, Type::Integer, Type::Number, Type::Boolean];
        Storage::As(match field.declared_type() {
            Some(Type::BigNumber) if field.digits().is_some() => return Storage::of(field),
            Some(Type::BigNumber) if self.whole_digits.saturating_add(self.scale) <= DECIMAL_DIGITS => {
                return Storage::Decimal(DECIMAL_DIGITS as u8, self.scale as i8);
            }
            Some(Type::BigNumber) if !self.has_non_float => Type::Number,
            Some(declared) => declared,
            None => NARROWEST_FIRST.into_iter().find(|&narrow| self.fits(narrow)).unwrap_or(Type::Json),
        })
    }
}

/// The columns that some rows had.
#[derive(Default)]
pub struct ColumnSurvey {
    fixed: Vec<Profile>,
    /// By first appearance.
    open: IndexMap<String, Profile, foldhash::fast::RandomState>,
}

impl ColumnSurvey {
    pub fn new(schema: &Schema) -> ColumnSurvey {
        ColumnSurvey { fixed: vec![Profile::default(); schema.fields.len()], ..ColumnSurvey::default() }
    }

    pub fn width(&self) -> usize {
        self.fixed.len() + self.open.len()
    }

    /// Rows tend to have the same members in the same order, so `guess` is tried first.
    #[inline]
    fn find(&self, name: &str, guess: usize) -> Option<usize> {
        if self.open.get_index(guess).is_some_and(|(known, _)| is_same(known.as_bytes(), name.as_bytes())) {
            Some(guess)
        } else {
            self.open.get_index_of(name)
        }
    }

    /// Packs a row: its fixed values, and then its open ones as [`pack_open`](Self::pack_open) does.
    pub fn pack_row<'a>(
        &mut self,
        mut values: impl Iterator<Item = Value<'a>>,
        schema: &Schema,
        is_typed: bool,
        out: &mut Vec<u8>,
    ) {
        for ((profile, field), value) in self.fixed.iter_mut().zip(&schema.fields).zip(&mut values) {
            value.pack(out);
            match value {
                Value::BigNumber(digits) if is_typed => profile.note(digits, true),
                Value::Json(json) if is_typed && field.declared_type().is_none() => {
                    profile.note(json.as_str(), false)
                }
                _ => {}
            }
        }
        let Some(Value::Json(members)) = values.next() else { return out.extend(0u32.to_le_bytes()) };
        with_scanner(usize::MAX, |scanner| match scanner.scan(members.as_str()) {
            Ok(object) => self.pack_open(object, is_typed, out),
            Err(_) => out.extend(0u32.to_le_bytes()),
        })
    }

    /// Their count; for each, its number in this survey and where its JSON ends; and all that JSON, which
    /// can then be checked in one go. A null has none.
    fn pack_open(&mut self, object: Node<'_>, is_typed: bool, out: &mut Vec<u8>) {
        let count = object.children().len();
        out.extend((count as u32).to_le_bytes());
        let mut place = out.len();
        let text_start = out.len() + count * OPEN_CELL_BYTES;
        let mut next = 0;
        out.resize(text_start, 0);
        for member in object.children() {
            let name = member.name().unwrap_or_default();
            let json = member.source();
            let index = self
                .find(&name, next)
                .unwrap_or_else(|| self.open.insert_full(name.into_owned(), Profile::default()).0);
            if is_typed {
                self.open[index].note(json, false);
            }
            if member.kind() != Kind::Null {
                out.extend_from_slice(json.as_bytes());
            }
            let cell = index as u64 | ((out.len() - text_start) as u64) << 32;
            out[place..][..OPEN_CELL_BYTES].copy_from_slice(&cell.to_le_bytes());
            place += OPEN_CELL_BYTES;
            next = index + 1;
        }
    }

    /// The open columns from this place on.
    pub fn names_from(&self, place: usize) -> impl Iterator<Item = &String> {
        self.open.keys().skip(place.saturating_sub(self.fixed.len()))
    }

    /// Gives these open columns their places, if they have none yet.
    pub fn reserve(&mut self, names: impl IntoIterator<Item = String>) {
        for name in names {
            self.open.entry(name).or_default();
        }
    }

    /// Gives what must stand before the rows that `later` packed: where its open columns are here.
    pub fn merge(&mut self, later: ColumnSurvey) -> Vec<u8> {
        self.fixed.resize(later.fixed.len(), Profile::default());
        for (profile, later) in self.fixed.iter_mut().zip(later.fixed) {
            profile.merge(later);
        }
        let mut places = Vec::new();
        for (name, later) in later.open {
            let column = self.open.entry(name);
            Value::Integer((self.fixed.len() + column.index()) as i64).pack(&mut places);
            column.or_default().merge(later);
        }
        Value::Null.pack(&mut places);
        places
    }
}

pub struct SpooledTable {
    pub columns: Vec<(Field, Storage)>,
    /// For each of them.
    pub profiles: Vec<Profile>,
    /// How many of them the plan knew.
    fixed: usize,
    /// Each packed row starts with its origin.
    pub(super) has_origins: bool,
}

impl SpooledTable {
    pub fn new(schema: &Schema, survey: &ColumnSurvey) -> SpooledTable {
        let fixed = schema
            .fields
            .iter()
            .cloned()
            .zip(survey.fixed.iter().copied().chain(std::iter::repeat(Profile::default())));
        let all = fixed.chain(survey.open.iter().map(|(name, profile)| (Field::new(name, None), *profile)));
        SpooledTable {
            profiles: all.clone().map(|(_, profile)| profile).collect(),
            columns: all.map(|(field, profile)| (field.clone(), profile.storage(&field))).collect(),
            fixed: schema.fields.len(),
            has_origins: false,
        }
    }

    /// Parquet and SQLite have no table without columns.
    pub fn with_some_column(mut self) -> Self {
        if self.columns.is_empty() {
            self.columns.push((Field::new("_empty", None), Storage::As(Type::String)));
            self.profiles.push(Profile::default());
        }
        self
    }

    pub fn open_columns(&self) -> usize {
        self.columns.len() - self.fixed
    }

    pub fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.columns.iter().map(|column| column.0.name())
    }

    pub fn rows(&self, blocks: &Blocks, mut each: impl FnMut(&[Value]) -> Result<()>) -> Result<()> {
        blocks.all().try_for_each(|block| self.rows_of(&block?, &mut each))
    }

    /// As [`rows`](Self::rows), with what a [`Refusal`](super::Refusal) needs to know of each. The format must have
    /// `KEEPS_ORIGINS`.
    pub fn placed_rows(
        &self,
        blocks: &Blocks,
        mut each: impl FnMut(RowPlace, &[Value]) -> Result<()>,
    ) -> Result<()> {
        let mut number = 0;
        for block in blocks.all() {
            let block = block?;
            let mut rows = PackedRows::new(&block, self);
            let mut row = vec![Value::Null; self.columns.len()];
            while rows.next(|column, value| row[column] = value)? {
                each(RowPlace { number, origin: rows.origin }, &row)?;
                number += 1;
                row[self.fixed..].fill(Value::Null);
            }
        }
        Ok(())
    }

    /// A whole row as a JSON object, for the rejects file. It leaves out the columns before `first`.
    pub fn show(&self, row: &[Value], first: usize) -> String {
        let mut object = String::from("{");
        for (column, (name, value)) in self.names().zip(row).enumerate().skip(first) {
            // An open column is null in the rows that never had it.
            if column >= self.fixed && value.is_null() {
                continue;
            }
            if object.len() > 1 {
                object.push(',');
            }
            write_string(&mut object, name);
            object.push(':');
            value.write_json(&mut object);
        }
        object + "}"
    }

    /// Gives each row with one value for each column.
    pub fn rows_of(&self, block: &[u8], mut each: impl FnMut(&[Value]) -> Result<()>) -> Result<()> {
        let mut row = vec![Value::Null; self.columns.len()];
        let mut rows = PackedRows::new(block, self);
        while rows.next(|column, value| row[column] = value)? {
            each(&row)?;
            row[self.fixed..].fill(Value::Null);
        }
        Ok(())
    }

    /// Gives each row as its columns and their values. Of the open ones, it leaves out those that are null.
    pub fn cells_of<'b>(
        &self,
        block: &'b [u8],
        mut each: impl FnMut(&[(usize, Value<'b>)]) -> Result<()>,
    ) -> Result<()> {
        let mut cells = Vec::new();
        let mut rows = PackedRows::new(block, self);
        while rows.next(|column, value| cells.push((column, value)))? {
            each(&cells)?;
            cells.clear();
        }
        Ok(())
    }
}

/// Reads what a [`ColumnSurvey`] has packed.
struct PackedRows<'b> {
    rest: &'b [u8],
    fixed: usize,
    /// For each open column of that survey, its place in the table.
    places: Vec<usize>,
    has_origins: bool,
    /// That of the row that was read last.
    origin: Origin,
}

impl<'b> PackedRows<'b> {
    fn new(mut rest: &'b [u8], table: &SpooledTable) -> Self {
        let mut places = Vec::new();
        while let Some(Value::Integer(place)) = Value::unpack(&mut rest) {
            places.push(place as usize);
        }
        PackedRows {
            rest,
            fixed: table.fixed,
            places,
            has_origins: table.has_origins,
            origin: Origin::default(),
        }
    }

    /// Shows the next row's cells, and gives whether there was one.
    #[inline(always)]
    fn next(&mut self, show: impl FnMut(usize, Value<'b>)) -> Result<bool> {
        if self.rest.is_empty() {
            return Ok(false);
        }
        self.read_row(show).map(|()| true).ok_or_else(|| Error::spooling("it was damaged"))
    }

    #[inline(always)]
    fn read_row(&mut self, mut show: impl FnMut(usize, Value<'b>)) -> Option<()> {
        let rest = &mut self.rest;
        if self.has_origins {
            let (origin, values) = rest.split_first_chunk()?;
            self.origin = origin_from_bytes(*origin);
            *rest = values;
        }
        for column in 0..self.fixed {
            show(column, Value::unpack(rest)?);
        }
        let count = u32::from_le_bytes(*rest.split_off(..size_of::<u32>())?.first_chunk()?) as usize;
        let cells = rest.split_off(..count * OPEN_CELL_BYTES)?.as_chunks::<OPEN_CELL_BYTES>().0;
        let number_and_end = |cell: &[u8; OPEN_CELL_BYTES]| {
            let cell = u64::from_le_bytes(*cell);
            (cell as u32 as usize, (cell >> 32) as usize)
        };
        let Some((_, length)) = cells.last().map(number_and_end) else { return Some(()) };
        let text = simdutf8::basic::from_utf8(rest.split_off(..length)?).ok()?;
        let mut start = 0;
        for (number, end) in cells.iter().map(number_and_end) {
            if end > start {
                show(*self.places.get(number)?, Value::Json(JsonText::trusted(text.get(start..end)?)));
            }
            start = end;
        }
        Some(())
    }
}
