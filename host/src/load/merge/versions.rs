//! A merge by `version`: what the stored rows, and the keys that were deleted, say of the staged records.

use std::cmp::Ordering;

use super::sql_key::SqlKey;
use super::stage::{DELETES, KEY, RECORD, Stage, VERSION};
use crate::load::database::SqlSession;
use crate::load::deleted::{DELETED, DELETED_COLUMNS};
use crate::load::election::compare_versions;
use crate::load::prepared::PreparedTable;
use crate::load::records::RecordSet;
use crate::{Error, Result};

/// Adds to `found` the staged records whose version compares so with the stored one, or with that of a deletion.
///
/// The versions are compared here and not in SQL, since SQLite keeps some of them as text.
pub fn find_by_version(
    root: &PreparedTable,
    stage: &Stage,
    order: Ordering,
    found: &mut RecordSet,
    session: &mut SqlSession,
) -> Result<()> {
    let Some(column) = root.rows.version_place() else { return Ok(()) };
    let name = root.columns()[column].name();
    let field = &root.columns()[column].field;
    let mut compare = |row: &[Option<&str>]| {
        let [Some(record), Some(new), Some(old)] = *row else { return Ok(()) };
        if compare_versions(new, old, field)? == order {
            found.insert(record.parse().map_err(Error::run)?);
        }
        Ok(())
    };
    // `CROSS JOIN` has SQLite start from the stage, however small it takes the stored table to be.
    let staged = format!("{} AS staged CROSS JOIN", stage.name);
    let same_key = SqlKey::of(root, session).joins("stored", "staged");
    let version = session.identifier(name);
    let query = format!(
        "SELECT {RECORD}, {VERSION}, stored.{version} FROM {staged} {} AS stored WHERE {same_key}",
        root.sql
    );
    session.query(&query, &[], &mut compare)?;
    if session.has_table(DELETED)? {
        let deleted = session.table(DELETED);
        let query = format!(
            "SELECT {RECORD}, {VERSION}, gone.version FROM {staged} {deleted} AS gone WHERE gone.name = $1 AND gone.key = {KEY}"
        );
        session.query(&query, &[&root.target.table], &mut compare)?;
    }
    Ok(())
}

/// Notes the version of each staged record that deletes, and forgets the deletions that the others have outlived.
pub fn remember_deletions(
    root: &PreparedTable,
    stage: &Stage,
    has_deletes: bool,
    session: &mut SqlSession,
) -> Result<()> {
    if has_deletes {
        session.provide(DELETED, DELETED_COLUMNS)?;
    } else if !session.has_table(DELETED)? {
        return Ok(());
    }
    let deleted = session.table(DELETED);
    let stage = &stage.name;
    let name = &root.target.table;
    let forget = format!("DELETE FROM {deleted} WHERE name = $1 AND key IN (SELECT {KEY} FROM {stage})");
    session.execute(&forget, &[name])?;
    let remember = format!(
        "INSERT INTO {deleted} SELECT CAST($1 AS TEXT), {KEY}, {VERSION} FROM {stage} WHERE {DELETES} = 1"
    );
    session.execute(&remember, &[name]).map(drop)
}
