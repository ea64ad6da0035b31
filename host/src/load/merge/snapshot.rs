//! `absent = "delete"`: the input is all there is, so the stored records that it lacks are deleted.

use super::super::Load;
use super::super::rows::Span;
use super::super::site::Family;
use super::key::Key;
use super::stage::Stage;
use super::tree::{Deletion, Tree};
use crate::load::database::SqlSession;
use crate::output::Writing;
use crate::{Error, Result};
use jsonmill_sdk::connector::Reactions;

/// An export that has failed often leaves an empty file.
pub fn check_snapshots_have_records(loads: &[Load]) -> Result<()> {
    for load in loads.iter().filter(|load| load.target.max_deleted.is_some()) {
        let mut of_output =
            loads.iter().filter(|other| other.target.family.output == load.target.family.output);
        if of_output.all(|other| other.row_count == 0) {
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
        family.tables[0].outcome.warnings.push(warning);
        return Ok(());
    }
    let root = &family.tables[0];
    if root.is_new {
        return Ok(());
    }
    let places = root.places_of(&root.target.key);
    let stage = Stage::new("_jsonmill_present", &[], root, &places, session)?;
    stage.fill(session, &mut |take| {
        root.rows.each(&Span::All, &mut |row| take(&Vec::from_iter(places.iter().map(|&at| row.cells()[at]))))
    })?;
    let key = Key::of(root, session);
    stage.index(&key, session)?;
    let is_absent = key.is_not_in(&root.sql, &stage.name);

    let absent = session.count(&format!("SELECT count(*) FROM {} WHERE {is_absent}", root.sql))?;
    if absent > 0 {
        let now = session.count(&format!("SELECT count(*) FROM {}", root.sql))?;
        let stored = (now + root.outcome.changes.deleted).saturating_sub(root.outcome.changes.inserted);
        let most = root.target.max_deleted.unwrap_or_default();
        if absent as f64 / stored as f64 > most {
            return Err(Error::run(format!(
                "the snapshot lacks {absent} of the {stored} stored records, which is more than `max_deleted = {most}`\n  \
                 if they are really gone, raise `max_deleted`, up to 1"
            )));
        }
        session.react_with(family.reactions(session))?;
        for (table, statement) in Tree::new(family, session).deletions(0, &is_absent, Deletion::ForGood) {
            writing.check()?;
            let rows = session.execute(&statement, &[])?;
            if let Some(table) = family.tables.get_mut(table) {
                table.outcome.changes.deleted += rows;
            }
        }
        session.react_with(Reactions::Triggers)?;
    }
    stage.remove(session)
}
