//! Tables in a SQL database, whichever it is.
//!
//! Rows wait in the spool until their commit. `table` then makes or widens each table, and `merge` brings a
//! record's tables up to date together. `screen` keeps out the rows that can't be merged.

mod merge;
mod plan;
mod screen;
mod table;
mod winners;

use std::sync::Arc;

use plan::Target;
pub use plan::plan;
pub use screen::{Screen, Screened};

use super::shelf::Blocks;
use super::spooled::{TableFile, TableFormat};
use super::table::Table;
use super::{Commit, Writing};
use crate::database::sqlite::Sqlite;
use crate::database::{Column, Database, Session};
use crate::report::Changes;
use crate::spool::Block;
use crate::store::Place;
use crate::{Error, ErrorKind, Result};

/// Before its own columns, a row to merge has the number of its record, and whether it deletes that.
const LEADING: usize = 2;

struct SqlTable {
    target: Arc<Target>,
    /// Without one, the path names a SQLite file.
    database: Option<Arc<dyn Database>>,
}

/// One table's rows of one commit.
pub struct Load {
    target: Arc<Target>,
    pub(super) database: Arc<dyn Database>,
    place: Place,
    label: String,
    table: Arc<Table>,
    blocks: Vec<Block>,
    changes: Changes,
    notes: Vec<String>,
}

impl TableFormat for SqlTable {
    const NEEDS_A_COLUMN: bool = true;
    const KEEPS_ORIGINS: bool = true;

    fn write(&self, file: &TableFile, commit: &mut Commit) -> Result<()> {
        let database = match &self.database {
            Some(database) => database.clone(),
            None => Arc::new(Sqlite::at(&file.address()?)?),
        };
        commit.list(database.name(), Some(&self.target.table), file.rows);
        commit.loads.push(Load {
            target: self.target.clone(),
            place: database.place(),
            database,
            label: file.destination.label.clone(),
            table: file.table.clone(),
            blocks: file.blocks.places.clone(),
            changes: Changes::default(),
            notes: Vec::new(),
        });
        Ok(())
    }
}

impl Load {
    fn name(&self) -> String {
        format!("{} ({})", self.database.name(), self.target.table)
    }

    fn failure(&self, error: Error) -> Error {
        if error.kind == ErrorKind::Run { Error::writing(self.name(), error) } else { error }
    }

    /// Those that the table gets.
    fn columns(&self) -> &[Column] {
        &self.table.columns[if self.target.family.is_some() { LEADING } else { 0 }..]
    }

    fn places_of(&self, names: &[String]) -> Vec<usize> {
        names
            .iter()
            .filter_map(|name| self.columns().iter().position(|(field, _)| field.name() == name))
            .collect()
    }

    fn rows(&self, writing: &Writing, each: impl FnMut(&[jsonmill_sdk::Value]) -> Result<()>) -> Result<()> {
        self.table.rows(&Blocks::at(self.blocks.clone(), writing), each)
    }

    fn insert_all(&mut self, session: &mut dyn Session, writing: &Writing) -> Result<()> {
        let targets = self.make_ready(session)?;
        self.changes.inserted = self.insert(session, &targets, |take| self.rows(writing, take))?;
        self.notes.extend(session.take_notes());
        Ok(())
    }
}

impl Commit {
    /// Does the work of all outputs that are tables, within their databases' transactions.
    pub(super) fn load_tables(&mut self, writing: &Writing) -> Result<()> {
        let mut loads = std::mem::take(&mut self.loads);
        let are_kin = |left: &Load, right: &Load| {
            left.target.family.is_some() && left.target.family == right.target.family
        };
        for placed in 1..loads.len() {
            if loads[placed - 1].target.family.is_some()
                && let Some(kin) = loads[placed..].iter().position(|load| are_kin(&loads[placed - 1], load))
            {
                loads[placed..=placed + kin].rotate_right(1);
            }
        }
        let loaded = loads.chunk_by_mut(are_kin).try_for_each(|family| self.load_family(family, writing));
        self.loads = loads;
        loaded
    }

    fn load_family(&mut self, loads: &mut [Load], writing: &Writing) -> Result<()> {
        loads.iter_mut().for_each(|load| (load.changes, load.notes) = Default::default());
        let is_crowded = self.is_crowded();
        let session = self.session(&*loads[0].database)?;
        if loads[0].target.family.is_some() {
            merge::merge(loads, session, writing)?;
        } else {
            loads[0].insert_all(session, writing).map_err(|error| loads[0].failure(error))?;
        }
        if let Some(revision) = &loads[0].target.revision {
            revision.save(session).map_err(|error| loads[0].failure(error))?;
        }
        if is_crowded { session.rest() } else { Ok(()) }
    }

    /// Reports on the tables of a database that has committed.
    pub(super) fn settle_tables(&mut self, database: &Place) {
        for load in self.loads.extract_if(.., |load| load.place == *database) {
            self.notes.extend(load.notes.iter().map(|note| format!("output {}: {note}", load.name())));
            self.changes.push((load.label, load.changes));
        }
    }
}
