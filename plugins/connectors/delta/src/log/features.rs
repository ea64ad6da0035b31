//! Which tables we may change. A writer must honour every feature that a table has, or leave the table alone.

use delta_kernel::schema::{DataType, StructField};
use delta_kernel::table_configuration::TableConfiguration;
use jsonmill_sdk::{Error, Result};

/// The two of writer version 2. A table may allow invariants, as long as it has none.
const HONOURED: [&str; 2] = ["appendOnly", "invariants"];
/// What each of the writer versions 3 to 6 adds. From version 7 on, a table lists its features.
const ADDED_BY_VERSION: [(i32, &str); 5] = [
    (3, "checkConstraints"),
    (4, "changeDataFeed"),
    (4, "generatedColumns"),
    (5, "columnMapping"),
    (6, "identityColumns"),
];

pub fn check_writable(table: &TableConfiguration) -> Result<()> {
    let protocol = table.protocol();
    let mut lacked = Vec::new();
    match protocol.writer_features() {
        Some(listed) => lacked.extend(listed.iter().map(ToString::to_string)),
        None => {
            for (version, feature) in ADDED_BY_VERSION {
                if version <= protocol.min_writer_version() {
                    lacked.push(feature.to_owned());
                }
            }
        }
    }
    lacked.retain(|feature| !HONOURED.contains(&feature.as_str()));
    if let Some(field) = table.logical_schema().fields().find(|field| has_invariant(field)) {
        lacked.push(format!("invariants (on `{}`)", field.name));
    }
    if lacked.is_empty() {
        return Ok(());
    }
    Err(Error::fail(format!("it needs Delta features that jsonmill lacks: {}", lacked.join(", "))))
}

fn has_invariant(field: &StructField) -> bool {
    field.metadata.contains_key("delta.invariants")
        || matches!(&field.data_type, DataType::Struct(members) if members.fields().any(has_invariant))
}
