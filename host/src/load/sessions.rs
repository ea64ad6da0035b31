//! The open transactions of one commit: one in each database, however many outputs write there.

use indexmap::IndexMap;

use super::database::{DatabaseClient, TableSession};
use crate::output::Commit;
use crate::store::Identity;
use crate::{Error, Result};

/// Dropping them rolls them back.
#[derive(Default)]
pub struct Sessions(IndexMap<Identity, TableSession>);

impl Sessions {
    /// The transaction in a database, set to its schema. The first call begins it.
    pub fn of(&mut self, database: &DatabaseClient, commit: &Commit) -> Result<&mut TableSession> {
        let identity = database.place();
        if !self.0.contains_key(&identity) {
            commit.check_unwritten(&identity, database.name())?;
            self.0.insert(identity.clone(), database.begin()?);
        }
        let session = &mut self.0[&identity];
        if let TableSession::Sql(sql) = session {
            sql.enter(database.schema()).map_err(|error| Error::writing(database.name(), error))?;
        }
        Ok(session)
    }

    /// Whether another transaction may be open on the same server, as another user.
    pub fn has_one_beside(&self, database: &DatabaseClient) -> bool {
        let own = database.place();
        self.0.keys().any(|other| !matches!(other, Identity::Local(_)) && *other != own)
    }

    pub fn is_crowded(&self, commit: &Commit) -> bool {
        commit.is_crowded_with(self.0.len())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&Identity, &mut TableSession)> {
        self.0.iter_mut()
    }

    /// In the order in which they were begun.
    pub fn into_all(self) -> impl Iterator<Item = (Identity, TableSession)> {
        self.0.into_iter()
    }
}
