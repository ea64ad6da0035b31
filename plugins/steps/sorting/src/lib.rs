//! Rows and their keys as bytes, for the steps that hand them to the SDK's `spill`.
//!
//! This is a crate of its own because a library exports every step that it links: `window` would
//! otherwise bring a second `sort`.

use std::hash::{BuildHasher, RandomState};

use jsonmill_sdk::prelude::*;
use jsonmill_sdk::{Field, ShortOr};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
pub struct By {
    /// The column.
    column: String,
    /// Put the greatest first.
    #[serde(default)]
    descending: bool,
}

/// One column to sort by.
#[derive(Clone)]
pub struct SortKey {
    column: Column,
    descending: bool,
    is_untyped_text: bool,
}

impl SortKey {
    pub fn plan(by: &ShortOr<By>, plan: &mut Plan) -> Result<SortKey> {
        match by {
            ShortOr::Short(name) => SortKey::ascending(name, plan),
            ShortOr::Full(by) => {
                Ok(SortKey { descending: by.descending, ..SortKey::ascending(&by.column, plan)? })
            }
        }
    }

    pub fn ascending(name: &str, plan: &mut Plan) -> Result<SortKey> {
        let is_untyped_text = plan.field(name)?.is_untyped_text();
        Ok(SortKey { column: plan.column(name)?, descending: false, is_untyped_text })
    }

    /// Appends bytes that sort as the rows should.
    #[inline]
    pub fn write(&self, row: &Row, key: &mut Vec<u8>) {
        let value = row.get(self.column);
        let start = key.len();
        if self.is_untyped_text {
            value.write_untyped_key(key);
        } else {
            value.write_key(key);
        }
        // Null keeps its byte, which is the greatest, and so comes last in both directions.
        if self.descending && !value.is_null() {
            key[start..].iter_mut().for_each(|byte| *byte = !*byte);
        }
    }
}

/// Packs whole input rows, which a step gives out again after its input has ended.
#[derive(Clone)]
pub struct RowPacker {
    fields: Vec<Field>,
    /// One for each field, and then on an open input one with all open columns.
    columns: Vec<Column>,
}

impl RowPacker {
    pub fn plan(plan: &mut Plan) -> Result<RowPacker> {
        let fields = plan.fields().to_vec();
        let mut columns = Vec::new();
        for field in &fields {
            columns.push(plan.column(field.name())?);
        }
        columns.extend(plan.open_columns(&[]));
        Ok(RowPacker { fields, columns })
    }

    /// The input's fixed columns.
    #[inline]
    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// A port without columns yet, which is open if the input is.
    pub fn empty_port(&self) -> Columns {
        if self.columns.len() > self.fields.len() { Columns::new().open() } else { Columns::new() }
    }

    #[inline]
    pub fn pack(&self, row: &Row, packed: &mut Vec<u8>) {
        packed.extend(row.origin().to_bytes());
        for &column in &self.columns {
            row.get(column).pack(packed);
        }
    }

    /// Gives the row's origin and values: one for each field, and then any object of open columns.
    #[inline]
    pub fn unpack(packed: &[u8]) -> Result<(Origin, impl Iterator<Item = Value<'_>>)> {
        let (origin, values) = packed.split_first_chunk().ok_or_else(damaged_file)?;
        Ok((Origin::from_bytes(*origin), Value::unpack_all(values)))
    }
}

/// Shortens keys to 128 bits of SipHash under random keys, so that memory doesn't grow with their length.
/// No input can aim at a collision, and chance gives one in 2^128 pairs.
#[derive(Clone, Default)]
pub struct KeyHasher([RandomState; 2]);

impl KeyHasher {
    #[inline]
    pub fn hash(&self, key: &[u8]) -> u128 {
        let [high, low] = self.0.each_ref().map(|hasher| u128::from(hasher.hash_one(key)));
        high << 64 | low
    }
}

/// The error for bytes that don't unpack as they were packed.
#[cold]
pub fn damaged_file() -> Error {
    Error::fail("a temporary file was damaged")
}
