//! The statements that delete rows of a table with all that descend from them.

use super::sql_key::SqlKey;
use crate::load::database::SqlSession;
use crate::load::election::Lineage;
use crate::load::family::{Deletion, Family};

/// Its tables have the numbers of [`Family::members`].
pub struct FamilyTree {
    pub lineage: Lineage,
    tables: Vec<TreeTable>,
    written_count: usize,
}

struct TreeTable {
    /// These are SQL: its name, its columns that name the parent's row, and that one's columns.
    sql: String,
    own_columns: String,
    parent_columns: String,
}

impl FamilyTree {
    pub fn new(family: &Family, session: &SqlSession) -> FamilyTree {
        let lineage = family.lineage(session.naming());
        let mut tables = Vec::new();
        for (number, member) in family.members().into_iter().enumerate() {
            let table = tables.push_mut(TreeTable {
                sql: session.table(member.name),
                own_columns: String::new(),
                parent_columns: String::new(),
            });
            if let Some(link) = member.link {
                let written_parent = lineage.parent(number).and_then(|parent| family.tables.get(parent));
                table.own_columns = SqlKey::of_link(link, written_parent, session).compared();
                table.parent_columns = session.listed(&link.parents);
            }
        }
        FamilyTree { lineage, tables, written_count: family.tables.len() }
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
