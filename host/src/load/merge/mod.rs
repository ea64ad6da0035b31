//! Brings the tables of one family up to date, in SQL. [`election`](super::election) decides which rows are written.
//!
//! The winning records go into a temporary table, a *stage*, and a few statements over that do the rest. Each finds its
//! rows by a key, so the time goes by the records that come, and not by those that are stored.
//!
//! A table is updated in one of two ways. *In place*, its rows are staged, and then updated or inserted by their key;
//! the records' own table always is. *By replacement*, the rows of the staged parents are deleted and the new ones
//! inserted. That is faster and has the same result, unless somebody else has a stake in the stored rows.

mod pass;
mod replayed;
mod snapshot;
mod sql_key;
mod stage;
mod staging;
mod tree;
mod versions;
mod ways;

use pass::MergePass;
pub use replayed::look_up_replayed;
pub use snapshot::{check_snapshots_have_records, delete_absent};
pub use stage::own_column_count;
use staging::RecordStages;
use ways::TableWays;

use super::database::SqlSession;
use super::family::Family;
use super::rows::RecordSpan;
use super::table_load::LoadOutcome;
use crate::Result;
use crate::output::Writing;

/// What all attempts at one family share. Temporary tables are made once, as PostgreSQL keeps a lock on each until
/// the transaction ends.
pub struct Merge {
    records: RecordStages,
    ways: TableWays,
}

impl Merge {
    pub fn new(family: &Family, session: &mut SqlSession) -> Result<Merge> {
        let ways = TableWays::choose(family, session)?;
        Ok(Merge { ways, records: RecordStages::new(family.root(), session)? })
    }

    /// One attempt, at all records or some. Gives what it has done to each table.
    pub fn apply(
        &self,
        family: &Family,
        span: &RecordSpan,
        session: &mut SqlSession,
        writing: &Writing,
    ) -> Result<Vec<LoadOutcome>> {
        MergePass::new(&self.ways, &family.tables, span, session, writing).run(&self.records)
    }

    pub fn end(self, session: &mut SqlSession) -> Result<()> {
        self.ways.remove_stages(session)?;
        self.records.remove(session)
    }
}
