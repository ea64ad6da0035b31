//! Finds the records that a database refuses, and loads the others.
//!
//! A database refuses a whole statement, and seldom says for which row. So all records are tried at once, behind a
//! savepoint. If that is refused, the first half is tried and then the second, and so on down to single records.
//! One bad record among 100,000 takes about 34 attempts. The halves go in order, so the later of two records still wins.

use std::ops::RangeInclusive;

use super::database::SqlSession;
use super::family::Family;
use super::rows::{RecordSpan, enclosing};
use super::table_load::LoadOutcome;
use crate::job::load_options::IfExists;
use crate::output::Writing;
use crate::{Error, ErrorKind, Result};

const SAVEPOINT: &str = "SAVEPOINT _jsonmill_attempt";

/// Loads some records, and gives what that has done to each table of the family.
pub type Attempt<'a> = &'a mut dyn FnMut(&Family, &RecordSpan, &mut SqlSession) -> Result<Vec<LoadOutcome>>;

pub fn fill(
    family: &mut Family,
    session: &mut SqlSession,
    writing: &Writing,
    attempt: Attempt,
) -> Result<()> {
    if !session.abilities().rejects_rows {
        let outcomes = attempt(family, &RecordSpan::All, session)?;
        family.add_outcomes(outcomes);
        return Ok(());
    }
    let mut sifter = Sifter { family, session, writing, attempt, checks_deferred: false };
    sifter.watch_deferred()?;
    let Some(refusal) = sifter.try_span(&RecordSpan::All)? else { return Ok(()) };

    let mut bounds = Vec::new();
    for table in &mut sifter.family.tables {
        bounds.extend(table.rows.slice()?);
    }
    match bounds.into_iter().reduce(enclosing) {
        Some(records) => sifter.split(records, refusal),
        // There are no rows, so none is at fault.
        None => Err(refusal),
    }
}

struct Sifter<'s, 'l> {
    family: &'s mut Family<'l>,
    session: &'s mut SqlSession,
    writing: &'s Writing,
    attempt: Attempt<'s>,
    checks_deferred: bool,
}

impl Sifter<'_, '_> {
    fn execute(&mut self, sql: &str) -> Result<()> {
        self.session.execute(sql, &[]).map(drop).map_err(|error| self.family.root().load.failure(error))
    }

    /// Loads these records, or else none of them and gives the database's reason.
    fn try_span(&mut self, span: &RecordSpan) -> Result<Option<Error>> {
        self.writing.check()?;
        self.execute(SAVEPOINT)?;
        let refusal = match self.attempt_checked(span) {
            Ok(outcomes) => {
                self.family.add_outcomes(outcomes);
                None
            }
            Err(refusal) if refusal.kind == ErrorKind::Refused => {
                // They are of rows that are about to be taken back.
                self.session.take_notes();
                // A constraint or a trigger can roll back the whole transaction, and its reason is then the one to tell.
                self.execute(&format!("ROLLBACK TO {SAVEPOINT}")).map_err(|_| refusal.clone())?;
                Some(refusal)
            }
            Err(failure) => return Err(failure),
        };
        self.execute(&format!("RELEASE {SAVEPOINT}"))?;
        Ok(refusal)
    }

    /// At the commit, a deferred constraint could only fail the job. A table that has just been emptied may break one
    /// until it has all of its rows.
    fn watch_deferred(&mut self) -> Result<()> {
        let tables = &self.family.tables;
        let adds = matches!(tables[0].target.if_exists, IfExists::Append | IfExists::Merge);
        let has_additions = tables.iter().any(|table| !table.facts.additions.is_empty());
        let may_break = has_additions || self.family.has_foreign_links(self.session);
        self.checks_deferred = adds && may_break && self.writing.room_for_refusals() > 0;
        if !self.checks_deferred {
            return Ok(());
        }
        let mut watched = Vec::new();
        for table in tables {
            watched.push(table.target.table.as_str());
            watched.extend(table.facts.referrers.iter().map(String::as_str));
        }
        self.session.watch_deferred(&watched).map_err(|error| tables[0].load.failure(error))
    }

    fn attempt_checked(&mut self, span: &RecordSpan) -> Result<Vec<LoadOutcome>> {
        let outcomes = (self.attempt)(self.family, span, self.session)?;
        if self.checks_deferred {
            self.session.check_deferred().map_err(|error| self.family.root().load.failure(error))?;
        }
        Ok(outcomes)
    }

    /// Goes on with records that have been refused together.
    fn split(&mut self, records: RangeInclusive<u64>, refusal: Error) -> Result<()> {
        let (first, last) = records.into_inner();
        if first == last {
            return self.reject(first, refusal);
        }
        let middle = first.midpoint(last);
        for half in [first..=middle, middle + 1..=last] {
            if let Some(refusal) = self.try_span(&RecordSpan::Some(half.clone()))? {
                self.split(half, refusal)?;
            }
        }
        Ok(())
    }

    fn reject(&self, record: u64, refusal: Error) -> Result<()> {
        let span = RecordSpan::Some(record..=record);
        let root = self.family.root();
        if root.target.if_exists == IfExists::Replace {
            let mut roots = 0;
            root.rows.each(&span, &mut |_| {
                roots += 1;
                Ok(())
            })?;
            // One document holds many records, perhaps all. The old table is better than one that lacks them.
            if roots > 1 {
                return Err(refusal);
            }
        }
        for table in &self.family.tables {
            table.rows.each(&span, &mut |row| table.rows.reject(row, &refusal.message))?;
        }
        Ok(())
    }
}
