//! Rows that are yet to join their groups. Taken many at a time, they wait for memory together.

use jsonmill_sdk::prelude::*;

use super::groups::Sighting;

/// Few enough to stay in the processor's cache.
const MOST_BYTES: usize = 256 << 10;

#[derive(Clone, Default)]
pub struct Waiting {
    rows: Vec<WaitingRow>,
    /// For each row: its operands, its key and its spelling. The row that is being added follows.
    packed: Vec<u8>,
    /// Where the last whole row ends.
    end: usize,
}

/// Where each of its parts starts, and where the last ends.
#[derive(Clone)]
struct WaitingRow {
    operands: usize,
    key: usize,
    spelling: usize,
    end: usize,
    position: u64,
    origin: Origin,
}

#[derive(Clone, Copy)]
pub struct RowId(u32);

/// For each total in turn, what one row contributes.
pub struct Operands<'a>(&'a [u8]);

impl<'a> Operands<'a> {
    #[inline(always)]
    pub fn take(&mut self) -> Option<Value<'a>> {
        if self.0.split_off_first() == Some(&1) { Value::unpack(&mut self.0) } else { None }
    }
}

impl Waiting {
    /// Drops what a rejected row has left.
    #[inline]
    pub fn start_row(&mut self) {
        self.packed.truncate(self.end);
    }

    #[inline(always)]
    pub fn push_operand(&mut self, operand: Option<Value<'_>>) {
        self.packed.push(operand.is_some().into());
        if let Some(operand) = operand {
            operand.pack(&mut self.packed);
        }
    }

    /// With `has_spellings`, equal keys may be spelled in several ways, as `1.0` and `1` are.
    #[inline(always)]
    pub fn end_row(&mut self, row: &Row, by: &[Column], has_spellings: bool) {
        let key = self.packed.len();
        if has_spellings {
            by.iter().for_each(|&column| row.get(column).write_key(&mut self.packed));
        }
        let values = self.packed.len();
        for &column in by {
            row.get(column).pack(&mut self.packed);
        }
        let (operands, end) = (self.end, self.packed.len());
        let spelling = if has_spellings { values } else { end };
        self.rows.push(WaitingRow {
            operands,
            key,
            spelling,
            end,
            position: row.position(),
            origin: row.origin(),
        });
        self.end = end;
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.end + self.rows.len() * size_of::<WaitingRow>() >= MOST_BYTES
    }

    pub fn ids(&self) -> impl Iterator<Item = RowId> + use<> {
        (0..self.rows.len() as u32).map(RowId)
    }

    #[inline(always)]
    pub fn get(&self, id: RowId) -> (Sighting<'_>, Operands<'_>) {
        let WaitingRow { operands, key, spelling, end, position, origin } = self.rows[id.0 as usize];
        let packed = &self.packed;
        let seen =
            Sighting { key: &packed[key..spelling], spelling: &packed[spelling..end], position, origin };
        (seen, Operands(&packed[operands..key]))
    }

    pub fn clear(&mut self) {
        self.rows.clear();
        self.packed.clear();
        self.packed.shrink_to(2 * MOST_BYTES);
        self.end = 0;
    }
}
