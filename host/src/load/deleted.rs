//! `_jsonmill_deleted`: the version at which each key was deleted, so that an older record which comes late stays out.
//!
//! It has rows only for the tables that merge by version. A key is spelled as [`key_text`] has it. A lake
//! has such a table for each of those.

use jsonmill_sdk::{Settings, Value};

use super::database::{SqlSession, TableSession};
use super::election::key_text;
use super::respell::{Replacements, Respelling};
use crate::Result;

pub const DELETED: &str = "_jsonmill_deleted";
/// `name` is that of the key's table.
pub const DELETED_COLUMNS: &str = "name TEXT, key TEXT, version TEXT NOT NULL, PRIMARY KEY (name, key)";

/// The table of a lake that has the deleted keys of another.
pub fn deleted_from(table: &str) -> String {
    format!("{DELETED}_{table}")
}

/// For a table that starts afresh.
pub fn forget_deletions(session: &mut TableSession, table: &str) -> Result<()> {
    match session {
        TableSession::Sql(sql) => {
            if sql.has_table(DELETED)? && sql.may_fill(DELETED)? {
                sql.execute(&format!("DELETE FROM {} WHERE name = $1", sql.table(DELETED)), &[table])?;
            }
        }
        TableSession::Lake(lake) => {
            let deleted = deleted_from(&lake.table(table));
            if lake.columns(&deleted)?.is_some() {
                lake.drop_table(&deleted);
            }
        }
    }
    Ok(())
}

/// Has the deleted keys of a table follow a change of the values in one part of its key.
pub fn respell_deleted_keys(
    table: &str,
    part: usize,
    new_text: Respelling,
    session: &mut SqlSession,
    settings: &Settings,
) -> Result<()> {
    if !session.has_table(DELETED)? {
        return Ok(());
    }
    let deleted = session.table(DELETED);
    let mut replacements = Replacements::new(settings);
    session.query(&format!("SELECT key FROM {deleted} WHERE name = $1"), &[table], &mut |row| {
        let old_key = row[0].unwrap_or_default();
        let mut parts: Vec<String> = serde_json::from_str(old_key).unwrap_or_default();
        let Some(text) = parts.get_mut(part) else { return Ok(()) };
        // A deleted key that doesn't convert can't come again, and does no harm.
        let Ok(Some(new)) = new_text(text) else { return Ok(()) };
        *text = new;
        replacements.add(old_key, &key_text(parts.iter().map(|text| Value::String(text))))
    })?;
    if !replacements.is_empty() {
        replacements.apply(&deleted, "key", Some(table), session)?;
    }
    Ok(())
}
