//! For the types whose spelling only the server knows: has it say whether a column would change a value.

use std::borrow::Cow;

use jsonmill_sdk::Result;
use postgres::Client;
use postgres::types::Type;

use crate::errors::{failed, failed_whole};

/// The type without its modifier, and whether it or its elements are made of other types.
const DESCRIBE: &str = "SELECT format_type(own.oid, -1), own.typtype IN ('c', 'r', 'm') OR element.typtype IN ('c', 'r', 'm') IS TRUE
    FROM pg_type AS own LEFT JOIN pg_type AS element ON element.oid = own.typelem WHERE own.oid = to_regtype($1)";

/// The first of the texts that a column of this type would store as another value.
pub fn first_changed<'a>(
    client: &mut Client,
    declared: &str,
    texts: impl Iterator<Item = Cow<'a, str>>,
) -> Result<Option<String>> {
    let description = client.query_typed_one(DESCRIBE, &[(&declared, Type::TEXT)]).map_err(failed_whole)?;
    let unmodified: &str = description.get(0);
    let has_parts: bool = description.get(1);
    let is_changed = if has_parts {
        // Any part may round, so the whole must read back as it came.
        format!("given::{declared}::text <> given")
    } else if declared == "money" {
        // Its decimals and separators depend on the server's locale.
        "given::money::numeric <> given::numeric".to_owned()
    } else if unmodified != declared {
        format!("given::{declared}::text <> given::{unmodified}::text")
    } else {
        // Its own parser says what a text means, and nothing cuts the result.
        return Ok(None);
    };
    let texts = Vec::from_iter(texts);
    let sql = format!("SELECT given FROM unnest($1) AS given WHERE {is_changed} LIMIT 1");
    let changed = client.query_typed_opt(&sql, &[(&texts, Type::TEXT_ARRAY)]).map_err(failed)?;
    Ok(changed.map(|row| row.get(0)))
}
