//! Keeps a replay from putting an old record over a newer one, in a merge where no `version` tells them apart.

use std::cmp::Ordering;

use super::sql_key::SqlKey;
use super::stage::{RECORD, Stage};
use super::versions::find_by_version;
use crate::job::Replaying;
use crate::load::database::SqlSession;
use crate::load::family::Family;
use crate::load::prepared::PreparedTable;
use crate::load::records::RecordSet;
use crate::load::rows::RecordSpan;
use crate::load::sift;
use crate::output::{Refusal, Writing};
use crate::{Error, Result};

/// In a replay, leaves out the records whose key is stored, or may have been deleted since they were rejected. With a
/// `version`, it leaves out those that tie with what is stored or deleted. They stay in the replay file.
pub fn hold_back_doubtful(family: &mut Family, session: &mut SqlSession, writing: &Writing) -> Result<()> {
    let Some(replaying) = &writing.replaying else { return Ok(()) };
    if replaying.is_forced {
        return Ok(());
    }
    let root = family.root();
    let mut all: Option<RecordSet> = None;
    root.rows.each(&RecordSpan::All, &mut |row| {
        all.get_or_insert_with(|| RecordSet::starting_at(row.record)).insert(row.record);
        Ok(())
    })?;
    let Some(mut left_out) = all else { return Ok(()) };

    // A deletion leaves no trace without a version, so any key that is missing may have had one.
    let are_all_doubtful =
        root.target.version.is_none() && replaying.deleting.contains(&root.load.output.section);
    let mut doubtful = left_out.clone();
    if !are_all_doubtful {
        let mut verdicts = KeyVerdicts { replaying, contested: left_out.emptied(), free: left_out.emptied() };
        verdicts.look_up(family, session, writing)?;
        for record in verdicts.free.iter() {
            left_out.remove(record);
        }
        doubtful = verdicts.contested;
    }
    for table in &mut family.tables {
        table.rows.each(&RecordSpan::All, &mut |row| {
            if doubtful.contains(row.record) {
                writing.refuse(Refusal::held_back(table.load.output, row.place))?;
            }
            Ok(())
        })?;
        table.rows.left_out = left_out.clone();
    }
    Ok(())
}

/// The records by what the table has of their keys. One whose very key the database refuses is in neither set, and
/// has been rejected.
struct KeyVerdicts<'r> {
    replaying: &'r Replaying,
    /// What the table has may be newer.
    contested: RecordSet,
    /// The merge can be left to judge these.
    free: RecordSet,
}

impl KeyVerdicts<'_> {
    fn look_up(&mut self, family: &mut Family, session: &mut SqlSession, writing: &Writing) -> Result<()> {
        let load = family.root().load;
        let failed = |error| load.failure(error);
        let stage = Stage::for_contenders(family.root(), session).map_err(failed)?;
        sift::fill(family, session, writing, &mut |family, span, session| {
            let root = family.root();
            stage.fill_with_contenders(&root.rows, span, session).map_err(failed)?;
            if root.target.version.is_some() {
                self.judge_by_version(root, span, &stage, session).map_err(failed)?;
            } else {
                self.judge_by_key(root, &stage, session).map_err(failed)?;
            }
            // It has changed no table.
            Ok(Vec::new())
        })?;
        stage.remove(session).map_err(failed)
    }

    fn note(&mut self, record: u64, is_contested: bool) {
        if is_contested {
            self.contested.insert(record);
        } else {
            self.free.insert(record);
        }
    }

    fn judge_by_version(
        &mut self,
        root: &PreparedTable,
        span: &RecordSpan,
        stage: &Stage,
        session: &mut SqlSession,
    ) -> Result<()> {
        let mut ties = self.free.emptied();
        find_by_version(root, stage, Ordering::Equal, &mut ties, session)?;
        root.rows.each(span, &mut |row| {
            let origin = row.place.origin;
            // A record of which a part has landed ties with itself.
            let has_given_rows = self.replaying.have_given_rows.contains(&(origin.input, origin.record));
            self.note(row.record, ties.contains(row.record) && !has_given_rows);
            Ok(())
        })
    }

    fn judge_by_key(&mut self, root: &PreparedTable, stage: &Stage, session: &mut SqlSession) -> Result<()> {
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
            self.note(record, is_stored);
            Ok(())
        })
    }
}
