//! How the tables of a family descend from each other.

/// For each table, the place of its parent. The records' own table is the first, and each other comes after its parent.
#[derive(Default)]
pub struct Lineage(Vec<Option<usize>>);

impl Lineage {
    pub fn push(&mut self, parent: Option<usize>) {
        self.0.push(parent);
    }

    pub fn parent(&self, table: usize) -> Option<usize> {
        self.0[table]
    }

    pub fn children(&self, table: usize) -> impl Iterator<Item = usize> {
        (table + 1..self.0.len()).filter(move |&child| self.0[child] == Some(table))
    }

    /// The child of the records' table from which this one descends, which may be itself.
    pub fn branch_of(&self, mut table: usize) -> usize {
        while let Some(parent @ 1..) = self.parent(table) {
            table = parent;
        }
        table
    }
}
