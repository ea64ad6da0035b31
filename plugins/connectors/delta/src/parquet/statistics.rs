//! What the log says of each data file's values. Readers skip files by it, so a bound that is in doubt is left out.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use delta_kernel::arrow::array::{ArrayRef, AsArray};
use delta_kernel::arrow::datatypes::{DataType as ArrowType, Float32Type, Float64Type};
use delta_kernel::parquet::file::metadata::RowGroupMetaData;
use delta_kernel::parquet::file::statistics::{Statistics, ValueStatistics};
use delta_kernel::schema::{DataType, StructField, StructType};
use jsonmill_sdk::{Error, Result, Type};
use serde_json::{Map, Value as Json, json};

use crate::decimals::decimal_text;
use crate::layout::{DeltaColumn, Layout};

/// Later columns get none, since every reader of the log pays for them.
const DESCRIBED_COLUMNS: usize = 100;
/// The years 1 to 9999. Readers don't agree on the spelling of others.
const USUAL_DAYS: RangeInclusive<i128> = -719_162..=2_932_896;
const MICROS_PER_MILLI: i128 = 1000;
const MICROS_PER_DAY: i128 = 86_400_000_000;

fn described_columns(layout: &Layout) -> impl Iterator<Item = &DeltaColumn> {
    layout.data_columns().filter(|column| column.value_type.is_some()).take(DESCRIBED_COLUMNS)
}

/// The type of what [`describe`] gives. The kernel spells it for the log.
pub fn statistics_schema(layout: &Layout) -> Result<StructType> {
    let mut counts = Vec::new();
    let mut bounds = Vec::new();
    for column in described_columns(layout) {
        counts.push(StructField::nullable(column.name(), DataType::LONG));
        bounds.push(StructField::nullable(column.name(), column.field.data_type.clone()));
    }
    let mut parts = vec![StructField::nullable("numRecords", DataType::LONG)];
    if !bounds.is_empty() {
        let bounds = StructType::try_new(bounds).map_err(Error::fail)?;
        parts.push(StructField::nullable("minValues", bounds.clone()));
        parts.push(StructField::nullable("maxValues", bounds));
        parts.push(StructField::nullable("nullCount", StructType::try_new(counts).map_err(Error::fail)?));
    }
    StructType::try_new(parts).map_err(Error::fail)
}

/// Parquet's bounds leave NaN out, but Spark orders it above all numbers. JSON can't spell it, nor infinity.
pub fn has_unordered_floats(array: &ArrayRef) -> bool {
    if let Some(doubles) = array.as_primitive_opt::<Float64Type>() {
        return doubles.iter().flatten().any(|double| !double.is_finite());
    }
    array
        .as_primitive_opt::<Float32Type>()
        .is_some_and(|floats| floats.iter().flatten().any(|float| !float.is_finite()))
}

/// Sums up what the Parquet writer has found for each row group. The columns in `unordered` get no bounds.
pub fn describe(layout: &Layout, groups: &[RowGroupMetaData], unordered: &HashSet<String>) -> Json {
    let mut minima = Map::new();
    let mut maxima = Map::new();
    let mut null_counts = Map::new();
    for column in described_columns(layout) {
        let Some(summary) = summarize(column, groups) else { continue };
        null_counts.insert(column.name().to_owned(), summary.nulls.into());
        if let Some(bounds) = summary.bounds
            && !unordered.contains(column.name())
            && let Some([least, greatest]) = spell(column, bounds)
        {
            minima.insert(column.name().to_owned(), least);
            maxima.insert(column.name().to_owned(), greatest);
        }
    }
    let rows: i64 = groups.iter().map(RowGroupMetaData::num_rows).sum();
    json!({ "numRecords": rows, "minValues": minima, "maxValues": maxima, "nullCount": null_counts })
}

#[derive(Clone, PartialEq, PartialOrd)]
enum Bound {
    /// An integer, or a count of days, microseconds or a decimal's last place.
    Units(i128),
    Float(f64),
    /// The writer cuts long text, and raises the last character of an upper bound.
    Text(String),
}

struct ColumnSummary {
    nulls: u64,
    bounds: Option<[Bound; 2]>,
}

fn summarize(column: &DeltaColumn, groups: &[RowGroupMetaData]) -> Option<ColumnSummary> {
    let leaf =
        groups.first()?.columns().iter().position(|chunk| chunk.column_path().parts() == [column.name()])?;
    let mut nulls = 0;
    let mut found: Vec<Option<[Bound; 2]>> = Vec::new();
    for group in groups {
        let statistics = group.column(leaf).statistics()?;
        let group_nulls = statistics.null_count_opt()?;
        nulls += group_nulls;
        if group_nulls < group.num_rows() as u64 {
            found.push(bounds_of(statistics));
        }
    }
    let widest = found.into_iter().reduce(|so_far, next| {
        let [least, greatest] = so_far?;
        let [low, high] = next?;
        Some([if low < least { low } else { least }, if high > greatest { high } else { greatest }])
    });
    Some(ColumnSummary { nulls, bounds: widest.flatten() })
}

fn bounds_of(statistics: &Statistics) -> Option<[Bound; 2]> {
    fn both<T>(values: &ValueStatistics<T>, bound: impl Fn(&T) -> Option<Bound>) -> Option<[Bound; 2]> {
        Some([bound(values.min_opt()?)?, bound(values.max_opt()?)?])
    }
    match statistics {
        Statistics::Int32(values) => both(values, |&units| Some(Bound::Units(units.into()))),
        Statistics::Int64(values) => both(values, |&units| Some(Bound::Units(units.into()))),
        Statistics::Float(values) => both(values, |&float| Some(Bound::Float(float.into()))),
        Statistics::Double(values) => both(values, |&double| Some(Bound::Float(double))),
        Statistics::ByteArray(values) => {
            both(values, |text| Some(Bound::Text(text.as_utf8().ok()?.to_owned())))
        }
        // A long decimal, in big-endian two's complement.
        Statistics::FixedLenByteArray(values) => both(values, |bytes| {
            let (&first, rest) = bytes.data().split_first()?;
            Some(Bound::Units(
                rest.iter().fold(i128::from(first as i8), |units, &byte| units << 8 | i128::from(byte)),
            ))
        }),
        // Delta has no bounds for booleans.
        _ => None,
    }
}

fn spell(column: &DeltaColumn, bounds: [Bound; 2]) -> Option<[Json; 2]> {
    let (mut least, mut greatest) = match bounds {
        [Bound::Text(least), Bound::Text(greatest)] => return Some([least.into(), greatest.into()]),
        [Bound::Float(least), Bound::Float(greatest)] => return Some([least.into(), greatest.into()]),
        [Bound::Units(least), Bound::Units(greatest)] => (least, greatest),
        _ => return None,
    };
    if let ArrowType::Decimal128(_, scale) = column.arrow_type {
        return Some([least, greatest].map(|units| decimal_text(units, scale).into()));
    }
    let mut days = [0, 0];
    if column.value_type == Some(Type::Date) {
        days = [least, greatest];
    } else if column.value_type == Some(Type::Timestamp) {
        // The log has milliseconds. The protocol lets an upper bound be cut to them, but not all readers allow for that.
        least -= least.rem_euclid(MICROS_PER_MILLI);
        greatest += (-greatest).rem_euclid(MICROS_PER_MILLI);
        days = [least, greatest].map(|micros| micros.div_euclid(MICROS_PER_DAY));
    }
    if !days.iter().all(|day| USUAL_DAYS.contains(day)) {
        return None;
    }
    Some([least, greatest].map(|units| (units as i64).into()))
}
