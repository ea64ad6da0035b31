//! A table that is there before the load, as the database and the ledger know it.

use jsonmill_sdk::connector::TableFacts;

use crate::Result;
use crate::load::database::{StoredTable, TableSession};
use crate::load::ledger::{Ledger, ListedTable};

pub struct ExistingTable {
    pub name: String,
    pub stored: StoredTable,
    pub facts: TableFacts,
    /// Its entry, unless it has none or that is of an earlier table of its name.
    pub listed: Option<ListedTable>,
}

impl ExistingTable {
    /// `columns` are the names to look for in it.
    pub fn find(
        name: &str,
        columns: &[&str],
        ledger: &Ledger,
        session: &mut TableSession,
    ) -> Result<Option<ExistingTable>> {
        let Some(stored) = session.columns(name, columns)? else { return Ok(None) };
        let listed = ledger.confirmed(name, &stored).cloned();
        Ok(Some(ExistingTable { name: name.to_owned(), facts: session.inspect(name)?, stored, listed }))
    }
}
