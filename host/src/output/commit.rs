//! Collects what all outputs have made ready. [`crate::load::carry_out`] has it appear.

use std::any::Any;
use std::collections::HashMap;

use super::file::OutFile;
use super::file_names::CaselessNames;
use super::{OutputId, Writing};
use crate::crash::may_crash;
use crate::load::TableLoad;
use crate::parallel::lock;
use crate::report::{Changes, FileReport};
use crate::store::{Address, Identity, Transaction, name_is_taken, sync_file};
use crate::{Error, Result};

/// Dropped before it is carried out, it aborts them all.
#[derive(Default)]
pub struct Commit {
    /// Once another writer has taken the name of one of its new files: that name, and those that it then left alone.
    pub(crate) forgone_files: Vec<String>,
    /// No rows follow.
    pub is_last: bool,
    pub notes: Vec<String>,
    pub warnings: Vec<(OutputId, String)>,
    /// A warning fails the commit.
    pub denies_warnings: bool,
    /// Why the run's input may lack records that exist, if it may.
    pub gap_in_input: Option<String>,
    pub files: Vec<FileReport>,
    /// By the output's label.
    pub changes: Vec<(String, Changes)>,
    /// The tables of the databases that haven't committed.
    pub(crate) loads: Vec<TableLoad>,
    /// The outputs that may refuse rows while those are loaded, with their labels.
    pub(super) refusers: Vec<(OutputId, String)>,
    /// Of all but databases.
    transactions: Vec<Box<dyn Transaction>>,
    /// The transaction for each destination. Paths with `{column}` can clash only now.
    places: HashMap<Identity, usize>,
    caseless_names: CaselessNames,
    live: Vec<Address>,
}

fn written_twice(name: &str) -> Error {
    Error::writing(name, "two outputs write this file")
}

impl Commit {
    pub fn new(is_last: bool) -> Commit {
        Commit { is_last, ..Commit::default() }
    }

    /// Lists a file or a table of one in the report.
    pub(crate) fn list(&mut self, name: &str, table: Option<&str>, rows: u64) {
        if name != "-" {
            self.files.push(FileReport { path: name.to_owned(), table: table.map(str::to_owned), rows });
        }
    }

    /// Completes a file that one output has written.
    pub fn add(&mut self, file: OutFile, rows: u64) -> Result<()> {
        let address = file.address().clone();
        let Some(mut transaction) = file.finish()? else {
            self.add_live(&address, rows);
            return Ok(());
        };
        self.list(&address.name, None, rows);
        let place = self.place_of(&address)?;
        if self.places.insert(place, self.transactions.len()).is_some() {
            return Err(written_twice(&address.name));
        }
        transaction.rest()?;
        self.enlist(transaction);
        Ok(())
    }

    fn place_of(&mut self, address: &Address) -> Result<Identity> {
        let place = address.identity();
        if cfg!(any(target_os = "macos", windows))
            && let Identity::Local(path) = &place
        {
            self.caseless_names.add(path)?;
        }
        Ok(place)
    }

    pub(super) fn enlist(&mut self, transaction: Box<dyn Transaction>) {
        self.transactions.push(transaction);
    }

    /// Notes a file whose rows can be seen already.
    pub(super) fn add_live(&mut self, address: &Address, rows: u64) {
        self.list(&address.name, None, rows);
        self.live.push(address.clone());
    }

    /// The one transaction of a file that several outputs may share.
    pub fn join<T: Transaction>(
        &mut self,
        address: &Address,
        begin: impl FnOnce() -> Result<T>,
    ) -> Result<&mut T> {
        let place = self.place_of(address)?;
        let at = *self.places.entry(place).or_insert(self.transactions.len());
        if at == self.transactions.len() {
            self.enlist(Box::new(begin()?));
        }
        (&mut *self.transactions[at] as &mut dyn Any)
            .downcast_mut()
            .ok_or_else(|| written_twice(&address.name))
    }

    /// Fails if an output writes this place as a file.
    pub(crate) fn check_unwritten(&self, place: &Identity, name: &str) -> Result<()> {
        if self.places.contains_key(place) { Err(written_twice(name)) } else { Ok(()) }
    }

    /// Whether further transactions should keep no file open while they wait.
    pub(crate) fn is_crowded(&self) -> bool {
        self.is_crowded_with(0)
    }

    /// The same, once so many databases have theirs too.
    pub(crate) fn is_crowded_with(&self, databases: usize) -> bool {
        /// Far below the usual limit of open files.
        const MOST_OPEN: usize = 32;
        self.transactions.len() + databases > MOST_OPEN
    }

    /// Whether anything but a database has something to show.
    pub(crate) fn has_transactions(&self) -> bool {
        !self.transactions.is_empty()
    }

    /// Does all that can still fail for the outputs that are no databases. With `is_synced`, their rows will outlast a
    /// loss of power.
    pub(crate) fn prepare_files(&mut self, is_synced: bool) -> Result<()> {
        for transaction in &mut self.transactions {
            transaction.prepare()?;
            if is_synced {
                transaction.sync()?;
            }
            may_crash();
        }
        for address in &self.live {
            if is_synced && let Some(path) = &address.path {
                sync_file(path).map_err(|error| Error::writing(&address.name, error))?;
            }
        }
        Ok(())
    }

    /// Those that another program can still make fail go first.
    pub(crate) fn publish_files(&mut self) -> Result<()> {
        self.transactions.sort_by_key(|transaction| !transaction.is_contended());
        let mut waiting = std::mem::take(&mut self.transactions).into_iter();
        while let Some(transaction) = waiting.next() {
            let Some(name) = transaction.new_name().map(str::to_owned) else {
                transaction.commit()?;
                may_crash();
                continue;
            };
            if !transaction.commit_new()? {
                self.forgone_files.extend(waiting.filter_map(|later| later.new_name().map(str::to_owned)));
                self.forgone_files.push(name.clone());
                return Err(name_is_taken(&name));
            }
            may_crash();
        }
        Ok(())
    }

    /// After a rollback. The refusals of a database that has committed still hold, and the others will be found again.
    pub(crate) fn forget_refusals(&self, writing: &Writing) -> Result<()> {
        let mut lost = Vec::new();
        for (output, label) in &self.refusers {
            if !self.changes.iter().any(|(committed, _)| committed == label) {
                lost.push(*output);
            }
        }
        lock(&writing.refusals).forget(&lost)
    }
}
