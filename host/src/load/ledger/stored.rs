//! Reads and writes a ledger, wherever it is kept.

use super::{Ledger, in_books, in_table};
use crate::Result;
use crate::load::database::TableSession;
use crate::load::deleted::forget_deletions;

/// Whether the database can have a ledger, and this user may write it.
fn may_keep(session: &mut TableSession) -> Result<bool> {
    match session {
        TableSession::Sql(sql) => Ok(sql.abilities().keeps_ledger && sql.may_fill(in_table::LEDGER)?),
        TableSession::Lake(_) => Ok(true),
    }
}

/// Whether this transaction keeps the ledger. If it is missing, only one at a time may be about to make it.
/// `has_company` says that this commit has another transaction on the same database, for which it must never wait.
pub fn claim_ledger(has_company: bool, session: &mut TableSession) -> Result<bool> {
    if !may_keep(session)? {
        return Ok(false);
    }
    if let TableSession::Sql(sql) = session
        && !sql.has_table(in_table::LEDGER)?
    {
        if has_company {
            return sql.try_turn(in_table::LEDGER);
        }
        sql.take_turn(in_table::LEDGER)?;
    }
    Ok(true)
}

impl Ledger {
    pub fn read(session: &mut TableSession) -> Result<Ledger> {
        let is_kept = may_keep(session)?;
        Ledger::read_if(is_kept, session)
    }

    /// Without `is_kept`, it leaves the ledger's own table alone.
    pub fn read_if(is_kept: bool, session: &mut TableSession) -> Result<Ledger> {
        match session {
            TableSession::Sql(sql) => in_table::read(is_kept, sql),
            TableSession::Lake(lake) => in_books::read(lake),
        }
    }

    /// Removes a table's entry, and what is known of the keys that were deleted from it.
    pub fn forget(&mut self, session: &mut TableSession, table: &str) -> Result<()> {
        match self.remove(table) {
            Some(listed) => forget_deletions(session, &listed.name),
            None => forget_deletions(session, table),
        }
    }

    pub fn save(&self, session: &mut TableSession) -> Result<()> {
        match session {
            TableSession::Sql(sql) => in_table::save(self, sql),
            TableSession::Lake(lake) => in_books::save(self, lake),
        }
    }
}
