//! One database or lake, which may not exist yet.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use jsonmill_runtime::connector::calls::{Connect, DatabaseLayout, LakeLayout};
use jsonmill_runtime::driver::Answer;
use jsonmill_runtime::protocol::Failure;
use jsonmill_sdk::Settings;
use jsonmill_sdk::connector::{Abilities, Dialect, LakeMode};

use super::lake_session::LakeSession;
use super::link::{DatabaseLink, LakeFolder, LocalFile};
use super::naming::Naming;
use super::session::TableSession;
use super::sql_session::SqlSession;
use crate::connector::Connector;
use crate::job::{Location, file};
use crate::store::{Address, Identity, Lock, check_scheme, identity, open_folder, scheme};
use crate::{Error, Result};

/// Any thread may call any method.
#[derive(Clone)]
pub struct DatabaseClient(Arc<DatabaseLink>);

/// It is given up when it is dropped, or when the process ends.
pub type HeldLock = Box<dyn Send + Sync>;

impl DatabaseClient {
    /// For an output with `use`, which stands at this place in its job.
    pub fn plan(
        connector: Connector,
        output: &file::Output,
        place: &Location,
        settings: &Settings,
    ) -> Result<DatabaseClient> {
        let refuse = |failure| place.refuse_failure(failure);
        if let Some(lake) = &output.lake {
            check_scheme(&lake.folder).map_err(|problem| place.at("path").error(problem))?;
            return DatabaseClient::of_lake(connector, &lake.folder, settings, refuse);
        }
        let answer = connector.connect(Connect::default(), refuse)?;
        DatabaseClient::link(connector, answer, |spelled| settings.job_folder().join(spelled))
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

    /// For a lake in the folder that the job spells so. A mistake in its options goes to `refuse`.
    fn of_lake(
        connector: Connector,
        spelled: &str,
        settings: &Settings,
        refuse: impl FnOnce(Failure) -> Error,
    ) -> Result<DatabaseClient> {
        let answer =
            connector.connect(Connect { settings: settings.clone(), ..Connect::default() }, refuse)?;
        let LakeLayout { forbidden_in_names, ignores_case } = answer.json().map_err(Error::run)?;
        let folder = open_folder(spelled, settings.job_folder(), connector.retries, &connector.control)?;
        let identity = match scheme(spelled) {
            Some(_) => Identity::Named(spelled.to_owned()),
            None => Identity::Local(identity(&settings.job_folder().join(spelled))),
        };
        let mut abilities = Abilities::default();
        abilities.keeps_ledger = true;
        abilities.checks_names = true;
        Ok(DatabaseClient(Arc::new(DatabaseLink {
            name: connector.secrets.hide(spelled),
            peer: answer.into_peer().map_err(Error::run)?,
            connector,
            dialect: Dialect::default(),
            abilities,
            naming: Naming { ignores_case, ..Naming::default() },
            identity,
            file: None,
            lake: Some(LakeFolder { folder, forbidden_in_names }),
            retries_after_fault: AtomicU32::new(0),
        })))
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
            lake: None,
            retries_after_fault: AtomicU32::new(0),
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

    /// Characters that no column's name may hold.
    pub fn forbidden_in_names(&self) -> &str {
        self.0.lake.as_ref().map_or("", |lake| &lake.forbidden_in_names)
    }

    pub fn refuses_nul(&self) -> bool {
        self.0.dialect.refuses_nul
    }

    /// Fails if it can't have a table of this name with these columns.
    pub fn check_names(&self, table: &str, columns: &[&str]) -> Result<()> {
        self.0.check_names(table, columns)
    }

    /// Starts a transaction that only reads. `None` if there is no such database yet.
    pub fn read(&self) -> Result<Option<TableSession>> {
        if let Some(lake) = &self.0.lake {
            return Ok(Some(TableSession::Lake(LakeSession::begin(&self.0, &lake.folder, LakeMode::Read)?)));
        }
        let sql = match &self.0.file {
            Some(file) if !file.path.exists() => return Ok(None),
            Some(file) => SqlSession::reading_file(&self.0, &file.path),
            None => SqlSession::on_server(&self.0)?,
        };
        Ok(Some(TableSession::Sql(sql)))
    }

    /// Starts a transaction that writes, and creates the database if that commits.
    pub fn begin(&self) -> Result<TableSession> {
        if let Some(lake) = &self.0.lake {
            return LakeSession::begin(&self.0, &lake.folder, LakeMode::Write).map(TableSession::Lake);
        }
        let sql = match &self.0.file {
            Some(file) => SqlSession::writing_file(&self.0, &file.path)?,
            None => SqlSession::on_server(&self.0)?,
        };
        Ok(TableSession::Sql(sql))
    }

    /// Takes the lock of this name. `None` if another has it.
    pub fn try_lock(&self, name: &str) -> Result<Option<HeldLock>> {
        if let Some(file) = &self.0.file {
            let lock =
                Lock::try_beside(&file.path, name).map_err(|error| Error::writing(self.name(), error))?;
            return Ok(lock.map(|lock| Box::new(lock) as HeldLock));
        }
        match self.begin()? {
            TableSession::Sql(mut sql) => Ok(if sql.try_lock(name)? { Some(Box::new(sql)) } else { None }),
            // A lock in a store would outlive a run that is killed, so overlapping runs meet only at their commits.
            // Beginning has finished what a dead run has left, which even a run with nothing to load must do.
            TableSession::Lake(_) => Ok(Some(Box::new(()))),
        }
    }

    /// Asked after a transaction has failed: how often its work may be done again. 0 unless the fault may pass.
    pub fn take_retries(&self) -> u32 {
        self.0.retries_after_fault.swap(0, Ordering::Relaxed)
    }
}
