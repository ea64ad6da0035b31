//! `_jsonmill_deleted`: the version at which each key was deleted, so that an older record which comes late stays out.

use super::super::new_sorter;
use super::super::respell::{Respelling, replace_texts};
use super::Pass;
use super::election::Winners;
use super::key::key_text;
use super::stage::{DELETES, KEY, VERSION};
use crate::load::database::SqlSession;
use crate::load::ledger::DELETED;
use crate::output::Writing;
use crate::{Error, Result};

const COLUMNS: &str = "name TEXT, key TEXT, version TEXT NOT NULL, PRIMARY KEY (name, key)";

impl Pass<'_, '_> {
    pub(super) fn remember_deletions(&mut self, winners: &Winners) -> Result<()> {
        let Some(stage) = self.merge.stage_in_place(0) else { return Ok(()) };
        if !winners.deleting.is_empty() {
            self.session.provide(DELETED, COLUMNS)?;
        } else if !self.session.has_table(DELETED)? {
            return Ok(());
        }
        let deleted = self.session.table(DELETED);
        let stage = &stage.name;
        let name = &self.tables[0].target.table;
        let forget = format!("DELETE FROM {deleted} WHERE name = $1 AND key IN (SELECT {KEY} FROM {stage})");
        self.session.execute(&forget, &[name])?;
        let remember = format!(
            "INSERT INTO {deleted} SELECT CAST($1 AS TEXT), {KEY}, {VERSION} FROM {stage} WHERE {DELETES} = 1"
        );
        self.session.execute(&remember, &[name]).map(drop)
    }
}

/// Has the deleted keys of a table follow a change of the values in one part of its key.
pub fn respell_deleted_keys(
    table: &str,
    part: usize,
    new_text: Respelling,
    session: &mut SqlSession,
    writing: &Writing,
) -> Result<()> {
    if !session.has_table(DELETED)? {
        return Ok(());
    }
    let deleted = session.table(DELETED);
    let mut pairs = new_sorter(writing);
    session.query(&format!("SELECT key FROM {deleted} WHERE name = $1"), &[table], &mut |row| {
        let old = row[0].unwrap_or_default();
        let mut parts: Vec<String> = serde_json::from_str(old).unwrap_or_default();
        // A deleted key that doesn't convert can't come again, and does no harm.
        let Some(Ok(Some(new))) = parts.get(part).map(|text| new_text(text)) else { return Ok(()) };
        parts[part] = new;
        let new = key_text(parts.iter().map(|text| jsonmill_sdk::Value::String(text)));
        pairs.push(old.as_bytes(), new.as_bytes()).map_err(Error::run)
    })?;
    if !pairs.is_empty() {
        replace_texts(pairs, &deleted, "key", &[table], session)?;
    }
    Ok(())
}
