//! A table without a parent, and those of its descendants that the same output writes.

use jsonmill_sdk::connector::Reactions;

use super::database::{Naming, SqlSession};
use super::election::Lineage;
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

/// A table of a family, written or not.
pub struct FamilyMember<'f> {
    pub name: &'f str,
    pub link: Option<&'f ParentLink>,
}

/// Why stored rows are deleted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Deletion {
    /// The rows are about to be written again, so what the load doesn't write stays.
    ToReplace,
    ForGood,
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

    /// `outcomes` has one for each table that is written.
    pub fn add_outcomes(&mut self, outcomes: Vec<LoadOutcome>) {
        for (table, outcome) in self.tables.iter_mut().zip(outcomes) {
            table.outcome.add(outcome);
        }
    }

    /// First the tables that are written, and then the others.
    pub fn members(&self) -> Vec<FamilyMember<'_>> {
        let mut members = Vec::new();
        for table in &self.tables {
            members.push(FamilyMember { name: &table.target.table, link: table.target.link.as_ref() });
        }
        for table in &self.unwritten {
            members.push(FamilyMember { name: &table.name, link: Some(&table.link) });
        }
        members
    }

    /// That of its [`members`](Self::members).
    pub fn lineage(&self, naming: Naming) -> Lineage {
        let members = self.members();
        let mut lineage = Lineage::default();
        for (number, member) in members.iter().enumerate() {
            let place_of =
                |name| members[..number].iter().position(|earlier| naming.is_same(earlier.name, name));
            lineage.push(member.link.and_then(|link| place_of(&link.parent)));
        }
        lineage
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
