//! What a database's client shares with its sessions.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, Ordering};

use jsonmill_runtime::connector::calls::Call;
use jsonmill_runtime::driver::Peer;
use jsonmill_sdk::connector::{Abilities, Dialect, Folder};

use super::naming::Naming;
use crate::connector::Connector;
use crate::store::Identity;
use crate::{Error, Result};

pub struct DatabaseLink {
    pub connector: Connector,
    pub peer: Peer,
    pub dialect: Dialect,
    pub abilities: Abilities,
    pub naming: Naming,
    /// Without secrets.
    pub name: String,
    pub identity: Identity,
    /// Unless it is a server or a lake.
    pub file: Option<LocalFile>,
    /// If it has no SQL.
    pub lake: Option<LakeFolder>,
    /// How often the work of the transaction that has just been lost may be done again. It is noted here, since the
    /// session is gone by the time that the commit asks.
    pub retries_after_fault: AtomicU32,
}

pub struct LakeFolder {
    pub folder: Folder,
    /// Characters that no column's name may hold.
    pub forbidden_in_names: String,
}

pub struct LocalFile {
    /// With all links followed.
    pub path: PathBuf,
    pub journal_suffixes: Vec<String>,
}

impl DatabaseLink {
    /// Turns a plugin's error into the host's, and notes whether the transaction is worth another try.
    pub fn failed(&self, error: jsonmill_sdk::Error) -> Error {
        let failure = self.connector.without_secrets(error);
        let retries = if failure.retry_after.is_some() { self.connector.retries } else { 0 };
        self.retries_after_fault.store(retries, Ordering::Relaxed);
        if failure.code.is_some() { Error::refused(failure.message) } else { Error::run(failure.message) }
    }

    pub fn note_interruption(&self) {
        self.retries_after_fault.store(self.connector.retries, Ordering::Relaxed);
    }

    /// Another run has been first to commit. That is no fault, so the job's `retries` don't limit the wait for a turn.
    pub fn note_rival(&self) {
        /// With the pauses between them, these take about ten minutes.
        const RETRIES: u32 = 25;
        self.retries_after_fault.store(RETRIES, Ordering::Relaxed);
    }

    pub fn check_names(&self, table: &str, columns: &[&str]) -> Result<()> {
        if !self.abilities.checks_names {
            return Ok(());
        }
        let call = Call::CheckNames { table: table.to_owned(), columns: owned(columns) };
        self.peer.ask(&call).map_err(|error| self.failed(error))
    }
}

pub fn owned(texts: &[&str]) -> Vec<String> {
    texts.iter().map(|&text| text.to_owned()).collect()
}
