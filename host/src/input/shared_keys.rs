//! The keys that mean the same in every format that has them.
//!
//! A format reads its own keys. The host looks at these few too where no format is at work: for rows that a caller
//! feeds in place of the files, and for those of a replay.

use schemars::JsonSchema;
use serde::Deserialize;

use super::columns::ColumnTypes;
use crate::Result;
use crate::job::{Location, file};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SharedKeys {
    /// The name of the one column of a format of documents.
    pub column: Option<String>,
    /// The only columns to read.
    pub columns: Option<Vec<String>>,
    pub types: ColumnTypes,
}

impl SharedKeys {
    pub fn of(input: &file::Input, place: &Location) -> Result<SharedKeys> {
        // A source plugin's keys are all its own, whatever their names.
        if input.r#use.is_some() {
            return Ok(SharedKeys::default());
        }
        let mut keys = input.options.clone();
        keys.retain(|key, _| matches!(key.as_str(), "column" | "columns" | "types"));
        place.read(keys.into())
    }
}
