//! Tables in a SQL database, whichever it is.
//!
//! Rows wait in the spool until their commit, and `screen` has kept out those that no merge could take. A *site* is
//! one database, or one schema of it, and has one ledger. A *family* is a table without a parent, with those of its
//! descendants that the same output writes. Within the site's transaction:
//!
//! 1. `site` waits for other loads of the same tables, and reads the ledger.
//! 2. `shape` checks that each table is the load's to change, and makes, replaces or widens it.
//! 3. `merge`, or a plain insert, fills each family. `sift` finds the records that the database refuses.
//! 4. Once all sites have got that far, `merge` deletes what a snapshot lacks.

pub mod database;
pub mod ledger;
mod merge;
mod options;
mod plan;
mod respell;
pub mod revision;
mod rows;
mod screen;
mod shape;
mod sift;
mod site;
pub mod state;
mod target;
mod unchanged;

use std::sync::Arc;

use indexmap::IndexMap;
use jsonmill_sdk::spill::{Budget, Sorter};
pub use options::{Absent, IfExists, LoadOptions, NewColumns};
pub use plan::plan;
pub use screen::{Screen, Screened};
use target::Target;

use crate::connector::Connector;
use crate::load::database::DatabaseClient;
use crate::output::spooled::{TableFile, TableFormat};
use crate::output::table::Table;
use crate::output::{Commit, OutputId, Writing};
use crate::report::Changes;
use crate::spool::Block;
use crate::store::Identity;
use crate::{Error, ErrorKind, Result};

struct SqlTable {
    target: Arc<Target>,
    database: TableDatabase,
}

/// Where an output's tables go.
pub enum TableDatabase {
    /// The output has `use`.
    Named(DatabaseClient),
    /// Its path names a SQLite file, or several. This is the plugin for them.
    AtPath(Box<Connector>),
}

/// One table's rows of one commit.
pub struct Load {
    target: Arc<Target>,
    pub database: DatabaseClient,
    place: Identity,
    output: OutputId,
    label: String,
    table: Arc<Table>,
    blocks: Vec<Block>,
    row_count: u64,
    /// That of the latest attempt at its transaction.
    outcome: Outcome,
}

/// When a snapshot deletes the records that it lacks.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Pruning {
    BeforeMerging,
    AfterMerging,
}

/// What a load has done to its table, and what the user should know of it.
#[derive(Default)]
struct Outcome {
    changes: Changes,
    notes: Vec<String>,
    warnings: Vec<String>,
}

impl Outcome {
    fn add(&mut self, later: Outcome) {
        self.changes.add(later.changes);
        self.notes.extend(later.notes);
        self.warnings.extend(later.warnings);
    }
}

impl TableFormat for SqlTable {
    const NEEDS_A_COLUMN: bool = true;
    const KEEPS_ORIGINS: bool = true;

    fn write(&self, file: &TableFile, commit: &mut Commit) -> Result<()> {
        let database = match &self.database {
            TableDatabase::Named(database) => database.clone(),
            TableDatabase::AtPath(sqlite) => DatabaseClient::of_file(sqlite, &file.address()?)?,
        };
        commit.list(database.name(), Some(&self.target.table), file.rows);
        commit.loads.push(Load {
            target: self.target.clone(),
            place: database.place(),
            database,
            output: file.destination.id,
            label: file.destination.label.clone(),
            table: file.table.clone(),
            blocks: file.blocks.places.clone(),
            row_count: file.rows,
            outcome: Outcome::default(),
        });
        Ok(())
    }
}

impl Load {
    fn name(&self) -> String {
        format!("{} ({})", self.database.name(), self.target.table)
    }

    /// Adds the place to a cause. A refusal of data is left as it is, since it may yet become a rejected row.
    fn failure(&self, error: Error) -> Error {
        if error.kind == ErrorKind::Run { Error::writing(self.name(), error) } else { error }
    }

    /// As [`failure`](Self::failure), where no row can be rejected any more.
    fn final_failure(&self, error: Error) -> Error {
        if error.kind == ErrorKind::Refused {
            Error::writing(self.name(), error)
        } else {
            self.failure(error)
        }
    }
}

impl Commit {
    /// Does the work of all outputs that are tables, within their databases' transactions.
    pub fn load_tables(&mut self, writing: &Writing) -> Result<()> {
        let mut loads = std::mem::take(&mut self.loads);
        let outcomes = self.load_in_best_order(&loads, writing);
        let kept = outcomes.map(|outcomes| {
            for (number, outcome) in outcomes {
                loads[number].outcome = outcome;
            }
        });
        self.loads = loads;
        kept?;
        let warned = self.loads.iter().find_map(|load| Some((load, load.outcome.warnings.first()?)));
        match warned {
            Some((load, warning)) if self.denies_warnings => Err(Error::run(format!(
                "warnings are denied, and output {} gave one: {warning}",
                load.name()
            ))),
            _ => Ok(()),
        }
    }

    /// A snapshot deletes last, when it is known that no record was refused. But a record may be refused just because an
    /// absent one still has its value in a unique column, and that would never end. So the other order gets a try.
    fn load_in_best_order(&mut self, loads: &[Load], writing: &Writing) -> Result<Vec<(usize, Outcome)>> {
        let loaded = self.load_sites(loads, Pruning::AfterMerging, writing);
        let has_snapshot = loads.iter().any(|load| load.target.max_deleted.is_some());
        if !has_snapshot || self.gap_in_input.is_some() || !writing.has_refusals() {
            return loaded;
        }
        self.roll_back_databases(writing)?;
        let loaded = self.load_sites(loads, Pruning::BeforeMerging, writing);
        if loaded.is_ok() && !writing.has_refusals() {
            return loaded;
        }
        self.roll_back_databases(writing)?;
        self.load_sites(loads, Pruning::AfterMerging, writing)
    }

    /// Gives each load's place in the list, and its outcome.
    fn load_sites(
        &mut self,
        loads: &[Load],
        pruning: Pruning,
        writing: &Writing,
    ) -> Result<Vec<(usize, Outcome)>> {
        let mut sites: IndexMap<_, Vec<(usize, &Load)>> = IndexMap::new();
        for (number, load) in loads.iter().enumerate() {
            sites.entry((&load.place, load.database.schema())).or_default().push((number, load));
        }
        let mut families = Vec::new();
        for site in sites.into_values() {
            let database = &site[0].1.database;
            let is_crowded = self.is_crowded();
            let has_company = self.has_session_beside(database);
            let session = self.session(database)?;
            families.extend(site::load(&site, has_company, pruning, session, writing)?);
            if is_crowded {
                session.rest()?;
            }
        }
        let mut gap = self.gap_in_input.clone();
        if writing.has_refusals() {
            gap.get_or_insert_with(|| "a row was rejected".to_owned());
        }
        merge::check_snapshots_have_records(loads)?;
        let is_due = |family: &&mut site::Family| family.is_snapshot() && pruning == Pruning::AfterMerging;
        // What refers to other rows goes before those.
        for family in families.iter_mut().rev().filter(is_due) {
            let root = family.tables[0].load;
            let session = self.session(&root.database)?;
            let deleted = merge::delete_absent(family, gap.as_deref(), session, writing);
            deleted.map_err(|error| root.final_failure(error))?;
        }
        let tables = families.into_iter().flat_map(|family| family.tables);
        Ok(tables.map(|table| (table.number, table.outcome)).collect())
    }

    /// Reports on the tables of a database that has committed.
    pub fn settle_tables(&mut self, database: &Identity) {
        for load in self.loads.extract_if(.., |load| load.place == *database) {
            let name = load.name();
            self.notes.extend(load.outcome.notes.iter().map(|note| format!("output {name}: {note}")));
            self.warnings.extend(load.outcome.warnings.into_iter().map(|warning| (load.output, warning)));
            self.changes.push((load.label, load.outcome.changes));
        }
    }
}

/// As [`Sorter::drain`], for a visitor whose errors must keep their kind.
fn drain(sorter: &mut Sorter, mut each: impl FnMut(&[u8], &[u8]) -> Result<()>) -> Result<()> {
    let mut failure = None;
    let drained = sorter.drain(|key, value| {
        each(key, value).map_err(|error| jsonmill_sdk::Error::fail(failure.insert(error)))
    });
    drained.map_err(|error| failure.unwrap_or_else(|| Error::run(error)))
}

/// It may hold half of the job's memory, since a merge has two at a time at most.
fn new_sorter(writing: &Writing) -> Sorter {
    Sorter::new(Budget::of_bytes(writing.settings.memory_bytes / 2, &writing.settings))
}
