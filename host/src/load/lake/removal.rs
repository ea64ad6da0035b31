//! Deletes stored rows of a table, with all that descend from them.

use jsonmill_runtime::batch::Batch;
use jsonmill_sdk::Settings;

use super::fit::ColumnFit;
use super::keys::{KeyGatherer, KeyList};
use crate::Result;
use crate::load::database::{LakeSession, type_of};
use crate::load::election::{ChildRows, Lineage};
use crate::load::family::{Deletion, Family};
use crate::load::ledger::ParentLink;

/// Tables have the numbers of [`Family::members`].
pub struct Removal<'r, 'l> {
    pub family: &'r Family<'l>,
    pub lineage: &'r Lineage,
    /// The rows that will be written.
    pub children: &'r ChildRows<'r, 'l>,
    pub settings: &'r Settings,
    /// By table: how many rows have gone as descendants.
    pub counts: Vec<u64>,
}

impl Removal<'_, '_> {
    /// Gives how many rows of this table itself it has deleted.
    pub fn remove(
        &mut self,
        table: usize,
        keys: &KeyList,
        deletion: Deletion,
        session: &mut LakeSession,
    ) -> Result<u64> {
        if keys.is_empty() {
            return Ok(0);
        }
        let family = self.family;
        let members = family.members();
        let name = members[table].name;
        // The descendants go first, as they may have to be found through these rows.
        for child in self.lineage.children(table) {
            let Some(link) = members[child].link else { continue };
            let is_written = child < family.tables.len();
            // The row of an unwritten child stays as long as its parent does, and a record that is replaced does.
            let spares_some = !is_written && deletion == Deletion::ToReplace;
            if spares_some && table == 0 {
                continue;
            }
            let mut child_keys = self.gatherer(name, members[child].name, link, session)?;
            if spares_some {
                self.spare_children(table, link, &mut child_keys, session)?;
            }
            gather_parents(name, keys, link, &mut child_keys, session)?;
            let child_deletion = if is_written { deletion } else { Deletion::ForGood };
            self.counts[child] += self.remove(child, &child_keys.finish()?, child_deletion, session)?;
        }
        keys.delete_from(name, session)
    }

    /// One that takes the values of a parent's row, and gives those of its children's.
    fn gatherer(
        &self,
        parent: &str,
        child: &str,
        link: &ParentLink,
        session: &mut LakeSession,
    ) -> Result<KeyGatherer> {
        let above = session.columns_named(parent, &link.parents)?;
        let mut fits = Vec::new();
        for (above, own) in above.iter().zip(session.columns_named(child, &link.own)?) {
            fits.push(ColumnFit::between(type_of(above)?, own)?);
        }
        Ok(KeyGatherer::new(fits, self.settings))
    }

    /// Leaves out the children of the rows that this table gets again.
    fn spare_children(
        &self,
        table: usize,
        link: &ParentLink,
        child_keys: &mut KeyGatherer,
        session: &mut LakeSession,
    ) -> Result<()> {
        let parent = &self.family.tables[table];
        let places = parent.rows.places_of(&link.parents);
        let mut fits = ColumnFit::of_places(parent, &places, session)?;
        self.children.each(table, &mut |row| {
            let fitted = fits.iter_mut().zip(&places).map(|(fit, &place)| fit.apply(row.cells()[place]));
            child_keys.leave_out(&fitted.collect::<Result<Vec<_>>>()?)
        })
    }
}

/// Adds the values by which children name those rows of `table` that have these keys.
fn gather_parents(
    table: &str,
    keys: &KeyList,
    link: &ParentLink,
    child_keys: &mut KeyGatherer,
    session: &mut LakeSession,
) -> Result<()> {
    let linked = session.columns_named(table, &link.parents)?;
    let mut add_all = |parents: &Batch| {
        (0..parents.rows())
            .try_for_each(|row| child_keys.add(parents.columns.iter().map(|column| column.get(row))))
    };
    if linked == keys.columns {
        // The keys themselves also find the children whose parent is no longer stored.
        keys.each_portion(|portion| add_all(&portion.batch))
    } else {
        keys.each_portion(|portion| session.find(table, Some(portion), &linked, &mut add_all))
    }
}
