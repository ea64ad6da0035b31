//! How the tables of a family descend from each other, and the statements that delete down that tree.

use super::super::site::Family;
use super::key::Key;
use crate::load::database::SqlSession;
use crate::load::ledger::Link;

/// First the tables that are written, with the numbers that they have in the family, and then the others.
pub struct Tree {
    nodes: Vec<Node>,
    written: usize,
}

struct Node {
    name: String,
    sql: String,
    parent: Option<usize>,
    /// Its columns that name the parent's row, and that one's columns, as SQL.
    own: String,
    parents: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Deletion {
    /// The rows are about to be written again, so what the load doesn't write stays.
    ToReplace,
    ForGood,
}

impl Tree {
    pub fn new(family: &Family, session: &SqlSession) -> Tree {
        let written = family.tables.iter().map(|table| (&table.target.table, table.target.link.as_ref()));
        let unwritten = family.unwritten.iter().map(|(name, link)| (name, Some(link)));
        let mut nodes: Vec<Node> = Vec::new();
        for (name, link) in written.chain(unwritten) {
            let mut node = Node {
                name: name.clone(),
                sql: session.table(name),
                parent: None,
                own: String::new(),
                parents: String::new(),
            };
            if let Some(Link { own, parent, parents }) = link {
                node.parent = nodes.iter().position(|node| session.is_same_name(&node.name, parent));
                let model = node.parent.and_then(|parent| family.tables.get(parent));
                node.own = Key::like(own, model.map(|table| (table, &parents[..])), session).compared();
                node.parents = session.listed(parents);
            }
            nodes.push(node);
        }
        Tree { nodes, written: family.tables.len() }
    }

    pub fn parent(&self, table: usize) -> Option<usize> {
        self.nodes[table].parent
    }

    pub fn children(&self, table: usize) -> impl Iterator<Item = usize> {
        (table + 1..self.nodes.len()).filter(move |&child| self.nodes[child].parent == Some(table))
    }

    /// The child of the records' table from which this one descends, which may be itself.
    pub fn branch_of(&self, mut table: usize) -> usize {
        while let Some(parent @ 1..) = self.parent(table) {
            table = parent;
        }
        table
    }

    /// The condition on a child's rows that their parent is among those that `source` gives after `FROM`.
    pub fn belongs(&self, child: usize, source: &str) -> String {
        let Node { own, parents, .. } = &self.nodes[child];
        format!("({own}) IN (SELECT {parents} FROM {source})")
    }

    /// The statements that delete some rows of a table, the deepest descendants first, each with its table's number.
    pub fn deletions(&self, table: usize, condition: &str, deletion: Deletion) -> Vec<(usize, String)> {
        let rows = format!("{} WHERE {condition}", self.nodes[table].sql);
        let mut statements = Vec::new();
        for child in self.children(table) {
            if child < self.written || deletion == Deletion::ForGood {
                statements.extend(self.deletions(child, &self.belongs(child, &rows), deletion));
            }
        }
        statements.push((table, format!("DELETE FROM {rows}")));
        statements
    }
}
