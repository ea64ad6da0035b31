//! Loads the tables of all sites, within transactions that it leaves open.

use indexmap::IndexMap;

use super::database::TableSession;
use super::family::Family;
use super::merge::{check_snapshots_have_records, delete_absent};
use super::sessions::Sessions;
use super::site::{self, NumberedLoad, Pruning};
use super::table_load::LoadOutcome;
use crate::output::{Commit, Writing};
use crate::{Error, Result};

/// What one attempt has done, and not committed.
struct LoadedTables {
    sessions: Sessions,
    /// Each with the place of its load among those of the commit.
    outcomes: Vec<(usize, LoadOutcome)>,
}

/// Does the work of all outputs that are tables, and notes in each load what has come of it.
pub fn load_tables(commit: &mut Commit, writing: &Writing) -> Result<Sessions> {
    let LoadedTables { sessions, outcomes } = load_in_best_order(commit, writing)?;
    for (number, outcome) in outcomes {
        commit.loads[number].outcome = outcome;
    }
    check_warnings(commit)?;
    Ok(sessions)
}

/// Fails if warnings are denied, and a load has one.
pub fn check_warnings(commit: &Commit) -> Result<()> {
    if !commit.denies_warnings {
        return Ok(());
    }
    for load in &commit.loads {
        if let Some(warning) = load.outcome.warnings.first() {
            let output = load.name();
            return Err(Error::run(format!("warnings are denied, and output {output} gave one: {warning}")));
        }
    }
    Ok(())
}

/// A snapshot deletes last, when it is known that no record was refused. But a record may be refused just because an
/// absent one still has its value in a unique column, and that would never end. So the other order gets a try.
fn load_in_best_order(commit: &Commit, writing: &Writing) -> Result<LoadedTables> {
    let usual = load_sites(commit, Pruning::AfterMerging, writing);
    let has_snapshot = commit.loads.iter().any(|load| load.target.is_snapshot());
    if !has_snapshot || commit.gap_in_input.is_some() || !writing.has_refusals() {
        return usual;
    }
    // This rolls it back.
    drop(usual);
    commit.forget_refusals(writing)?;

    let pruned_first = load_sites(commit, Pruning::BeforeMerging, writing);
    if pruned_first.is_ok() && !writing.has_refusals() {
        return pruned_first;
    }
    drop(pruned_first);
    commit.forget_refusals(writing)?;
    load_sites(commit, Pruning::AfterMerging, writing)
}

fn load_sites(commit: &Commit, pruning: Pruning, writing: &Writing) -> Result<LoadedTables> {
    let mut sites: IndexMap<_, Vec<NumberedLoad>> = IndexMap::new();
    for (number, load) in commit.loads.iter().enumerate() {
        let site = (load.database.place(), load.database.schema());
        sites.entry(site).or_default().push(NumberedLoad { number, load });
    }
    let mut sessions = Sessions::default();
    let mut families = Vec::new();
    for loads in sites.into_values() {
        let database = &loads[0].load.database;
        let is_crowded = sessions.is_crowded(commit);
        let has_company = sessions.has_one_beside(database);
        let session = sessions.of(database, commit)?;
        families.extend(site::load(&loads, has_company, pruning, session, writing)?);
        if is_crowded {
            session.rest()?;
        }
    }
    check_snapshots_have_records(&commit.loads)?;
    if pruning == Pruning::AfterMerging {
        prune_snapshots(&mut families, &mut sessions, commit, writing)?;
    }
    let tables = families.into_iter().flat_map(|family| family.tables);
    Ok(LoadedTables { sessions, outcomes: tables.map(|table| (table.number, table.outcome)).collect() })
}

fn prune_snapshots(
    families: &mut [Family],
    sessions: &mut Sessions,
    commit: &Commit,
    writing: &Writing,
) -> Result<()> {
    let mut gap = commit.gap_in_input.as_deref();
    if gap.is_none() && writing.has_refusals() {
        gap = Some("a row was rejected");
    }
    // What refers to other rows goes before those.
    for family in families.iter_mut().rev() {
        let root = family.root().load;
        // A lake takes no snapshots.
        if root.target.is_snapshot()
            && let TableSession::Sql(session) = sessions.of(&root.database, commit)?
        {
            delete_absent(family, gap, session, writing).map_err(|error| root.final_failure(error))?;
        }
    }
    Ok(())
}
