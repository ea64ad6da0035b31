//! The statements that delete rows of a table with all that descend from them.

use super::sql_key::SqlKey;
use crate::load::database::SqlSession;
use crate::load::election::Lineage;
use crate::load::family::Family;
use crate::load::ledger::ParentLink;

/// First the tables that are written, with the numbers that they have in the family, and then the others.
pub struct FamilyTree {
    pub lineage: Lineage,
    tables: Vec<TreeTable>,
    written_count: usize,
}

struct TreeTable {
    name: String,
    /// These are SQL: its name, its columns that name the parent's row, and that one's columns.
    sql: String,
    own_columns: String,
    parent_columns: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Deletion {
    /// The rows are about to be written again, so what the load doesn't write stays.
    ToReplace,
    ForGood,
}

impl FamilyTree {
    pub fn new(family: &Family, session: &SqlSession) -> FamilyTree {
        let mut tree = FamilyTree {
            lineage: Lineage::default(),
            tables: Vec::new(),
            written_count: family.tables.len(),
        };
        for table in &family.tables {
            tree.add(&table.target.table, table.target.link.as_ref(), family, session);
        }
        for table in &family.unwritten {
            tree.add(&table.name, Some(&table.link), family, session);
        }
        tree
    }

    fn add(&mut self, name: &str, link: Option<&ParentLink>, family: &Family, session: &SqlSession) {
        let mut table = TreeTable {
            name: name.to_owned(),
            sql: session.table(name),
            own_columns: String::new(),
            parent_columns: String::new(),
        };
        let mut parent = None;
        if let Some(link) = link {
            parent = self.tables.iter().position(|earlier| session.is_same_name(&earlier.name, &link.parent));
            let written_parent = parent.and_then(|parent| family.tables.get(parent));
            table.own_columns = SqlKey::of_link(link, written_parent, session).compared();
            table.parent_columns = session.listed(&link.parents);
        }
        self.lineage.push(parent);
        self.tables.push(table);
    }

    /// The condition on a child's rows that their parent is among those that `source` gives after `FROM`.
    pub fn belongs(&self, child: usize, source: &str) -> String {
        let TreeTable { own_columns, parent_columns, .. } = &self.tables[child];
        format!("({own_columns}) IN (SELECT {parent_columns} FROM {source})")
    }

    /// The statements that delete some rows of a table, the deepest descendants first, each with its table's number.
    pub fn deletions(&self, table: usize, condition: &str, deletion: Deletion) -> Vec<(usize, String)> {
        let rows = format!("{} WHERE {condition}", self.tables[table].sql);
        let mut statements = Vec::new();
        for child in self.lineage.children(table) {
            if child < self.written_count || deletion == Deletion::ForGood {
                statements.extend(self.deletions(child, &self.belongs(child, &rows), deletion));
            }
        }
        statements.push((table, format!("DELETE FROM {rows}")));
        statements
    }
}
