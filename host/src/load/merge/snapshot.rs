//! `absent = "delete"`: the input is all there is, so the stored records that it lacks are deleted.

use jsonmill_sdk::connector::Reactions;

use super::sql_key::SqlKey;
use super::stage::Stage;
use super::tree::FamilyTree;
use crate::load::database::SqlSession;
use crate::load::family::{Deletion, Family};
use crate::load::prepared::PreparedTable;
use crate::load::rows::RecordSpan;
use crate::load::table_load::TableLoad;
use crate::output::Writing;
use crate::{Error, Result};

/// An export that has failed often leaves an empty file.
pub fn check_snapshots_have_records(loads: &[TableLoad]) -> Result<()> {
    for load in loads {
        let mut of_output =
            loads.iter().filter(|other| other.target.family.output == load.target.family.output);
        if load.target.is_snapshot() && of_output.all(|other| other.row_count == 0) {
            let problem = "the snapshot has no record, and `absent = \"delete\"` would empty the table";
            return Err(load.failure(Error::run(problem)));
        }
    }
    Ok(())
}

/// `gap` says why the input may lack records that still exist, if it may.
pub fn delete_absent(
    family: &mut Family,
    gap: Option<&str>,
    session: &mut SqlSession,
    writing: &Writing,
) -> Result<()> {
    if let Some(gap) = gap {
        let warning =
            format!("no absent record was deleted, since {gap}, and so the snapshot may not be whole");
        family.outcome().warnings.push(warning);
        return Ok(());
    }
    let root = family.root();
    if root.is_new {
        return Ok(());
    }
    let stage = Stage::for_keys("_jsonmill_present", root, session)?;
    stage.fill_with_keys(&root.rows, session, &|visit| root.rows.each(&RecordSpan::All, visit))?;
    let key = SqlKey::of(root, session);
    stage.index(&key, session)?;
    let is_absent = key.is_not_in(&root.sql, &stage.name);

    let absent = session.count(&format!("SELECT count(*) FROM {} WHERE {is_absent}", root.sql))?;
    if absent > 0 {
        check_share(root, absent, session)?;
        session.react_with(family.reactions(session))?;
        for (number, statement) in
            FamilyTree::new(family, session).deletions(0, &is_absent, Deletion::ForGood)
        {
            writing.check()?;
            let rows = session.execute(&statement, &[])?;
            if let Some(table) = family.tables.get_mut(number) {
                table.outcome.changes.deleted += rows;
            }
        }
        session.react_with(Reactions::Triggers)?;
    }
    stage.remove(session)
}

fn check_share(root: &PreparedTable, absent: u64, session: &mut SqlSession) -> Result<()> {
    let now = session.count(&format!("SELECT count(*) FROM {}", root.sql))?;
    // The share is of the records that were there before this run.
    let stored = (now + root.outcome.changes.deleted).saturating_sub(root.outcome.changes.inserted);
    let most = root.target.max_deleted.unwrap_or_default();
    if absent as f64 / stored as f64 > most {
        return Err(Error::run(format!(
            "the snapshot lacks {absent} of the {stored} stored records, which is more than `max_deleted = {most}`\n  \
             if they are really gone, raise `max_deleted`, up to 1"
        )));
    }
    Ok(())
}
