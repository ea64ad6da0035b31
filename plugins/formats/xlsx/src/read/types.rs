//! The type of each column, from all its cells.

use jsonmill_sdk::Type;

use super::cells::{CellValue, SheetRow, cell_name};
use super::sheet::MOST_DENSE_FLOAT;

#[derive(Clone, Copy, Default)]
struct SeenInColumn {
    /// `None` while it has had no value.
    common_type: Option<Type>,
    /// It has an integer that a float may not hold.
    has_long_integer: bool,
    /// The row of its first value, and of the first that is of another kind.
    first_row: Option<u32>,
    odd_row: Option<u32>,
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
            seen.first_row.get_or_insert(row.number);
            let common = common_type(seen.common_type.unwrap_or(own_type), own_type);
            if common.is_none() {
                seen.odd_row.get_or_insert(row.number);
            }
            seen.common_type = Some(common.unwrap_or(Type::String));
        }
    }

    /// From the first column that has a filled cell to the last.
    pub fn filled_columns(&self) -> std::ops::Range<usize> {
        self.first_filled.unwrap_or(0)..self.columns.len()
    }

    /// Two cells of this column that are of different kinds, if it has such.
    pub fn unlike_cells(&self, column: usize) -> Option<[String; 2]> {
        let seen = self.columns.get(column)?;
        Some([seen.first_row?, seen.odd_row?].map(|row| cell_name(column, row)))
    }

    /// `None` if it has no value.
    pub fn type_of(&self, column: usize) -> Option<Type> {
        let seen = self.columns.get(column).copied().unwrap_or_default();
        match seen.common_type {
            Some(Type::Number) if seen.has_long_integer => Some(Type::BigNumber),
            common => common,
        }
    }
}

/// `None` for two kinds that only text can hold.
fn common_type(left: Type, right: Type) -> Option<Type> {
    use Type::{BigNumber, Date, Integer, Number, Timestamp};
    match (left, right) {
        _ if left == right => Some(left),
        (Integer | Number, Integer | Number) => Some(Number),
        (Integer | Number | BigNumber, Integer | Number | BigNumber) => Some(BigNumber),
        (Date | Timestamp, Date | Timestamp) => Some(Timestamp),
        _ => None,
    }
}
