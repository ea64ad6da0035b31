//! One table's spooled rows, as its load reads them: all of them, or those of some records.

use std::ops::RangeInclusive;

use jsonmill_runtime::driver::{origin_from_bytes, origin_to_bytes};
use jsonmill_sdk::{Code, JsonText, Type, Value};

use super::database::LoadColumn;
use super::records::RecordSet;
use super::table_load::TableLoad;
use super::target::Target;
use crate::job::load_options::IfExists;
use crate::output::shelf::Blocks;
use crate::output::{Refusal, RowPlace, Writing};
use crate::spool::{Block, Spool};
use crate::{Error, Result};

/// Before its own cells, a row to merge has the number of its record, whether it deletes that, and what it leaves
/// unchanged. These are their places, and their count.
const RECORD: usize = 0;
const DELETES: usize = 1;
const UNCHANGED: usize = 2;
pub const LEADING: usize = 3;

/// Reading a slice should cost little beside one statement.
const SLICE_ROWS: usize = 64;

pub const MICROS_PER_DAY: i64 = 86_400_000_000;

/// The records that are meant, by their [numbers](SpooledRow::record).
#[derive(Clone)]
pub enum RecordSpan {
    All,
    Some(RangeInclusive<u64>),
}

pub struct SpooledRow<'r> {
    pub place: RowPlace,
    /// The rows of a family that have one number are stored together or not at all.
    pub record: u64,
    /// With the leading ones, if it is to be merged.
    pub values: &'r [Value<'r>],
    leading: usize,
}

impl<'r> SpooledRow<'r> {
    /// A value for each column of the table.
    pub fn cells(&self) -> &'r [Value<'r>] {
        &self.values[self.leading..]
    }

    /// Of a row to merge.
    pub fn deletes(&self) -> bool {
        matches!(self.values[DELETES], Value::Boolean(true))
    }

    /// Of a row to merge, in the form of [`jsonmill_sdk::Plan::unchanged`].
    pub fn unchanged_in(values: &[Value<'r>]) -> Option<JsonText<'r>> {
        if let Value::Json(names) = values[UNCHANGED] { Some(names) } else { None }
    }
}

pub type RowVisitor<'v> = &'v mut dyn FnMut(&SpooledRow) -> Result<()>;

pub struct SpooledRows<'l> {
    load: &'l TableLoad,
    writing: &'l Writing,
    /// Those of the rows' cells.
    pub columns: Vec<LoadColumn>,
    /// The places of the columns of dates that are read as timestamps.
    dates: Vec<usize>,
    /// How many columns of nulls follow those that were spooled.
    nulls: usize,
    /// The records whose rows are passed over when all are read.
    pub left_out: RecordSet,
    /// The same for single rows, by the numbers of their places.
    pub refused: RecordSet,
    slices: Option<Slices>,
}

/// A copy of the rows in short runs, so that a few records can be read without all the others.
#[derive(Default)]
struct Slices {
    spool: Spool,
    index: Vec<Slice>,
}

struct Slice {
    /// From the lowest to the highest number of a record in it.
    records: RangeInclusive<u64>,
    block: Block,
}

impl<'l> SpooledRows<'l> {
    pub fn new(load: &'l TableLoad, writing: &'l Writing) -> Self {
        let mut rows = SpooledRows {
            load,
            writing,
            columns: Vec::new(),
            dates: Vec::new(),
            nulls: 0,
            left_out: RecordSet::default(),
            refused: RecordSet::default(),
            slices: None,
        };
        for (field, storage) in &load.spooled.columns[rows.leading()..] {
            rows.columns.push(LoadColumn { field: field.clone(), storage: *storage });
        }
        rows
    }

    pub fn target(&self) -> &'l Target {
        &self.load.target
    }

    /// How many values stand before a row's cells.
    pub fn leading(&self) -> usize {
        if self.target().if_exists == IfExists::Merge { LEADING } else { 0 }
    }

    pub fn names(&self) -> Vec<&str> {
        self.columns.iter().map(LoadColumn::name).collect()
    }

    /// Where the columns of these names are.
    pub fn places_of(&self, names: &[String]) -> Vec<usize> {
        let place = |name: &String| self.columns.iter().position(|column| column.name() == name);
        names.iter().filter_map(place).collect()
    }

    pub fn key_places(&self) -> Vec<usize> {
        self.places_of(&self.target().key)
    }

    pub fn version_place(&self) -> Option<usize> {
        self.places_of(self.target().version.as_slice()).pop()
    }

    /// Has each date of a column be read as its midnight in UTC.
    pub fn read_as_timestamps(&mut self, column: usize) {
        self.columns[column] = LoadColumn::plain(self.columns[column].name(), Type::Timestamp);
        self.dates.push(column);
    }

    pub fn add_null_column(&mut self, name: &str) {
        self.columns.push(LoadColumn::plain(name, Type::String));
        self.nulls += 1;
    }

    /// Tells the engine that the destination won't take a row. The caller leaves it out.
    pub fn reject(&self, row: &SpooledRow, reason: &str) -> Result<()> {
        let error = jsonmill_sdk::Error::reject(Code::BAD_VALUE, reason);
        let data = self.load.spooled.show(row.values, self.leading());
        self.writing.refuse(Refusal::new(self.load.output, row.place, error, data))
    }

    /// In the order in which they came. A part of them can be read only after [`slice`](Self::slice).
    pub fn each(&self, span: &RecordSpan, visit: RowVisitor) -> Result<()> {
        let visit: RowVisitor = &mut |row| {
            let is_passed_over =
                self.left_out.contains(row.record) || self.refused.contains(row.place.number);
            if is_passed_over { Ok(()) } else { visit(row) }
        };
        let RecordSpan::Some(records) = span else { return self.all(visit) };
        match &self.slices {
            Some(slices) => self.some(slices, records, visit),
            None => Err(Error::run("internal error: the rows have not been sliced")),
        }
    }

    fn all(&self, visit: RowVisitor) -> Result<()> {
        let leading = self.leading();
        let blocks = Blocks::at(self.load.blocks.clone(), self.writing);
        self.load.spooled.placed_rows(&blocks, |place, values| {
            let row = SpooledRow { place, record: self.record_of(place, values), values, leading };
            if self.dates.is_empty() && self.nulls == 0 {
                visit(&row)
            } else {
                self.visit_adapted(&row, visit)
            }
        })
    }

    fn record_of(&self, place: RowPlace, values: &[Value]) -> u64 {
        /// Leaves room for more records than any input has.
        const RECORD_BITS: u32 = 48;
        if self.target().if_exists == IfExists::Merge
            && let Value::Integer(record) = values[RECORD]
        {
            record as u64
        } else if self.target().has_kin {
            // Outside a merge, only the input's record says which rows of linked tables belong together.
            u64::from(place.origin.input) << RECORD_BITS | place.origin.record
        } else {
            place.number
        }
    }

    /// Gives the row with its dates as timestamps, and with the columns of nulls.
    fn visit_adapted(&self, row: &SpooledRow, visit: RowVisitor) -> Result<()> {
        let spell =
            |&column: &usize| format!("{}T00:00:00.000000Z", row.cells()[column].text().unwrap_or_default());
        let fixed_spellings = Vec::from_iter(self.dates.iter().map(spell));
        let mut values = row.values.to_vec();
        for (&column, fixed_spelling) in self.dates.iter().zip(&fixed_spellings) {
            let cell = &mut values[row.leading + column];
            let Value::Date(days) = *cell else { continue };
            *cell = if self.target().fixes_timestamps {
                Value::String(fixed_spelling)
            } else {
                Value::Timestamp(i64::from(days) * MICROS_PER_DAY)
            };
        }
        values.resize(values.len() + self.nulls, Value::Null);
        visit(&SpooledRow { place: row.place, record: row.record, values: &values, leading: row.leading })
    }

    /// Makes ready for reading parts, and gives the lowest and the highest number of a record, if it has rows.
    pub fn slice(&mut self) -> Result<Option<RangeInclusive<u64>>> {
        let mut slices = Slices::default();
        let mut bytes = Vec::new();
        let mut records = Vec::new();
        self.all(&mut |row| {
            bytes.extend(origin_to_bytes(row.place.origin));
            Value::Integer(row.place.number as i64).pack(&mut bytes);
            Value::Integer(row.record as i64).pack(&mut bytes);
            for value in row.values {
                value.pack(&mut bytes);
            }
            records.push(row.record);
            if records.len() == SLICE_ROWS { slices.add(&mut bytes, &mut records) } else { Ok(()) }
        })?;
        slices.add(&mut bytes, &mut records)?;
        let bounds = slices.index.iter().map(|slice| slice.records.clone()).reduce(enclosing);
        self.slices = Some(slices);
        Ok(bounds)
    }

    fn some(&self, slices: &Slices, wanted: &RangeInclusive<u64>, visit: RowVisitor) -> Result<()> {
        let leading = self.leading();
        // `slice` has put the row's number and its record's before the values.
        let width = 2 + leading + self.columns.len();
        for slice in &slices.index {
            if slice.records.end() < wanted.start() || wanted.end() < slice.records.start() {
                continue;
            }
            self.writing.check()?;
            let bytes = slices.spool.read(slice.block)?;
            let mut rest = &bytes[..];
            while let Some((origin, packed)) = rest.split_first_chunk() {
                rest = packed;
                let values = Vec::from_iter(std::iter::from_fn(|| Value::unpack(&mut rest)).take(width));
                let [Value::Integer(number), Value::Integer(record), ref values @ ..] = values[..] else {
                    return Err(Error::spooling("it was damaged"));
                };
                let record = record as u64;
                if wanted.contains(&record) {
                    let place = RowPlace { number: number as u64, origin: origin_from_bytes(*origin) };
                    visit(&SpooledRow { place, record, values, leading })?;
                }
            }
        }
        Ok(())
    }
}

/// The shortest range that holds both.
pub fn enclosing(left: RangeInclusive<u64>, right: RangeInclusive<u64>) -> RangeInclusive<u64> {
    *left.start().min(right.start())..=*left.end().max(right.end())
}

impl Slices {
    /// Takes the packed rows and their records' numbers, and leaves both empty.
    fn add(&mut self, bytes: &mut Vec<u8>, records: &mut Vec<u64>) -> Result<()> {
        if let Some(records) = records.drain(..).map(|record| record..=record).reduce(enclosing) {
            let offset = self.spool.append(&[bytes])?;
            self.index.push(Slice { records, block: Block { offset, length: bytes.len() } });
        }
        bytes.clear();
        Ok(())
    }
}
