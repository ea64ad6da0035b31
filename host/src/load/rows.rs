//! One table's spooled rows, as its load reads them: all of them, or those of some records.

use std::ops::RangeInclusive;

use jsonmill_sdk::driver::{origin_from_bytes, origin_to_bytes};
use jsonmill_sdk::{JsonText, Value};

use super::Load;
use super::merge::Records;
use crate::load::IfExists;
use crate::output::shelf::Blocks;
use crate::output::{RowPlace, Writing};
use crate::spool::{Block, Spool};
use crate::{Error, Result};

/// Before its own cells, a row to merge has the number of its record, whether it deletes that, and what it leaves
/// unchanged.
pub const LEADING: usize = 3;

/// Reading a slice should cost little beside one statement.
const SLICE_ROWS: usize = 64;

/// The records that are meant, by their [numbers](SpooledRow::record).
#[derive(Clone)]
pub enum Span {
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

    pub fn deletes(&self) -> bool {
        matches!(self.values[1], Value::Boolean(true))
    }

    /// Of a row to merge, in the form of [`jsonmill_sdk::Plan::unchanged`].
    pub fn unchanged_in(values: &[Value<'r>]) -> Option<JsonText<'r>> {
        if let Value::Json(names) = values[2] { Some(names) } else { None }
    }
}

pub type RowVisitor<'v> = &'v mut dyn FnMut(&SpooledRow) -> Result<()>;

pub struct SpooledRows<'l> {
    load: &'l Load,
    writing: &'l Writing,
    /// The columns of dates that go where timestamps are stored.
    pub dates: Vec<usize>,
    /// How many columns of nulls follow those that the rows have.
    pub nulls: usize,
    /// The records whose rows are passed over.
    pub left_out: Records,
    slices: Option<Slices>,
}

/// A copy of the rows in short runs, so that a few records can be read without all the others.
#[derive(Default)]
struct Slices {
    spool: Spool,
    /// Each with the lowest and the highest number of a record in it.
    index: Vec<(RangeInclusive<u64>, Block)>,
}

impl Load {
    pub(super) fn leading(&self) -> usize {
        if self.target.if_exists == IfExists::Merge { LEADING } else { 0 }
    }

    fn record_of(&self, place: RowPlace, values: &[Value]) -> u64 {
        /// Leaves room for more records than any input has.
        const RECORD_BITS: u32 = 48;
        match values.first() {
            Some(&Value::Integer(record)) if self.target.if_exists == IfExists::Merge => record as u64,
            // Outside a merge, only the input's record says which rows of linked tables belong together.
            _ if self.target.has_kin => u64::from(place.origin.input) << RECORD_BITS | place.origin.record,
            _ => place.number,
        }
    }
}

impl<'l> SpooledRows<'l> {
    pub fn new(load: &'l Load, writing: &'l Writing) -> Self {
        SpooledRows { load, writing, dates: Vec::new(), nulls: 0, left_out: Records::default(), slices: None }
    }

    /// In the order in which they came. A part of them can be read only after [`slice`](Self::slice).
    pub fn each(&self, span: &Span, visit: RowVisitor) -> Result<()> {
        let visit: RowVisitor =
            &mut |row| if self.left_out.contains(row.record) { Ok(()) } else { visit(row) };
        match (span, &self.slices) {
            (Span::All, _) => self.all(visit),
            (Span::Some(records), Some(slices)) => self.some(slices, records, visit),
            (Span::Some(_), None) => Err(Error::run("internal error: the rows have not been sliced")),
        }
    }

    fn all(&self, visit: RowVisitor) -> Result<()> {
        let load = self.load;
        let leading = load.leading();
        load.table.placed_rows(&Blocks::at(load.blocks.clone(), self.writing), |place, values| {
            let record = load.record_of(place, values);
            if self.dates.is_empty() && self.nulls == 0 {
                return visit(&SpooledRow { place, record, values, leading });
            }
            let midnights =
                Vec::from_iter(self.dates.iter().map(|&at| spelled_midnight(values[leading + at])));
            let mut values = values.to_vec();
            for (&at, spelled) in self.dates.iter().zip(&midnights) {
                let cell = &mut values[leading + at];
                if let Value::Date(days) = *cell {
                    let instant = Value::Timestamp(i64::from(days) * 86_400_000_000);
                    *cell = if load.target.fixes_timestamps { Value::String(spelled) } else { instant };
                }
            }
            values.resize(values.len() + self.nulls, Value::Null);
            visit(&SpooledRow { place, record, values: &values, leading })
        })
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
            row.values.iter().for_each(|value| value.pack(&mut bytes));
            records.push(row.record);
            if records.len() == SLICE_ROWS { slices.add(&mut bytes, &mut records) } else { Ok(()) }
        })?;
        slices.add(&mut bytes, &mut records)?;
        let lowest = slices.index.iter().map(|(records, _)| *records.start()).min();
        let highest = slices.index.iter().map(|(records, _)| *records.end()).max();
        self.slices = Some(slices);
        Ok(lowest.zip(highest).map(|(lowest, highest)| lowest..=highest))
    }

    fn some(&self, slices: &Slices, wanted: &RangeInclusive<u64>, visit: RowVisitor) -> Result<()> {
        let damaged = || Error::spooling("it was damaged");
        let width = self.load.table.columns.len() + self.nulls;
        for (records, block) in &slices.index {
            if records.end() < wanted.start() || wanted.end() < records.start() {
                continue;
            }
            self.writing.check()?;
            let bytes = slices.spool.read(*block)?;
            let mut rest = &bytes[..];
            while let Some((origin, packed)) = rest.split_first_chunk() {
                rest = packed;
                let values = Vec::from_iter(std::iter::from_fn(|| Value::unpack(&mut rest)).take(2 + width));
                let [Value::Integer(number), Value::Integer(record), ref values @ ..] = values[..] else {
                    return Err(damaged());
                };
                if wanted.contains(&(record as u64)) {
                    let place = RowPlace { number: number as u64, origin: origin_from_bytes(*origin) };
                    visit(&SpooledRow {
                        place,
                        record: record as u64,
                        values,
                        leading: self.load.leading(),
                    })?;
                }
            }
        }
        Ok(())
    }
}

fn spelled_midnight(date: Value) -> String {
    format!("{}T00:00:00.000000Z", date.text().unwrap_or_default())
}

impl Slices {
    /// Takes the packed rows and their records' numbers, and leaves both empty.
    fn add(&mut self, bytes: &mut Vec<u8>, records: &mut Vec<u64>) -> Result<()> {
        if let (Some(&lowest), Some(&highest)) = (records.iter().min(), records.iter().max()) {
            let offset = self.spool.append(&[bytes])?;
            self.index.push((lowest..=highest, Block { offset, length: bytes.len() }));
        }
        bytes.clear();
        records.clear();
        Ok(())
    }
}
