//! A SQLite file as a database.

mod catalog;
mod cell;
mod faults;
mod retype;
mod schema_text;
mod session;
mod transaction;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::LazyLock;

use faults::Faults;
use jsonmill_sdk::connector::Abilities;
use transaction::SqliteSession;

use super::{Database, Session};
use crate::store::{Address, Identity, Lock, identity};
use crate::{Error, Result};

/// SQLite's own limit, as it is built nearly everywhere.
const MOST_COLUMNS: usize = 2000;

/// With the waits for a lock and the pauses between them, these take about ten minutes.
const RETRIES: u32 = 22;

static ABILITIES: LazyLock<Abilities> = LazyLock::new(|| {
    let mut abilities = Abilities::default();
    abilities.keeps_ledger = true;
    abilities.rejects_rows = true;
    abilities.most_columns = Some(MOST_COLUMNS);
    abilities
});

pub struct Sqlite {
    name: String,
    path: PathBuf,
    faults: Faults,
}

impl Sqlite {
    pub fn at(address: &Address) -> Result<Sqlite> {
        match &address.path {
            Some(path) => {
                Ok(Sqlite { name: address.name.clone(), path: identity(path), faults: Faults::default() })
            }
            None => Err(Error::writing(&address.name, "a SQLite database must be a plain file")),
        }
    }
}

impl Database for Sqlite {
    fn name(&self) -> &str {
        &self.name
    }

    fn place(&self) -> Identity {
        Identity::Local(self.path.clone())
    }

    fn abilities(&self) -> &Abilities {
        &ABILITIES
    }

    fn read(&self) -> Result<Option<Box<dyn Session>>> {
        Ok(self.path.exists().then(|| Box::new(SqliteSession::reading(&self.name, &self.path)) as _))
    }

    fn begin(&self) -> Result<Box<dyn Session>> {
        Ok(Box::new(SqliteSession::writing(&self.name, &self.path, self.faults.clone())?))
    }

    fn try_lock(&self, name: &str) -> Result<Option<Box<dyn Send + Sync>>> {
        let lock = Lock::try_beside(&self.path, name).map_err(|error| Error::writing(&self.name, error))?;
        Ok(lock.map(|lock| Box::new(lock) as _))
    }

    fn take_retries(&self) -> u32 {
        if self.faults.take_interruption() { RETRIES } else { 0 }
    }
}

pub fn check_columns<'a>(names: impl Iterator<Item = &'a str>) -> Result<(), String> {
    let mut seen = HashMap::new();
    for name in names {
        if let Some(other) = seen.insert(name.to_ascii_lowercase(), name) {
            return Err(format!("SQLite can't tell the columns `{other}` and `{name}` apart"));
        } else if name.contains('\0') {
            return Err(format!("a SQLite column can't be named {name:?}"));
        } else if seen.len() > MOST_COLUMNS {
            return Err(format!("a SQLite table holds at most {MOST_COLUMNS} columns"));
        }
    }
    Ok(())
}
