//! Rows that are yet to join their groups. Taken many at a time, they wait for memory together.

use jsonmill_expr::{PlainOperand, Total};
use jsonmill_sdk::ColumnValues;
use jsonmill_sdk::prelude::*;

use super::groups::Sighting;

/// Few enough to stay in the processor's cache.
const MOST_BYTES: usize = 256 << 10;

#[derive(Clone, Default)]
pub struct Waiting {
    rows: Vec<WaitingRow>,
    /// For each row: its computed operands, its key and its spelling. The row that is being added follows.
    packed: Vec<u8>,
    /// For each row: where each of its computed operands starts, or [`NO_OPERAND`].
    operands: Vec<usize>,
    /// How far the last whole row has filled `packed`, and `operands`.
    whole_bytes: usize,
    whole_operands: usize,
}

const NO_OPERAND: usize = usize::MAX;

/// Where each of its parts starts, and where the last ends.
#[derive(Clone)]
struct WaitingRow {
    key: usize,
    spelling: usize,
    end: usize,
    /// Among the `Rows`.
    index: usize,
}

#[derive(Clone, Copy)]
pub struct RowId(u32);

/// Where the operands of one total are.
#[derive(Clone, Copy)]
pub enum Operands<'a> {
    Constant(Value<'a>),
    Integers(&'a [i64]),
    Column(ColumnValues<'a>),
    /// This one of so many that are computed for each row.
    Computed {
        number: usize,
        of: usize,
    },
}

impl<'a> Operands<'a> {
    pub fn of_each(totals: &[Total], rows: &Rows<'a>) -> Vec<Operands<'a>> {
        let of = totals.iter().filter(|total| total.plain_operand().is_none()).count();
        let mut numbers = 0..of;
        let place = |total: &Total| match total.plain_operand() {
            Some(PlainOperand::Constant(value)) => Operands::Constant(value),
            Some(PlainOperand::Column(column)) => {
                let values = rows.values(column);
                values.integers().map_or(Operands::Column(values), Operands::Integers)
            }
            None => Operands::Computed { number: numbers.next().unwrap_or_default(), of },
        };
        totals.iter().map(place).collect()
    }
}

impl Waiting {
    /// Drops what a rejected row has left.
    pub fn start_operands(&mut self) {
        self.packed.truncate(self.whole_bytes);
        self.operands.truncate(self.whole_operands);
    }

    #[inline(always)]
    pub fn push_operand(&mut self, operand: Option<Value<'_>>) {
        self.operands.push(operand.map_or(NO_OPERAND, |_| self.packed.len()));
        if let Some(operand) = operand {
            operand.pack(&mut self.packed);
        }
    }

    /// With `has_spellings`, equal keys may be spelled in several ways, as `1.0` and `1` are.
    #[inline(always)]
    pub fn end_row(&mut self, index: usize, by: &[ColumnValues], has_spellings: bool) {
        let key = self.packed.len();
        if has_spellings {
            by.iter().for_each(|column| column.get(index).write_key(&mut self.packed));
        }
        let values = self.packed.len();
        for column in by {
            column.pack(index, &mut self.packed);
        }
        let end = self.packed.len();
        let spelling = if has_spellings { values } else { end };
        self.rows.push(WaitingRow { key, spelling, end, index });
        self.whole_bytes = end;
        self.whole_operands = self.operands.len();
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.packed.len() >= MOST_BYTES
    }

    pub fn ids(&self) -> impl Iterator<Item = RowId> + use<> {
        (0..self.rows.len() as u32).map(RowId)
    }

    #[inline(always)]
    pub fn key(&self, id: RowId) -> &[u8] {
        let row = &self.rows[id.0 as usize];
        &self.packed[row.key..row.spelling]
    }

    #[inline(always)]
    pub fn position(&self, id: RowId, rows: &Rows) -> u64 {
        rows.position(self.rows[id.0 as usize].index)
    }

    #[inline(always)]
    pub fn sighting(&self, id: RowId, rows: &Rows) -> Sighting<'_> {
        let WaitingRow { spelling, end, index, .. } = self.rows[id.0 as usize];
        let position = rows.position(index);
        let origin = rows.origin(index);
        Sighting { key: self.key(id), spelling: &self.packed[spelling..end], position, origin }
    }

    /// What a row contributes to a total, if anything.
    #[inline(always)]
    pub fn operand<'a>(&'a self, id: RowId, total: &Total, operands: Operands<'a>) -> Option<Value<'a>> {
        let index = || self.rows[id.0 as usize].index;
        match operands {
            Operands::Constant(value) => total.contribution(value),
            Operands::Integers(integers) => Some(Value::Integer(integers[index()])),
            Operands::Column(values) => total.contribution(values.get(index())),
            Operands::Computed { number, of } => {
                Value::unpack(&mut self.packed.get(self.operands[id.0 as usize * of + number]..)?)
            }
        }
    }

    pub fn clear(&mut self) {
        self.rows.clear();
        self.operands.clear();
        self.packed.clear();
        // One large row must not keep its memory for the rest of the run.
        self.packed.shrink_to(2 * MOST_BYTES);
        self.whole_bytes = 0;
        self.whole_operands = 0;
    }
}
