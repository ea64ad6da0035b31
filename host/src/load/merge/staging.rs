//! Holds the election among the records, with the database's say in it, and stages the winners.

use std::cmp::Ordering;
use std::io::{BufReader, BufWriter, Read, Seek, Write};

use jsonmill_sdk::{Settings, Value};
use tempfile::SpooledTempFile;

use super::sql_key::SqlKey;
use super::stage::{RECORD, RecordLayout, Stage};
use super::versions::find_by_version;
use crate::load::database::SqlSession;
use crate::load::election::{Ballot, Winners, fold_versions};
use crate::load::prepared::PreparedTable;
use crate::load::records::RecordSet;
use crate::load::rows::{RecordSpan, SpooledRows};
use crate::{Error, Result};

/// The stages that an election needs beside that of the winners.
pub struct RecordStages {
    /// The key and version of every record, where the database has a say in which one wins.
    contenders: Option<Stage>,
    /// The numbers of the records that are older than what is stored, in a merge by version.
    stale: Option<Stage>,
}

impl RecordStages {
    pub fn new(root: &PreparedTable, session: &mut SqlSession) -> Result<RecordStages> {
        let mut stages = RecordStages { contenders: None, stale: None };
        let has_versions = root.target.version.is_some();
        if SqlKey::is_loose(root, session) || (has_versions && root.target.folds()) {
            stages.contenders = Some(Stage::for_contenders(root, session)?);
        }
        if has_versions {
            stages.stale = Some(Stage::for_stale(root, session)?);
        }
        Ok(stages)
    }

    pub fn remove(self, session: &mut SqlSession) -> Result<()> {
        for stage in self.contenders.into_iter().chain(self.stale) {
            stage.remove(session)?;
        }
        Ok(())
    }
}

/// The election among some records of one family.
pub struct Staging<'s, 'l> {
    pub stages: &'s RecordStages,
    pub root: &'s PreparedTable<'l>,
    pub span: &'s RecordSpan,
    /// How many records have proved older than what is stored.
    pub stale_count: u64,
}

/// For each record in turn, a number that it shares with those whose keys the database finds equal.
struct KeyClasses(BufReader<SpooledTempFile>);

impl Staging<'_, '_> {
    pub fn hold_ballot(&mut self, session: &mut SqlSession, settings: &Settings) -> Result<Ballot> {
        let root = self.root;
        let mut stale = RecordSet::default();
        let mut classes = None;
        if let Some(stage) = &self.stages.contenders {
            let first_record = stage.fill_with_contenders(&root.rows, self.span, session)?;
            // An old version must not lend its values to a newer one, so each is judged before they are folded.
            if root.target.folds() {
                stale = RecordSet::starting_at(first_record);
                find_by_version(root, stage, Ordering::Less, &mut stale, session)?;
                self.stale_count = stale.iter().count() as u64;
            }
            if SqlKey::is_loose(root, session) {
                classes = Some(KeyClasses::ask(root, stage, session, settings)?);
            }
        }

        let mut ballot = Ballot::new(&root.rows, settings);
        root.rows.each(self.span, &mut |row| {
            let class = classes.as_mut().map(KeyClasses::read_next).transpose()?;
            if stale.contains(row.record) {
                Ok(())
            } else {
                ballot.add(row, class.as_ref().map(|class| &class[..]))
            }
        })?;
        Ok(ballot)
    }

    /// Stages one row for each key. `tables` are those of the family.
    pub fn stage_folded(
        &self,
        mut ballot: Ballot,
        tables: &[&SpooledRows],
        stage: &Stage,
        session: &mut SqlSession,
    ) -> Result<Winners> {
        let layout = RecordLayout::of(&self.root.rows);
        let mut winners = None;
        stage.fill(session, &mut |take| {
            winners = Some(fold_versions(&mut ballot, tables, &mut |folded| {
                let marks = String::from_iter(folded.marks.iter().map(|mark| mark.letter()));
                layout.give(folded.record, folded.deletes, Some(&marks), folded.cells, take)
            })?);
            Ok(())
        })?;
        winners.ok_or_else(|| Error::run("internal error: the stage has taken no rows"))
    }

    /// Stages the winners, and takes out those that are older than what is stored.
    pub fn stage_winners(
        &mut self,
        winners: &mut Winners,
        stage: &Stage,
        session: &mut SqlSession,
    ) -> Result<()> {
        let layout = RecordLayout::of(&self.root.rows);
        stage.fill(session, &mut |take| {
            self.root.rows.each(self.span, &mut |row| {
                if !winners.all.contains(row.record) {
                    return Ok(());
                }
                layout.give(row.record, row.deletes(), None, row.cells(), take)
            })
        })?;

        let Some(stale_stage) = &self.stages.stale else { return Ok(()) };
        let mut stale = winners.all.emptied();
        find_by_version(self.root, stage, Ordering::Less, &mut stale, session)?;
        if stale.is_empty() {
            return Ok(());
        }
        for record in stale.iter() {
            winners.all.remove(record);
        }
        stale_stage.fill(session, &mut |take| {
            stale.iter().try_for_each(|record| take(&[Value::Integer(record as i64)]))
        })?;
        let delete = format!(
            "DELETE FROM {} WHERE {RECORD} IN (SELECT {RECORD} FROM {})",
            stage.name, stale_stage.name
        );
        self.stale_count = session.execute(&delete, &[])?;
        Ok(())
    }
}

impl KeyClasses {
    fn ask(
        root: &PreparedTable,
        contenders: &Stage,
        session: &mut SqlSession,
        settings: &Settings,
    ) -> Result<KeyClasses> {
        let key = SqlKey::of(root, session).compared();
        let query = format!(
            "SELECT min({RECORD}) OVER (PARTITION BY {key}) FROM {} ORDER BY {RECORD}",
            contenders.name
        );
        // The ballot's sorter is filled while this is read, and has half of the memory.
        let mut file = BufWriter::new(tempfile::spooled_tempfile(settings.memory_bytes / 8));
        session.query(&query, &[], &mut |row| {
            let class: u64 = row[0].unwrap_or_default().parse().map_err(Error::run)?;
            file.write_all(&class.to_be_bytes()).map_err(Error::spooling)
        })?;
        let mut file = file.into_inner().map_err(|error| Error::spooling(error.error()))?;
        file.rewind().map_err(Error::spooling)?;
        Ok(KeyClasses(BufReader::new(file)))
    }

    fn read_next(&mut self) -> Result<[u8; size_of::<u64>()]> {
        let mut bytes = [0; size_of::<u64>()];
        self.0.read_exact(&mut bytes).map_err(Error::spooling)?;
        Ok(bytes)
    }
}
