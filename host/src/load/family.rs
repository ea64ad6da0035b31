//! A table without a parent, and those of its descendants that the same output writes.

use jsonmill_sdk::connector::Reactions;

use super::database::SqlSession;
use super::ledger::ParentLink;
use super::prepared::PreparedTable;
use super::table_load::LoadOutcome;
use crate::job::load_options::IfExists;

#[derive(Default)]
pub struct Family<'l> {
    /// Each after its parent.
    pub tables: Vec<PreparedTable<'l>>,
    /// Each after its parent.
    pub unwritten: Vec<UnwrittenTable>,
}

/// A descendant that the ledger lists and this load doesn't write. Its rows still go when their record is deleted.
pub struct UnwrittenTable {
    pub name: String,
    pub link: ParentLink,
}

impl<'l> Family<'l> {
    /// The records' own table.
    pub fn root(&self) -> &PreparedTable<'l> {
        &self.tables[0]
    }

    /// Where notes and warnings on the whole family go.
    pub fn outcome(&mut self) -> &mut LoadOutcome {
        &mut self.tables[0].outcome
    }

    pub fn writes(&self, session: &SqlSession, name: &str) -> bool {
        session.is_among(name, self.tables.iter().map(|table| &table.target.table))
    }

    fn has(&self, session: &SqlSession, name: &str) -> bool {
        self.writes(session, name) || session.is_among(name, self.unwritten.iter().map(|table| &table.name))
    }

    /// Whether a foreign key that jsonmill hasn't made leads to or from one of its tables.
    pub fn has_foreign_links(&self, session: &SqlSession) -> bool {
        self.tables.iter().any(|table| {
            let has_own_keys = !table.is_made && !table.facts.referred.is_empty();
            let mut linked = table.facts.referred.iter().chain(&table.facts.referrers);
            has_own_keys || linked.any(|other| !self.has(session, other))
        })
    }

    /// What its changes of rows must set off.
    pub fn reactions(&self, session: &SqlSession) -> Reactions {
        if self.root().target.if_exists != IfExists::Replace && self.has_foreign_links(session) {
            Reactions::TriggersAndForeignKeys
        } else {
            Reactions::Triggers
        }
    }

    pub fn refers_to(&self, other: &Family, session: &SqlSession) -> bool {
        self.tables.iter().flat_map(|table| &table.facts.referred).any(|name| other.has(session, name))
    }
}
