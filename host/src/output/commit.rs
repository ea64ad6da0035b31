//! Collects the transactions of all outputs, and commits them once nothing more can go wrong with any.

use std::any::Any;
use std::collections::HashMap;
use std::path::PathBuf;

use super::file::OutFile;
use crate::parallel::lock;
use crate::report::FileReport;
use crate::store::{Address, PUBLISHING, Transaction, identity};
use crate::{Control, Error, Result};

/// Dropped before it is carried out, it aborts them all.
#[derive(Default)]
pub struct Commit {
    pub notes: Vec<String>,
    files: Vec<FileReport>,
    transactions: Vec<Box<dyn Transaction>>,
    /// The transaction for each destination. Paths with `{column}` can clash only now.
    places: HashMap<Place, usize>,
}

#[derive(PartialEq, Eq, Hash)]
enum Place {
    Local(PathBuf),
    Named(String),
}

impl Place {
    fn of(address: &Address) -> Place {
        address
            .path
            .as_ref()
            .map_or_else(|| Place::Named(address.name.clone()), |path| Place::Local(identity(path)))
    }
}

fn written_twice(address: &Address) -> Error {
    Error::writing(&address.name, "two outputs write this file")
}

impl Commit {
    /// Lists a file or a table of one in the report.
    pub(super) fn list(&mut self, name: &str, table: Option<&str>, rows: u64) {
        if name != "-" {
            self.files.push(FileReport { path: name.to_owned(), table: table.map(str::to_owned), rows });
        }
    }

    /// Completes a file that one output has written.
    pub(super) fn add(&mut self, file: OutFile, rows: u64) -> Result<()> {
        let address = file.address().clone();
        self.list(&address.name, None, rows);
        let Some(transaction) = file.finish()? else { return Ok(()) };
        if self.places.insert(Place::of(&address), self.transactions.len()).is_some() {
            return Err(written_twice(&address));
        }
        self.transactions.push(transaction);
        Ok(())
    }

    /// The one transaction of a destination that several outputs may share, such as a database.
    pub(super) fn join<T: Transaction>(
        &mut self,
        address: &Address,
        begin: impl FnOnce() -> Result<T>,
    ) -> Result<&mut T> {
        let at = *self.places.entry(Place::of(address)).or_insert(self.transactions.len());
        if at == self.transactions.len() {
            self.transactions.push(Box::new(begin()?));
        }
        let transaction: &mut dyn Any = &mut *self.transactions[at];
        transaction.downcast_mut().ok_or_else(|| written_twice(address))
    }

    /// Whether further transactions should keep no file open while they wait.
    pub(super) fn is_crowded(&self) -> bool {
        self.transactions.len() > 32
    }

    pub fn carry_out(mut self, control: &Control) -> Result<Vec<FileReport>> {
        self.transactions.iter_mut().try_for_each(|transaction| transaction.prepare())?;
        self.transactions.sort_by_key(|transaction| !transaction.is_contended());
        let _publishing = lock(&PUBLISHING);
        control.check()?;
        self.transactions.into_iter().try_for_each(Transaction::commit)?;
        Ok(self.files)
    }
}
