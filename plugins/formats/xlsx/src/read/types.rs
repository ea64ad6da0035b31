//! The type of each column, from all its cells.

use jsonmill_sdk::Type;

use super::cells::{CellValue, SheetRow};
use super::sheet::MOST_DENSE_FLOAT;

#[derive(Clone, Copy, Default)]
struct SeenInColumn {
    /// `None` while it has had no value.
    common_type: Option<Type>,
    /// It has an integer that a float may not hold.
    has_long_integer: bool,
}

#[derive(Default)]
pub struct ColumnTypes {
    columns: Vec<SeenInColumn>,
    /// The leftmost that has a filled cell.
    first_filled: Option<usize>,
}

impl ColumnTypes {
    pub fn observe(&mut self, row: &SheetRow) {
        for cell in &row.cells {
            self.first_filled = Some(self.first_filled.map_or(cell.column, |first| first.min(cell.column)));
            if self.columns.len() <= cell.column {
                self.columns.resize(cell.column + 1, SeenInColumn::default());
            }
            let seen = &mut self.columns[cell.column];
            let own_type = match cell.value {
                CellValue::Text(_) => Type::String,
                CellValue::BigNumber(_) => Type::BigNumber,
                CellValue::Integer(integer) => {
                    seen.has_long_integer |= integer.unsigned_abs() > MOST_DENSE_FLOAT;
                    Type::Integer
                }
                CellValue::Float(_) => Type::Number,
                CellValue::Boolean(_) => Type::Boolean,
                CellValue::Date(_) => Type::Date,
                CellValue::Timestamp(_) => Type::Timestamp,
                CellValue::Uncalculated => continue,
            };
            seen.common_type =
                Some(seen.common_type.map_or(own_type, |so_far| common_type(so_far, own_type)));
        }
    }

    /// From the first column that has a filled cell to the last.
    pub fn filled_columns(&self) -> std::ops::Range<usize> {
        self.first_filled.unwrap_or(0)..self.columns.len()
    }

    pub fn type_of(&self, column: usize) -> Type {
        let seen = self.columns.get(column).copied().unwrap_or_default();
        match seen.common_type {
            Some(Type::Number) if seen.has_long_integer => Type::BigNumber,
            Some(common) => common,
            None => Type::String,
        }
    }
}

fn common_type(left: Type, right: Type) -> Type {
    use Type::{BigNumber, Date, Integer, Number, Timestamp};
    match (left, right) {
        _ if left == right => left,
        (Integer | Number, Integer | Number) => Number,
        (Integer | Number | BigNumber, Integer | Number | BigNumber) => BigNumber,
        (Date | Timestamp, Date | Timestamp) => Timestamp,
        _ => Type::String,
    }
}
