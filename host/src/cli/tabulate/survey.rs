//! What the database holds before a run: the stored definitions, and the names that are taken.

use std::cell::RefCell;

use super::super::destination::Destination;
use crate::hen_file::{Definitions, name_of};
use crate::infer::{Marks, Neighbours, Verdict, Wishes};
use crate::load::database::{DatabaseClient, TableSession};
use crate::load::ledger::{Filling, Ledger};
use crate::{Error, Result};

pub struct Survey<'a> {
    database: DatabaseClient,
    destination: &'a Destination,
    /// Open only for a moment at a time, since a reader of a SQLite file keeps others from committing.
    session: RefCell<Option<TableSession>>,
    ledger: Ledger,
    /// The name under which the run's definitions are kept.
    pub name: String,
    /// The run adds to the stored definitions, and doesn't replace them.
    extends: bool,
}

impl<'a> Survey<'a> {
    pub fn new(database: DatabaseClient, destination: &'a Destination, extends: bool) -> Result<Survey<'a>> {
        let mut survey = Survey {
            database,
            destination,
            session: RefCell::default(),
            ledger: Ledger::default(),
            name: String::new(),
            extends,
        };
        survey.ledger = survey.look(Ledger::read)?.unwrap_or_default();
        Ok(survey)
    }

    /// `None` if there is no database yet.
    fn look<T>(&self, work: impl FnOnce(&mut TableSession) -> Result<T>) -> Result<Option<T>> {
        let mut session = self.session.borrow_mut();
        if session.is_none() {
            *session = self.database.read()?;
        }
        let found = session.as_mut().map(work).transpose();
        found.map_err(|error| Error::reading(self.database.name(), error))
    }

    pub fn stored_text(&self) -> Option<String> {
        self.ledger.definitions_text(&self.name).cloned()
    }

    pub fn stored(&self) -> Result<Option<Definitions>> {
        self.ledger.definitions(&self.name)
    }

    /// Finds the stored definitions that have the records' table of a .hen file.
    pub fn find_by_root(&mut self, root: &str) -> Result<()> {
        let table = self.destination.table(root);
        let listed = self.ledger.get(&table).cloned();
        let defined = listed.filter(|listed| listed.link.is_none()).and_then(|listed| listed.defined);
        self.name = defined.map_or(table, |defined| defined.under);
        Ok(())
    }

    /// Tells inference what is stored under the records' name. `is_named` says that the user has given that.
    pub fn recall(&mut self, wishes: &mut Wishes, is_named: bool) -> Result<()> {
        let wanted = self.destination.table(&wishes.name);
        let mut spellings = self.ledger.definition_names().filter(|name| name.eq_ignore_ascii_case(&wanted));
        let stored_name = if self.ledger.definitions_text(&wanted).is_some() || !self.extends {
            self.look(|session| Ok(spellings.find(|name| session.is_same_name(name, &wanted))))?.flatten()
        } else {
            spellings.next()
        };
        self.name = stored_name.cloned().unwrap_or(wanted);
        wishes.reserved_columns.clone_from(&self.database.abilities().reserved_columns);
        wishes.forbidden_in_names = self.database.forbidden_in_names().to_owned();

        match self.stored()? {
            Some(stored) if self.extends => {
                self.find_foreign_columns(&stored, wishes)?;
                wishes.old = Some(stored);
            }
            None if self.extends && !is_named => self.check_no_merge_is_meant()?,
            stored => wishes.former = stored,
        }
        self.session.take();
        Ok(())
    }

    /// Files are often named after their day, and each would start tables of its own.
    fn check_no_merge_is_meant(&self) -> Result<()> {
        let gathering = self.ledger.tables().filter(|table| table.filling != Filling::Replaced);
        let names = gathering.filter_map(|table| Some(table.defined.as_ref()?.under.as_str()));
        let names = Vec::from_iter(std::collections::BTreeSet::from_iter(names));
        if names.is_empty() {
            return Ok(());
        }
        Err(Error::job(format!(
            "{} keeps tables for: {}; say with --name which these records are, or give a new name",
            self.database.name(),
            names.join(", ")
        )))
    }

    /// A new field must not take over a column that a person has added to one of our tables.
    fn find_foreign_columns(&self, stored: &Definitions, wishes: &mut Wishes) -> Result<()> {
        self.look(|session| {
            for table in &stored.tables {
                let name = self.destination.table(&table.name);
                let Some(found) = session.columns(&name, &[])? else { continue };
                if let Some(listed) = self.ledger.confirmed(&name, &found).filter(|listed| listed.is_made) {
                    let defined =
                        table.fields.iter().map(name_of).chain(table.keep.iter().map(String::as_str));
                    let defined = std::collections::HashSet::<String>::from_iter(
                        defined.map(|name| session.folded(name)),
                    );
                    let mut foreign = found.all_names;
                    foreign.retain(|column| {
                        !defined.contains(&session.folded(column)) && !listed.unclaimed.contains(column)
                    });
                    wishes.foreign_columns.insert(table.name.clone(), foreign);
                }
            }
            Ok(())
        })
        .map(drop)
    }

    fn judge_in(&self, session: &mut TableSession, table: &str, marks: &Marks) -> Result<Verdict> {
        let Some(all) = session.columns(table, &[])? else { return Ok(Verdict::Free) };
        if let Some(listed) = self.ledger.confirmed(table, &all) {
            return Ok(match &listed.defined {
                Some(defined) if defined.under == self.name && self.extends => {
                    Verdict::Taken("has been left out of the definitions".to_owned())
                }
                Some(defined) if defined.under == self.name => Verdict::Own,
                // A job has made it for the same records.
                None if listed.link.is_some() && session.is_same_name(&listed.data_set, &self.name) => {
                    Verdict::Own
                }
                _ => Verdict::Taken(format!("belongs to {}", listed.owner())),
            });
        }

        // Release 1.1 listed only what it merged.
        let has = |names: &[String]| {
            !names.is_empty()
                && names.iter().all(|name| all.all_names.iter().any(|own| session.is_same_name(own, name)))
        };
        let has_parent_key = has(marks.parent_key);
        let is_certain = has(marks.positions) && (has_parent_key || marks.parent_key.is_empty());
        let has_unlisted_parent = self.ledger.get(&self.name).is_none() && session.has_table(&self.name)?;
        if is_certain || (has_parent_key && has_unlisted_parent) {
            Ok(Verdict::Adopted { is_certain })
        } else {
            Ok(Verdict::Taken("exists, and jsonmill hasn't made it".to_owned()))
        }
    }
}

impl Neighbours for Survey<'_> {
    fn judge(&self, name: &str, marks: &Marks) -> Result<Verdict> {
        let table = self.destination.table(name);
        Ok(self.look(|session| self.judge_in(session, &table, marks))?.unwrap_or(Verdict::Free))
    }
}
