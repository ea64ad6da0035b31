//! The values of partition columns, which the log holds as text, and the folders that are named after them.

use delta_kernel::arrow::array::ArrayRef;
use delta_kernel::engine::arrow_conversion::scalar::extract_primitive_scalar;
use delta_kernel::partition::serialization::serialize_partition_value;
use jsonmill_sdk::{Error, Result};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::layout::DeltaColumn;

/// More than Hive escapes, so that the names are safe on any file system and in any store.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
/// Of a name or a value, before it is escaped. Both together then stay within the 255 bytes of a folder's name.
/// Readers take the values from the log, so nothing is lost.
const SHOWN_BYTES: usize = 40;
/// Hive's name for null.
const NULL_FOLDER: &str = "__HIVE_DEFAULT_PARTITION__";

/// The array's first value, as the log spells it.
pub fn partition_text(array: &ArrayRef) -> Result<Option<String>> {
    let value = extract_primitive_scalar(array, 0).map_err(Error::fail)?;
    serialize_partition_value(&value).map_err(Error::fail)
}

/// An array that repeats a value from the log.
pub fn partition_array(column: &DeltaColumn, text: Option<&str>, rows: usize) -> Result<ArrayRef> {
    let Some(primitive) = column.field.data_type.as_primitive_opt() else {
        return Err(column.blame(Error::fail("a table can't be partitioned by its type")));
    };
    let array = primitive.parse_scalar(text.unwrap_or_default()).and_then(|value| value.to_array(rows));
    array.map_err(|error| column.blame(Error::fail(error)))
}

/// Such as `day=2026-01-31/`.
pub fn partition_folder(column: &str, text: Option<&str>) -> String {
    let escaped =
        |text: &str| utf8_percent_encode(&text[..text.floor_char_boundary(SHOWN_BYTES)], ESCAPED).to_string();
    format!("{}={}/", escaped(column), escaped(text.unwrap_or(NULL_FOLDER)))
}
