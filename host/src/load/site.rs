//! The loads of one commit that share a ledger.

use std::collections::BTreeSet;

use jsonmill_sdk::connector::Reactions;

use super::database::{SqlSession, TableSession};
use super::family::Family;
use super::ledger::{Filling, LEDGER, Ledger, claim_ledger};
use super::merge::{Merge, delete_absent, look_up_replayed};
use super::prepared::PreparedTable;
use super::replayed::hold_back_doubtful;
use super::rows::RecordSpan;
use super::table_load::{LoadOutcome, TableLoad};
use super::{lake, shape, sift};
use crate::job::load_options::IfExists;
use crate::output::Writing;
use crate::{ErrorKind, Result};

#[derive(Clone, Copy)]
pub struct NumberedLoad<'l> {
    /// Its place among the loads of the commit.
    pub number: usize,
    pub load: &'l TableLoad,
}

/// When a snapshot deletes the records that it lacks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pruning {
    BeforeMerging,
    /// The caller then does it, once all sites are loaded.
    AfterMerging,
}

/// `has_company` says that this commit has another transaction on the same database, for which it must never wait.
pub fn load<'l>(
    loads: &[NumberedLoad<'l>],
    has_company: bool,
    pruning: Pruning,
    session: &mut TableSession,
    writing: &'l Writing,
) -> Result<Vec<Family<'l>>> {
    let first = loads[0].load;
    let mut ledger = open_books(loads, has_company, session).map_err(|error| first.final_failure(error))?;
    let mut families = prepare_families(loads, &mut ledger, session, writing)?;
    if !ledger.is_kept && session.abilities().keeps_ledger {
        let note =
            format!("this user may not write {LEDGER}, so the load runs without it, and no type can grow");
        families[0].outcome().notes.push(note);
    }
    for family in &mut families {
        let root = family.root().load;
        shape::settle_descendants(family, &mut ledger, session).map_err(|error| root.final_failure(error))?;
    }
    // Definitions that no ledger lists would be taken for those of a merge.
    if let Some(revision) = &first.target.revision
        && (ledger.is_kept || first.target.if_exists != IfExists::Replace)
    {
        ledger.define(&revision.name, &revision.new);
    }
    ledger.save(session).map_err(|error| first.final_failure(error))?;

    match session {
        TableSession::Sql(sql) => fill_by_sql(&mut families, pruning, sql, writing)?,
        TableSession::Lake(session) => {
            for family in &mut families {
                lake::fill(family, session, writing)?;
            }
        }
    }
    Ok(families)
}

fn fill_by_sql(
    families: &mut [Family],
    pruning: Pruning,
    session: &mut SqlSession,
    writing: &Writing,
) -> Result<()> {
    put_referred_first(families, session);
    for family in families.iter_mut().rev() {
        let root = family.root().load;
        if pruning == Pruning::BeforeMerging && root.target.is_snapshot() {
            delete_absent(family, None, session, writing).map_err(|error| root.final_failure(error))?;
        }
    }
    for family in families {
        let root = family.root().load;
        match fill(family, session, writing) {
            // Any other error names its place already.
            Err(refusal) if refusal.kind == ErrorKind::Refused => return Err(root.final_failure(refusal)),
            filled => filled?,
        }
    }
    Ok(())
}

/// Waits for the other loads of the same tables, and then reads what they have left.
fn open_books(loads: &[NumberedLoad], has_company: bool, session: &mut TableSession) -> Result<Ledger> {
    let first = &loads[0].load.target;
    // Only `tabulate` has one, and its job has one output.
    let revision = first.revision.as_ref();
    let may_keep = claim_ledger(has_company, session)?;
    // All loads take their turns in this one order, so that no two wait for each other.
    let mut names = BTreeSet::new();
    for NumberedLoad { load, .. } in loads {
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
        if ledger.get(&first.data_set).is_some_and(|root| root.filling == Filling::Merged) {
            ledger.list_merged(&revision.name)?;
        }
    }
    Ok(ledger)
}

fn prepare_families<'l>(
    loads: &[NumberedLoad<'l>],
    ledger: &mut Ledger,
    session: &mut TableSession,
    writing: &'l Writing,
) -> Result<Vec<Family<'l>>> {
    let mut parents_first = loads.to_vec();
    parents_first.sort_by_key(|numbered| numbered.load.target.depth);
    let mut families: Vec<Family> = Vec::new();
    for NumberedLoad { number, load } in parents_first {
        writing.check()?;
        let known = families.iter().position(|family| family.root().target.family == load.target.family);
        let family = match known {
            Some(at) => &mut families[at],
            None => families.push_mut(Family::default()),
        };
        let mut table = PreparedTable::unshaped(number, load, session, writing);
        let shaped = shape::prepare(&mut table, &family.tables, ledger, session, writing);
        shaped.map_err(|error| load.final_failure(error))?;
        family.tables.push(table);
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
    let root = family.root().load;
    let failed = |error| root.failure(error);
    session.react_with(family.reactions(session)).map_err(failed)?;
    if root.target.if_exists == IfExists::Merge {
        hold_back_doubtful(family, writing, |family, verdicts| {
            look_up_replayed(verdicts, family, session, writing)
        })?;
        let merge = Merge::new(family, session).map_err(failed)?;
        sift::fill(family, session, writing, &mut |family, span, session| {
            merge.apply(family, span, session, writing)
        })?;
        merge.end(session).map_err(failed)?;
    } else {
        sift::fill(family, session, writing, &mut insert)?;
    }
    session.react_with(Reactions::Triggers).map_err(failed)
}

fn insert(family: &Family, span: &RecordSpan, session: &mut SqlSession) -> Result<Vec<LoadOutcome>> {
    let mut outcomes = Vec::new();
    for table in &family.tables {
        let mut outcome = LoadOutcome::default();
        let inserted = table.insert(session, &mut |take| table.rows.each(span, &mut |row| take(row.cells())));
        outcome.changes.inserted = inserted.map_err(|error| table.load.failure(error))?;
        outcome.notes = session.take_notes();
        outcomes.push(outcome);
    }
    Ok(outcomes)
}
