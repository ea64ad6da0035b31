//! What a database's client shares with its sessions.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use jsonmill_runtime::connector::calls::Call;
use jsonmill_runtime::driver::Peer;
use jsonmill_sdk::connector::{Abilities, Dialect};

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
    /// Unless it is a server.
    pub file: Option<LocalFile>,
    /// A transaction has been lost to a fault that may pass. It is noted here, since the session is gone by the time
    /// that the commit asks whether to try again.
    pub is_interrupted: AtomicBool,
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
        self.is_interrupted.store(failure.retry_after.is_some(), Ordering::Relaxed);
        if failure.code.is_some() { Error::refused(failure.message) } else { Error::run(failure.message) }
    }

    pub fn note_interruption(&self) {
        self.is_interrupted.store(true, Ordering::Relaxed);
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
