//! An output that is a table in a database. It hands its spooled rows to the commit, which loads all tables together.

use std::sync::Arc;

use super::database::DatabaseClient;
use super::table_load::{LoadOutcome, TableLoad};
use super::target::Target;
use crate::Result;
use crate::connector::Connector;
use crate::output::Commit;
use crate::output::spooled::{TableFile, TableFormat};

pub struct SqlTable {
    pub target: Arc<Target>,
    pub database: TableDatabase,
}

/// Where an output's tables go.
pub enum TableDatabase {
    /// The output has `use`.
    Named(DatabaseClient),
    /// Its path names a SQLite file, or several. This is the plugin for them.
    AtPath(Box<Connector>),
}

impl TableFormat for SqlTable {
    const NEEDS_A_COLUMN: bool = true;
    const KEEPS_ORIGINS: bool = true;

    fn write(&self, file: &TableFile, commit: &mut Commit) -> Result<()> {
        let database = match &self.database {
            TableDatabase::Named(database) => database.clone(),
            TableDatabase::AtPath(sqlite) => DatabaseClient::of_file(sqlite, &file.address()?)?,
        };
        commit.list(database.name(), Some(&self.target.table), file.rows);
        commit.loads.push(TableLoad {
            target: self.target.clone(),
            database,
            output: file.destination.id,
            label: file.destination.label.clone(),
            spooled: file.table.clone(),
            blocks: file.blocks.places.clone(),
            row_count: file.rows,
            outcome: LoadOutcome::default(),
        });
        Ok(())
    }
}
