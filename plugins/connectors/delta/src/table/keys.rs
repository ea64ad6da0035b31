//! A set of keys, which tells which files may hold one of them, and which rows do.

use delta_kernel::arrow::array::BooleanBufferBuilder;
use delta_kernel::arrow::datatypes::DataType as ArrowType;
use delta_kernel::expressions::Scalar;
use delta_kernel::schema::PrimitiveType;
use foldhash::HashSet;
use jsonmill_sdk::{Type, Value};
use serde_json::Value as Json;

use crate::layout::{DeltaColumn, Layout};
use crate::log::{DataFile, FileBounds};
use crate::values::TypedArray;

/// Writers cut the bounds of timestamps to milliseconds.
const TIMESTAMP_SLACK_MICROS: f64 = 1000.0;
/// Some writers take the bounds of decimals through a float.
const DECIMAL_SLACK_SHARE: f64 = 1e-12;
/// Spark ends an upper bound that it has cut with one of these.
const CUT_MARKS: [char; 3] = ['\u{7f}', '\u{fffd}', char::MAX];

pub enum KeySet<'k> {
    /// The usual key, which needs no spelling.
    Integers(HashSet<i64>),
    Spelled(HashSet<&'k [u8]>),
}

impl<'k> KeySet<'k> {
    /// The set borrows from `spellings`, which starts empty.
    pub fn new(columns: &[TypedArray], rows: usize, spellings: &'k mut Vec<u8>) -> KeySet<'k> {
        if let [TypedArray::Integer(integers)] = columns {
            return KeySet::Integers(integers.iter().flatten().collect());
        }
        let mut offsets = vec![0];
        for row in 0..rows {
            spell(columns, row, spellings);
            offsets.push(spellings.len());
        }
        let spellings: &'k [u8] = spellings;
        KeySet::Spelled(offsets.windows(2).map(|key| &spellings[key[0]..key[1]]).collect())
    }

    /// Adds a bit for each row, which says whether its key is in the set.
    pub fn mark(&self, columns: &[TypedArray], rows: usize, marks: &mut BooleanBufferBuilder) {
        let mut spelling = Vec::new();
        for row in 0..rows {
            marks.append(match self {
                KeySet::Integers(set) => {
                    matches!(columns[0].get(row), Value::Integer(key) if set.contains(&key))
                }
                KeySet::Spelled(set) => {
                    spelling.clear();
                    spell(columns, row, &mut spelling);
                    set.contains(spelling.as_slice())
                }
            });
        }
    }
}

fn spell(columns: &[TypedArray], row: usize, out: &mut Vec<u8>) {
    for column in columns {
        column.get(row).write_key(out);
    }
}

/// The values that the keys have in one column, to be held against a file's bounds.
///
/// The kernel could skip files by a predicate, but only by one range for all keys. The first and the last of a table
/// would then have all its files read.
pub struct KeyRanges<'k> {
    column: &'k DeltaColumn,
    partition_place: Option<usize>,
    values: SortedValues<'k>,
}

enum SortedValues<'k> {
    Texts(Vec<&'k str>),
    /// Rounding to floats keeps the order, and at worst has a file read in vain.
    Numbers(Vec<f64>),
}

impl<'k> KeyRanges<'k> {
    /// `None` if the bounds of the stored column say nothing about these values.
    pub fn new(layout: &Layout, column: &'k DeltaColumn, keys: &'k TypedArray) -> Option<KeyRanges<'k>> {
        let is_decimal = matches!(column.arrow_type, ArrowType::Decimal128(..));
        let mut values = match (keys, column.value_type?) {
            (TypedArray::String(texts), Type::String) => {
                SortedValues::Texts(texts.iter().flatten().collect())
            }
            (TypedArray::Integer(integers), Type::Integer) => {
                SortedValues::Numbers(integers.iter().flatten().map(|integer| integer as f64).collect())
            }
            (TypedArray::Date(days), Type::Date) => {
                SortedValues::Numbers(days.iter().flatten().map(f64::from).collect())
            }
            (TypedArray::Timestamp(times), Type::Timestamp) => {
                SortedValues::Numbers(times.iter().flatten().map(|micros| micros as f64).collect())
            }
            (TypedArray::BigNumber(texts), Type::BigNumber) if is_decimal => {
                SortedValues::Numbers(texts.iter().flatten().filter_map(|text| text.parse().ok()).collect())
            }
            _ => return None,
        };
        match &mut values {
            SortedValues::Texts(texts) => texts.sort_unstable(),
            SortedValues::Numbers(numbers) => numbers.sort_unstable_by(f64::total_cmp),
        }
        Some(KeyRanges { column, partition_place: layout.partition_place(column), values })
    }

    pub fn may_be_in(&self, file: &DataFile, bounds: &FileBounds) -> bool {
        if let Some(place) = self.partition_place {
            return file.partition[place].as_deref().is_some_and(|value| self.any_between(value, value));
        }
        let name = self.column.name();
        match (bounds.min_values.get(name), bounds.max_values.get(name)) {
            (Some(Json::String(least)), Some(Json::String(greatest))) => self.any_between(least, greatest),
            (Some(Json::Number(least)), Some(Json::Number(greatest)))
                if self.column.arrow_type.is_numeric() =>
            {
                self.any_between(&least.to_string(), &greatest.to_string())
            }
            _ => true,
        }
    }

    fn any_between(&self, least: &str, greatest: &str) -> bool {
        match &self.values {
            SortedValues::Texts(texts) => {
                // The protocol lets an upper bound be only the start of the greatest text.
                let greatest = greatest.trim_end_matches(CUT_MARKS);
                let first = texts.get(texts.partition_point(|&text| text < least));
                first.is_some_and(|&text| text <= greatest || text.starts_with(greatest))
            }
            SortedValues::Numbers(numbers) => {
                let (Some(least), Some(greatest)) = (self.number_of(least), self.number_of(greatest)) else {
                    return true;
                };
                let first =
                    numbers.get(numbers.partition_point(|&number| number < least - self.slack(least)));
                first.is_some_and(|&number| number <= greatest + self.slack(greatest))
            }
        }
    }

    fn number_of(&self, bound: &str) -> Option<f64> {
        let time = match self.column.value_type? {
            Type::Date => PrimitiveType::Date.parse_scalar(bound),
            Type::Timestamp => PrimitiveType::Timestamp.parse_scalar(bound),
            _ => return bound.parse().ok(),
        };
        match time {
            Ok(Scalar::Date(days)) => Some(days.into()),
            Ok(Scalar::Timestamp(micros)) => Some(micros as f64),
            _ => None,
        }
    }

    fn slack(&self, bound: f64) -> f64 {
        match self.column.value_type {
            Some(Type::Timestamp) => TIMESTAMP_SLACK_MICROS,
            Some(Type::BigNumber) => bound.abs() * DECIMAL_SLACK_SHARE,
            _ => 0.0,
        }
    }
}
