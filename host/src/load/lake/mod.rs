//! Fills the tables of one family in a lake, whose plugin can only find rows by a key, delete them so, and add others.
//!
//! [`election`](super::election) decides which rows are written, as it does for SQL. What a database does by itself is
//! done here: `fit` gives each value its column's type, `admission` rejects the records that can't be stored, and
//! `merge` turns an update into a delete and an insert. Time and memory go by the rows that come, never by the stored
//! ones, and all that grows with those spills.

mod admission;
mod batcher;
mod fit;
mod keys;
mod merge;
mod removal;
mod stored;
mod versions;
mod writer;

use super::database::LakeSession;
use super::family::Family;
use super::replayed::hold_back_doubtful;
use super::rows::RecordSpan;
use crate::Result;
use crate::job::load_options::IfExists;
use crate::output::Writing;

pub fn fill(family: &mut Family, session: &mut LakeSession, writing: &Writing) -> Result<()> {
    admission::reject_misfits(family, session, writing)?;
    let root = family.root().load;
    if root.target.if_exists == IfExists::Merge {
        hold_back_doubtful(family, writing, |family, verdicts| {
            let looked_up = versions::look_up_replayed(verdicts, family.root(), session, &writing.settings);
            looked_up.map_err(|error| root.failure(error))
        })?;
        let outcomes = merge::merge(family, session, &writing.settings)?;
        family.add_outcomes(outcomes);
        return Ok(());
    }
    for table in &mut family.tables {
        let inserted =
            writer::insert(table, None, &|visit| table.rows.each(&RecordSpan::All, visit), session);
        table.outcome.changes.inserted = inserted.map_err(|error| table.load.failure(error))?;
    }
    Ok(())
}
