//! Asks a SQL database what it has of a replay's keys.

use std::cmp::Ordering;

use super::sql_key::SqlKey;
use super::stage::{RECORD, Stage};
use super::versions::find_by_version;
use crate::load::database::SqlSession;
use crate::load::family::Family;
use crate::load::prepared::PreparedTable;
use crate::load::replayed::KeyVerdicts;
use crate::load::rows::RecordSpan;
use crate::load::sift;
use crate::output::Writing;
use crate::{Error, Result};

pub fn look_up_replayed(
    verdicts: &mut KeyVerdicts,
    family: &mut Family,
    session: &mut SqlSession,
    writing: &Writing,
) -> Result<()> {
    let load = family.root().load;
    let failed = |error| load.failure(error);
    let stage = Stage::for_contenders(family.root(), session).map_err(failed)?;
    sift::fill(family, session, writing, &mut |family, span, session| {
        let root = family.root();
        stage.fill_with_contenders(&root.rows, span, session).map_err(failed)?;
        if root.target.version.is_some() {
            judge_by_version(verdicts, root, span, &stage, session).map_err(failed)?;
        } else {
            judge_by_key(verdicts, root, &stage, session).map_err(failed)?;
        }
        // It has changed no table.
        Ok(Vec::new())
    })?;
    stage.remove(session).map_err(failed)
}

fn judge_by_version(
    verdicts: &mut KeyVerdicts,
    root: &PreparedTable,
    span: &RecordSpan,
    stage: &Stage,
    session: &mut SqlSession,
) -> Result<()> {
    let mut ties = verdicts.no_records();
    find_by_version(root, stage, Ordering::Equal, &mut ties, session)?;
    verdicts.note_ties(&root.rows, span, &ties)
}

fn judge_by_key(
    verdicts: &mut KeyVerdicts,
    root: &PreparedTable,
    stage: &Stage,
    session: &mut SqlSession,
) -> Result<()> {
    let key = SqlKey::of(root, session);
    let query = format!(
        "SELECT {RECORD}, CASE WHEN {} THEN 0 ELSE 1 END FROM {} AS staged LEFT JOIN {} AS stored ON {}",
        key.is_missing("stored"),
        stage.name,
        root.sql,
        key.joins("stored", "staged")
    );
    session.query(&query, &[], &mut |row| {
        let record = row[0].unwrap_or_default().parse().map_err(Error::run)?;
        let is_stored = row[1] == Some("1");
        verdicts.note(record, is_stored);
        Ok(())
    })
}
