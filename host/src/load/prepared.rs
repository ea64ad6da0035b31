//! A table that is ready for its rows. `shape` makes it so, and `merge` or a plain insert fills it.

use jsonmill_sdk::connector::TableFacts;

use super::database::{Insertion, LoadColumn, RowGiver, SqlSession, StoredColumn, TableSession};
use super::rows::SpooledRows;
use super::table_load::{LoadOutcome, TableLoad};
use super::target::Target;
use crate::Result;
use crate::output::Writing;
use crate::output::table::Profile;

pub struct PreparedTable<'l> {
    /// The place of its load among those of the commit.
    pub number: usize,
    pub load: &'l TableLoad,
    pub target: &'l Target,
    /// Its name as SQL. In a lake it is empty.
    pub sql: String,
    pub rows: SpooledRows<'l>,
    /// For each column of the rows, what its values have been.
    pub profiles: Vec<Profile>,
    /// For each column of the rows, where it goes.
    pub stored: Vec<StoredColumn>,
    /// The columns that it has and this load doesn't write.
    pub other_columns: Vec<String>,
    pub facts: TableFacts,
    /// jsonmill has made it, in this run or an earlier one.
    pub is_made: bool,
    /// This transaction has made it, so it is empty.
    pub is_new: bool,
    /// It was there without an entry in the ledger, so a person or an earlier release has made it.
    pub was_unlisted: bool,
    /// It stays, and `tabulate` gives it its first definition.
    pub is_newly_defined: bool,
    pub outcome: LoadOutcome,
}

impl<'l> PreparedTable<'l> {
    /// One that knows its rows, and nothing yet of what the database has.
    pub fn unshaped(
        number: usize,
        load: &'l TableLoad,
        session: &TableSession,
        writing: &'l Writing,
    ) -> Self {
        let rows = SpooledRows::new(load, writing);
        let sql = match session {
            TableSession::Sql(sql) => sql.table(&load.target.table),
            TableSession::Lake(_) => String::new(),
        };
        PreparedTable {
            number,
            load,
            target: &load.target,
            sql,
            profiles: load.spooled.profiles[rows.leading()..].to_vec(),
            rows,
            stored: Vec::new(),
            other_columns: Vec::new(),
            facts: TableFacts::default(),
            is_made: true,
            is_new: false,
            was_unlisted: false,
            is_newly_defined: false,
            outcome: LoadOutcome::default(),
        }
    }

    /// Those that are written.
    pub fn columns(&self) -> &[LoadColumn] {
        &self.rows.columns
    }

    pub fn is_key(&self, column: usize) -> bool {
        self.target.key.iter().any(|name| name == self.columns()[column].name())
    }

    /// Whether rows are found by this column: it is in the key, or names the parent.
    pub fn finds_rows(&self, column: usize) -> bool {
        let mut links = self.target.link.iter().flat_map(|link| &link.own);
        self.is_key(column) || links.any(|name| name == self.columns()[column].name())
    }

    /// Gives how many rows it has added.
    pub fn insert(&self, session: &mut SqlSession, rows: RowGiver) -> Result<u64> {
        let insertion = Insertion {
            table: &self.sql,
            columns: self.columns(),
            targets: &self.stored,
            key: &self.rows.key_places(),
            has_spelled_timestamps: self.target.fixes_timestamps,
        };
        let mut count = 0;
        session.insert(&insertion, &mut |take| {
            rows(&mut |row| {
                count += 1;
                take(row)
            })
        })?;
        Ok(count)
    }
}
