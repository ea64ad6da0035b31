//! One database, which may not exist yet.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use jsonmill_runtime::connector::calls::{Connect, DatabaseLayout};
use jsonmill_runtime::driver::Answer;
use jsonmill_runtime::protocol::Failure;
use jsonmill_sdk::connector::Abilities;

use super::link::{DatabaseLink, LocalFile};
use super::naming::Naming;
use super::session::SqlSession;
use crate::connector::Connector;
use crate::store::{Address, Identity, Lock, identity};
use crate::{Error, Result};

/// Any thread may call any method.
#[derive(Clone)]
pub struct DatabaseClient(Arc<DatabaseLink>);

/// It is given up when it is dropped, or when the process ends.
pub type HeldLock = Box<dyn Send + Sync>;

impl DatabaseClient {
    /// For an output with `use`, in a job of this folder. A mistake in its options goes to `refuse`.
    pub fn plan(
        connector: Connector,
        folder: &Path,
        refuse: impl FnOnce(Failure) -> Error,
    ) -> Result<DatabaseClient> {
        let answer = connector.connect(Connect::default(), refuse)?;
        DatabaseClient::link(connector, answer, |spelled| folder.join(spelled))
    }

    /// For a file that a job names by its path. `sqlite` is the plugin for such files, without options.
    pub fn of_file(sqlite: &Connector, address: &Address) -> Result<DatabaseClient> {
        let Some(path) = &address.path else {
            return Err(Error::writing(&address.name, "a SQLite database must be a plain file"));
        };
        let mut connector = sqlite.clone();
        connector.options = serde_json::json!({ "path": address.name });
        let answer = connector.connect(Connect::default(), |failure| Error::run(failure.message))?;
        DatabaseClient::link(connector, answer, |_| path.clone())
    }

    /// `locate` finds the file that the plugin names, if it names one.
    fn link(
        connector: Connector,
        answer: Answer,
        locate: impl FnOnce(&str) -> PathBuf,
    ) -> Result<DatabaseClient> {
        let DatabaseLayout { dialect, abilities, login, file } = answer.json().map_err(Error::run)?;
        let file = file.map(|file| LocalFile {
            path: identity(&locate(&file.path)),
            journal_suffixes: file.journal_suffixes,
        });
        let identity = match &file {
            Some(file) => Identity::Local(file.path.clone()),
            // Each login has a transaction of its own, and so counts as a database of its own.
            None => Identity::Named(format!("{}\0{login}", dialect.name)),
        };
        let naming = Naming {
            most_bytes: dialect.name_bytes,
            refuses_odd_names: !abilities.checks_names,
            ignores_case: abilities.ignores_case,
        };
        // A state that moves leaves this name behind, and a file must be found by it again.
        let name = if file.is_some() { dialect.name.clone() } else { connector.secrets.hide(&dialect.name) };
        Ok(DatabaseClient(Arc::new(DatabaseLink {
            name,
            peer: answer.into_peer().map_err(Error::run)?,
            connector,
            dialect,
            abilities,
            naming,
            identity,
            file,
            is_interrupted: AtomicBool::new(false),
        })))
    }

    /// How messages name it. It holds no secret.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The same for all clients that can share a transaction.
    pub fn place(&self) -> Identity {
        self.0.identity.clone()
    }

    pub fn abilities(&self) -> &Abilities {
        &self.0.abilities
    }

    /// Where in it the tables are, if not in the default place.
    pub fn schema(&self) -> Option<&str> {
        self.0.dialect.schema.as_deref()
    }

    pub fn refuses_nul(&self) -> bool {
        self.0.dialect.refuses_nul
    }

    /// Fails if it can't have a table of this name with these columns.
    pub fn check_names(&self, table: &str, columns: &[&str]) -> Result<()> {
        self.0.check_names(table, columns)
    }

    /// Starts a transaction that only reads. `None` if there is no such database yet.
    pub fn read(&self) -> Result<Option<SqlSession>> {
        match &self.0.file {
            Some(file) if !file.path.exists() => Ok(None),
            Some(file) => Ok(Some(SqlSession::reading_file(&self.0, &file.path))),
            None => SqlSession::on_server(&self.0).map(Some),
        }
    }

    /// Starts a transaction that writes, and creates the database if that commits.
    pub fn begin(&self) -> Result<SqlSession> {
        match &self.0.file {
            Some(file) => SqlSession::writing_file(&self.0, &file.path),
            None => SqlSession::on_server(&self.0),
        }
    }

    /// Takes the lock of this name. `None` if another has it.
    pub fn try_lock(&self, name: &str) -> Result<Option<HeldLock>> {
        if let Some(file) = &self.0.file {
            let lock =
                Lock::try_beside(&file.path, name).map_err(|error| Error::writing(self.name(), error))?;
            return Ok(lock.map(|lock| Box::new(lock) as HeldLock));
        }
        let mut session = self.begin()?;
        if session.try_lock(name)? { Ok(Some(Box::new(session))) } else { Ok(None) }
    }

    /// Asked after a transaction has failed: how often its work may be done again. 0 unless the fault may pass.
    pub fn take_retries(&self) -> u32 {
        let was_interrupted = self.0.is_interrupted.swap(false, Ordering::Relaxed);
        if was_interrupted { self.0.connector.retries } else { 0 }
    }
}
