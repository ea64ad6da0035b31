//! Collects the transactions of all outputs, and commits them once nothing more can go wrong with any.

use std::any::Any;
use std::collections::HashMap;
use std::sync::MutexGuard;

use indexmap::IndexMap;
use indexmap::map::Entry;

use super::file::OutFile;
use super::{OutputId, Writing};
use crate::connector::retry;
use crate::load::Load;
use crate::load::database::{DatabaseClient, SqlSession};
use crate::load::state::facts::Begun;
use crate::load::state::{Home, Progress, State};
use crate::parallel::lock;
use crate::report::{Changes, FileReport};
use crate::store::{Address, Identity, PUBLISHING, Transaction, sync_file};
use crate::{Error, Result};

/// Dropped before it is carried out, it aborts them all.
#[derive(Default)]
pub struct Commit {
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
    pub(crate) loads: Vec<Load>,
    /// The outputs that may refuse rows while those are loaded, with their labels.
    pub(super) refusers: Vec<(OutputId, String)>,
    /// Of all but databases.
    transactions: Vec<Box<dyn Transaction>>,
    /// The transaction for each destination. Paths with `{column}` can clash only now.
    places: HashMap<Identity, usize>,
    sessions: IndexMap<Identity, SqlSession>,
    live: Vec<Address>,
}

/// How the state moves with a commit.
pub struct Advance<'a> {
    pub state: &'a mut State,
    pub moved: Progress,
    pub has_rows: bool,
    /// The state must then say that the commit has happened, even if nothing else has.
    pub changes_replay_file: bool,
    /// If the state doesn't move, the next run gets these rows again.
    pub comes_again: bool,
    /// Makes the rejected rows safe on disk. It is called once all are known and before anything shows, and
    /// again in each further attempt.
    pub secure_rejects: &'a mut dyn FnMut(&mut State) -> Result<()>,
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
        if self.places.insert(address.identity(), self.transactions.len()).is_some() {
            return Err(written_twice(&address.name));
        }
        transaction.rest()?;
        self.enlist(transaction);
        Ok(())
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
        let at = *self.places.entry(address.identity()).or_insert(self.transactions.len());
        if at == self.transactions.len() {
            self.enlist(Box::new(begin()?));
        }
        (&mut *self.transactions[at] as &mut dyn Any)
            .downcast_mut()
            .ok_or_else(|| written_twice(&address.name))
    }

    pub(crate) fn session(&mut self, database: &DatabaseClient) -> Result<&mut SqlSession> {
        let session = match self.sessions.entry(database.place()) {
            Entry::Occupied(begun) => begun.into_mut(),
            Entry::Vacant(new) if self.places.contains_key(new.key()) => {
                return Err(written_twice(database.name()));
            }
            Entry::Vacant(new) => new.insert(database.begin()?),
        };
        session.enter(database.schema()).map_err(|error| Error::writing(database.name(), error))?;
        Ok(session)
    }

    /// Whether another transaction of this commit is open on the same database, as another user.
    pub(crate) fn has_session_beside(&self, database: &DatabaseClient) -> bool {
        let is_on_server = |place: &Identity| !matches!(place, Identity::Local(_));
        self.sessions.keys().any(|place| is_on_server(place) && *place != database.place())
    }

    /// Whether further transactions should keep no file open while they wait.
    pub(crate) fn is_crowded(&self) -> bool {
        self.transactions.len() + self.sessions.len() > 32
    }

    /// A state in the outputs' database moves with their rows. Any other moves once those are safe on disk.
    pub fn carry_out(&mut self, mut advance: Advance, writing: &Writing) -> Result<()> {
        let moves_state = advance.has_rows
            || advance.changes_replay_file
            || !advance.moved.is_empty()
            || advance.state.is_amended();
        let home = if moves_state { advance.state.home.clone() } else { None };
        may_crash();
        for transaction in &mut self.transactions {
            prepare(&mut **transaction, home.is_some())?;
        }
        for address in self.live.iter().filter(|_| home.is_some()) {
            address
                .path
                .as_deref()
                .map_or(Ok(()), sync_file)
                .map_err(|error| Error::writing(&address.name, error))?;
        }
        let _publishing = self.commit_databases(&mut advance, home.as_ref(), writing)?;
        self.transactions.sort_by_key(|transaction| !transaction.is_contended());
        for transaction in self.transactions.drain(..) {
            transaction.commit()?;
            may_crash();
        }
        let Advance { state, moved, has_rows, .. } = advance;
        match home {
            Some(home) if home.is_shared => {}
            Some(home) => {
                change_alone(&home.database, |session| state.advance(Some(session), moved, has_rows))?
            }
            None => return state.advance(None, moved, has_rows),
        }
        state.settle();
        Ok(())
    }

    /// The rows wait in the spool, so a transaction that is lost to a passing fault can be made again.
    fn commit_databases(
        &mut self,
        advance: &mut Advance,
        home: Option<&Home>,
        writing: &Writing,
    ) -> Result<Publishing> {
        let revision = advance.state.revision();
        let mut retries = 0;
        loop {
            let error = match self.try_databases(advance, home, writing) {
                Ok(publishing) => return Ok(publishing),
                Err(error) => error,
            };
            self.sessions.clear();
            let databases =
                self.loads.iter().map(|load| &load.database).chain(home.map(|home| &home.database));
            if databases.map(|database| database.take_retries()).max() <= Some(retries) {
                return Err(error);
            }
            retry::wait(retry::back_off(retries), &writing.control)?;
            retries += 1;
            advance.state.return_to(revision)?;
            self.forget_refusals(writing)?;
        }
    }

    /// Undoes all that has been loaded and not committed, so that it can be loaded in another way.
    pub(crate) fn roll_back_databases(&mut self, writing: &Writing) -> Result<()> {
        self.sessions.clear();
        self.forget_refusals(writing)
    }

    /// The refusals of a database that has committed still hold. The others will be found again.
    fn forget_refusals(&self, writing: &Writing) -> Result<()> {
        let mut lost = Vec::new();
        for (output, label) in &self.refusers {
            if !self.changes.iter().any(|(committed, _)| committed == label) {
                lost.push(*output);
            }
        }
        lock(&writing.refusals).forget(&lost)
    }

    fn try_databases(
        &mut self,
        advance: &mut Advance,
        home: Option<&Home>,
        writing: &Writing,
    ) -> Result<Publishing> {
        self.load_tables(writing)?;
        (advance.secure_rejects)(advance.state)?;
        may_crash();
        if let Some(home) = home.filter(|home| home.is_shared) {
            advance.state.advance(
                Some(self.session(&home.database)?),
                advance.moved.clone(),
                advance.has_rows,
            )?;
        }
        for session in self.sessions.values_mut() {
            prepare_session(session, home.is_some())?;
        }
        let publishing = lock(&PUBLISHING);
        writing.control.check()?;
        let shows_rows = advance.has_rows && self.transactions.len() + self.sessions.len() > 0;
        if let Some(home) = home.filter(|home| !home.is_shared && shows_rows) {
            let begun =
                Begun { files: lock(&writing.numbered_files).clone(), comes_again: advance.comes_again };
            change_alone(&home.database, |session| advance.state.begin(session, &begun))?;
        }
        for (place, session) in std::mem::take(&mut self.sessions) {
            session.commit()?;
            self.settle_tables(&place);
            may_crash();
        }
        Ok(publishing)
    }
}

/// Keeps a signal from ending the process between two outputs.
type Publishing = MutexGuard<'static, ()>;

fn prepare(transaction: &mut dyn Transaction, is_synced: bool) -> Result<()> {
    transaction.prepare()?;
    if is_synced {
        transaction.sync()?;
    }
    may_crash();
    Ok(())
}

fn prepare_session(session: &mut SqlSession, is_synced: bool) -> Result<()> {
    session.prepare()?;
    if is_synced {
        session.sync()?;
    }
    may_crash();
    Ok(())
}

fn change_alone(database: &DatabaseClient, change: impl FnOnce(&mut SqlSession) -> Result<()>) -> Result<()> {
    let mut session = database.begin()?;
    change(&mut session)?;
    prepare_session(&mut session, true)?;
    session.commit()?;
    may_crash();
    Ok(())
}
