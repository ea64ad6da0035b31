//! Collects the transactions of all outputs, and commits them once nothing more can go wrong with any.

use std::any::Any;
use std::collections::HashMap;

use super::file::OutFile;
use super::sql::Load;
use crate::database::{Database, Session};
use crate::parallel::lock;
use crate::report::{Changes, FileReport};
use crate::state::{Progress, State};
use crate::store::{Address, PUBLISHING, Place, Transaction, sync_file};
use crate::{Control, Error, Result};

/// Dropped before it is carried out, it aborts them all.
#[derive(Default)]
pub struct Commit {
    /// No rows follow.
    pub is_last: bool,
    pub notes: Vec<String>,
    pub files: Vec<FileReport>,
    /// By the output's label.
    pub changes: Vec<(String, Changes)>,
    /// Tables that wait for the others of their kin.
    pub(super) loads: Vec<Load>,
    members: Vec<Member>,
    /// The member for each destination. Paths with `{column}` can clash only now.
    places: HashMap<Place, usize>,
    live: Vec<Address>,
}

enum Member {
    File(Box<dyn Transaction>),
    Database(Box<dyn Session>),
}

impl Member {
    fn into_transaction(self) -> Box<dyn Transaction> {
        match self {
            Member::File(transaction) => transaction,
            Member::Database(session) => session,
        }
    }
}

/// How the state moves with a commit.
pub struct Advance<'a> {
    pub state: &'a mut State,
    pub moved: Progress,
    pub has_rows: bool,
}

fn written_twice(name: &str) -> Error {
    Error::writing(name, "two outputs write this file")
}

/// Lets the tests kill a build for debugging at the step that `JSONMILL_CRASH_AT` counts to.
fn may_crash() {
    use std::sync::atomic::{AtomicU64, Ordering};
    static STEPS: AtomicU64 = AtomicU64::new(1);
    if cfg!(debug_assertions)
        && std::env::var("JSONMILL_CRASH_AT") == Ok(STEPS.fetch_add(1, Ordering::Relaxed).to_string())
    {
        #[cfg(unix)]
        let _ = signal_hook::low_level::raise(signal_hook::consts::SIGKILL);
    }
}

impl Commit {
    pub fn new(is_last: bool) -> Commit {
        Commit { is_last, ..Commit::default() }
    }

    /// Lists a file or a table of one in the report.
    pub(super) fn list(&mut self, name: &str, table: Option<&str>, rows: u64) {
        if name != "-" {
            self.files.push(FileReport { path: name.to_owned(), table: table.map(str::to_owned), rows });
        }
    }

    /// Completes a file that one output has written.
    pub(super) fn add(&mut self, file: OutFile, rows: u64) -> Result<()> {
        let address = file.address().clone();
        let Some(transaction) = file.finish()? else {
            self.add_live(&address, rows);
            return Ok(());
        };
        self.list(&address.name, None, rows);
        if self.places.insert(address.place(), self.members.len()).is_some() {
            return Err(written_twice(&address.name));
        }
        self.members.push(Member::File(transaction));
        Ok(())
    }

    /// Notes a file whose rows can be seen already.
    pub(super) fn add_live(&mut self, address: &Address, rows: u64) {
        self.list(&address.name, None, rows);
        self.live.push(address.clone());
    }

    fn member(&mut self, place: Place, begin: impl FnOnce() -> Result<Member>) -> Result<&mut Member> {
        let at = *self.places.entry(place).or_insert(self.members.len());
        if at == self.members.len() {
            self.members.push(begin()?);
        }
        Ok(&mut self.members[at])
    }

    /// The one transaction of a file that several outputs may share.
    pub(super) fn join<T: Transaction>(
        &mut self,
        address: &Address,
        begin: impl FnOnce() -> Result<T>,
    ) -> Result<&mut T> {
        let Member::File(transaction) =
            self.member(address.place(), || Ok(Member::File(Box::new(begin()?))))?
        else {
            return Err(written_twice(&address.name));
        };
        (&mut **transaction as &mut dyn Any).downcast_mut().ok_or_else(|| written_twice(&address.name))
    }

    pub(super) fn session(&mut self, database: &dyn Database) -> Result<&mut dyn Session> {
        match self.member(database.place(), || database.begin().map(Member::Database))? {
            Member::Database(session) => Ok(&mut **session),
            Member::File(_) => Err(written_twice(database.name())),
        }
    }

    /// Whether further transactions should keep no file open while they wait.
    pub(super) fn is_crowded(&self) -> bool {
        self.members.len() > 32
    }

    /// A state in the outputs' database moves with their rows. Any other moves once those are safe on disk.
    pub fn carry_out(
        &mut self,
        Advance { state, mut moved, has_rows }: Advance,
        control: &Control,
    ) -> Result<()> {
        let home = state.home.clone().filter(|_| has_rows || !moved.is_empty());
        let is_synced = home.is_some();
        let apart = home.as_ref().filter(|home| !home.is_shared).map(|home| &*home.database);
        may_crash();
        if apart.is_none() {
            let session = home.as_ref().map(|home| self.session(&*home.database)).transpose()?;
            state.advance(session, std::mem::take(&mut moved), has_rows)?;
        }
        let mut transactions = Vec::from_iter(self.members.drain(..).map(Member::into_transaction));
        for transaction in &mut transactions {
            transaction.prepare()?;
            if is_synced {
                transaction.sync()?;
            }
            may_crash();
        }
        for address in self.live.iter().filter(|_| is_synced) {
            address
                .path
                .as_deref()
                .map_or(Ok(()), sync_file)
                .map_err(|error| Error::writing(&address.name, error))?;
        }
        transactions.sort_by_key(|transaction| !transaction.is_contended());

        let _publishing = lock(&PUBLISHING);
        control.check()?;
        if let Some(database) = apart.filter(|_| has_rows && !transactions.is_empty()) {
            change_alone(database, |session| state.begin(Some(session)))?;
        }
        for transaction in transactions {
            transaction.commit()?;
            may_crash();
        }
        apart.map_or(Ok(()), |database| {
            change_alone(database, |session| state.advance(Some(session), moved, has_rows))
        })
    }
}

fn change_alone(database: &dyn Database, change: impl FnOnce(&mut dyn Session) -> Result<()>) -> Result<()> {
    let mut session = database.begin()?;
    change(&mut *session)?;
    session.prepare()?;
    session.sync()?;
    may_crash();
    session.commit()?;
    may_crash();
    Ok(())
}
