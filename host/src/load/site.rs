//! The loads of one commit that share a ledger.

use std::collections::BTreeSet;

use super::merge::{Merge, delete_absent, hold_back_doubtful};
use super::rows::Span;
use super::shape::{self, Prepared};
use super::{Load, Outcome, Pruning, sift};
use crate::load::IfExists;
use crate::load::database::SqlSession;
use crate::load::ledger::{Filling, LEDGER, Ledger, Link};
use crate::load::revision::Revision;
use crate::output::Writing;
use crate::{ErrorKind, Result};
use jsonmill_sdk::connector::Reactions;

/// A table without a parent, and those of its descendants that the same output writes.
pub struct Family<'l> {
    /// Each after its parent.
    pub tables: Vec<Prepared<'l>>,
    /// The descendants that the ledger lists and this load doesn't write, each after its parent. Their rows still go
    /// when their record is deleted.
    pub unwritten: Vec<(String, Link)>,
}

impl Family<'_> {
    pub fn is_snapshot(&self) -> bool {
        self.tables[0].target.max_deleted.is_some()
    }

    fn has(&self, session: &SqlSession, name: &str) -> bool {
        let written = self.tables.iter().map(|table| &table.target.table);
        let mut names = written.chain(self.unwritten.iter().map(|(name, _)| name));
        names.any(|own| session.is_same_name(own, name))
    }

    /// Whether a foreign key that jsonmill hasn't made leads to or from one of its tables.
    pub fn has_foreign_links(&self, session: &SqlSession) -> bool {
        self.tables.iter().any(|table| {
            let mut linked = table.facts.referred.iter().chain(&table.facts.referrers);
            (!table.is_made && !table.facts.referred.is_empty())
                || linked.any(|other| !self.has(session, other))
        })
    }

    /// What its changes of rows must set off.
    pub fn reactions(&self, session: &SqlSession) -> Reactions {
        if self.tables[0].target.if_exists != IfExists::Replace && self.has_foreign_links(session) {
            Reactions::TriggersAndForeignKeys
        } else {
            Reactions::Triggers
        }
    }

    fn refers_to(&self, other: &Family, session: &SqlSession) -> bool {
        self.tables.iter().flat_map(|table| &table.facts.referred).any(|name| other.has(session, name))
    }
}

/// `has_company` says that this commit has another transaction on the same database, for which it must never wait.
pub(super) fn load<'l>(
    loads: &[(usize, &'l Load)],
    has_company: bool,
    pruning: Pruning,
    session: &mut SqlSession,
    writing: &'l Writing,
) -> Result<Vec<Family<'l>>> {
    let first = loads[0].1;
    let failed = |error| first.final_failure(error);
    // Only `tabulate` has one, and its job has one output.
    let revision = first.target.revision.as_ref();
    let mut ledger = open_books(loads, revision, has_company, session).map_err(failed)?;

    let mut families = prepare_families(loads, &mut ledger, session, writing)?;
    if !ledger.is_kept && session.abilities().keeps_ledger {
        let note =
            format!("this user may not write {LEDGER}, so the load runs without it, and no type can grow");
        families[0].tables[0].outcome.notes.push(note);
    }
    for family in &mut families {
        let root = family.tables[0].load;
        shape::settle_descendants(family, &mut ledger, session).map_err(|error| root.final_failure(error))?;
    }
    // Definitions that no ledger lists would be taken for those of a merge.
    if let Some(revision) = revision
        && (ledger.is_kept || first.target.if_exists != IfExists::Replace)
    {
        ledger.define(&revision.name, &revision.new);
    }
    ledger.save(session).map_err(failed)?;

    put_referred_first(&mut families, session);
    if pruning == Pruning::BeforeMerging {
        for family in families.iter_mut().rev().filter(|family| family.is_snapshot()) {
            let root = family.tables[0].load;
            delete_absent(family, None, session, writing).map_err(|error| root.final_failure(error))?;
        }
    }
    for family in &mut families {
        let root = family.tables[0].load;
        match fill(family, session, writing) {
            Err(refusal) if refusal.kind == ErrorKind::Refused => return Err(root.final_failure(refusal)),
            filled => filled?,
        }
    }
    Ok(families)
}

/// Waits for the other loads of the same tables, and then reads what they have left.
fn open_books(
    loads: &[(usize, &Load)],
    revision: Option<&Revision>,
    has_company: bool,
    session: &mut SqlSession,
) -> Result<Ledger> {
    let mut may_keep = session.abilities().keeps_ledger && session.may_fill(LEDGER)?;
    if may_keep && !session.has_table(LEDGER)? {
        if has_company {
            may_keep = session.try_turn(LEDGER)?;
        } else {
            session.take_turn(LEDGER)?;
        }
    }
    // All loads take their turns in this one order, so that no two wait for each other.
    let mut names = BTreeSet::new();
    for (_, load) in loads {
        names.insert(session.folded(&load.target.table));
        names.insert(session.folded(&load.target.data_set));
    }
    names.extend(revision.map(|revision| session.folded(&revision.name)));
    for name in &names {
        session.take_turn(name)?;
    }

    let mut ledger = Ledger::read_if(may_keep, session)?;
    if let Some(revision) = revision {
        let stored = ledger.definitions_text(&revision.name);
        if stored != revision.old.as_ref() && stored != Some(&revision.new) {
            return Err(revision.outdate());
        }
        // Release 1.1 may have run again meanwhile, and have added a child.
        if ledger
            .get(session, &loads[0].1.target.data_set)
            .is_some_and(|root| root.filling == Filling::Merged)
        {
            ledger.list_merged(session, &revision.name)?;
        }
    }
    Ok(ledger)
}

fn prepare_families<'l>(
    loads: &[(usize, &'l Load)],
    ledger: &mut Ledger,
    session: &mut SqlSession,
    writing: &'l Writing,
) -> Result<Vec<Family<'l>>> {
    let mut parents_first = loads.to_vec();
    parents_first.sort_by_key(|(_, load)| load.target.depth);
    let mut families: Vec<Family> = Vec::new();
    for (number, load) in parents_first {
        writing.check()?;
        let is_own = |family: &Family| family.tables[0].target.family == load.target.family;
        let at = families.iter().position(is_own).unwrap_or(families.len());
        if at == families.len() {
            families.push(Family { tables: Vec::new(), unwritten: Vec::new() });
        }
        let prepared = shape::prepare(number, load, &families[at].tables, ledger, session, writing);
        families[at].tables.push(prepared.map_err(|error| load.final_failure(error))?);
    }
    Ok(families)
}

/// A row can refer only to one that is there. Apart from that, the job's order stays.
fn put_referred_first(families: &mut [Family], session: &SqlSession) {
    for placed in 0..families.len() {
        let rest = &families[placed..];
        let is_ready = |&at: &usize| {
            (0..rest.len()).all(|other| other == at || !rest[at].refers_to(&rest[other], session))
        };
        // In a circle of foreign keys, none is ready.
        let next = (0..rest.len()).find(is_ready).unwrap_or(0);
        families[placed..=placed + next].rotate_right(1);
    }
}

fn fill(family: &mut Family, session: &mut SqlSession, writing: &Writing) -> Result<()> {
    let root = family.tables[0].load;
    let failed = |error| root.failure(error);
    session.react_with(family.reactions(session)).map_err(failed)?;
    if root.target.if_exists == IfExists::Merge {
        hold_back_doubtful(family, session, writing)?;
        let merge = Merge::new(family, session).map_err(failed)?;
        sift::fill(family, session, writing, &|family, span, session| {
            merge.apply(family, span, session, writing)
        })?;
        merge.end(session).map_err(failed)?;
    } else {
        sift::fill(family, session, writing, &insert)?;
    }
    session.react_with(Reactions::Triggers).map_err(failed)
}

fn insert(family: &Family, span: &Span, session: &mut SqlSession) -> Result<Vec<Outcome>> {
    let mut outcomes = Vec::new();
    for table in &family.tables {
        let mut outcome = Outcome::default();
        let inserted = table.insert(session, &mut |take| table.rows.each(span, &mut |row| take(row.cells())));
        outcome.changes.inserted = inserted.map_err(|error| table.load.failure(error))?;
        outcome.notes = session.take_notes();
        outcomes.push(outcome);
    }
    Ok(outcomes)
}
