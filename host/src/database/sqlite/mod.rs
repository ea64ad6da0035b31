//! A SQLite file as a database.

mod catalog;
mod cell;
mod session;
mod transaction;

use std::collections::HashMap;
use std::path::PathBuf;

pub use catalog::mark_under;
use transaction::SqliteSession;

use super::{Database, Session};
use crate::store::{Address, Lock, Place, identity};
use crate::{Error, Result};

/// SQLite's own limit, as it is built nearly everywhere.
const MOST_COLUMNS: usize = 2000;

pub struct Sqlite {
    name: String,
    path: PathBuf,
}

impl Sqlite {
    pub fn at(address: &Address) -> Result<Sqlite> {
        match &address.path {
            Some(path) => Ok(Sqlite { name: address.name.clone(), path: identity(path) }),
            None => Err(Error::writing(&address.name, "a SQLite database must be a plain file")),
        }
    }
}

impl Database for Sqlite {
    fn name(&self) -> &str {
        &self.name
    }

    fn place(&self) -> Place {
        Place::Local(self.path.clone())
    }

    fn read(&self) -> Result<Option<Box<dyn Session>>> {
        Ok(self.path.exists().then(|| Box::new(SqliteSession::reading(&self.name, &self.path)) as _))
    }

    fn begin(&self) -> Result<Box<dyn Session>> {
        Ok(Box::new(SqliteSession::writing(&self.name, &self.path)?))
    }

    fn try_lock(&self, name: &str) -> Result<Option<Box<dyn Send + Sync>>> {
        let lock = Lock::try_beside(&self.path, name).map_err(|error| Error::writing(&self.name, error))?;
        Ok(lock.map(|lock| Box::new(lock) as _))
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
