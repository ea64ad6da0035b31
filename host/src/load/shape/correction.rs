//! Renames tables and columns as a person's definitions ask. `growth` changes their types.

use super::{Existing, Prepared};
use crate::load::database::SqlSession;
use crate::load::ledger::{Ledger, ListedTable};
use crate::{Error, Result};

impl Prepared<'_> {
    pub(super) fn rename(&mut self, ledger: &mut Ledger, session: &mut SqlSession) -> Result<()> {
        let target = self.target;
        let Some(correction) = target.correction() else { return Ok(()) };
        let old_name =
            correction.old_name.as_ref().map_or(target.table.clone(), |port| target.table_of(port));
        let old_columns = Vec::from_iter(correction.renamed.iter().map(|(old, _)| old.as_str()));
        let Some(existing) = Existing::find(&old_name, &old_columns, ledger, session)? else { return Ok(()) };
        let is_own = |listed: &ListedTable| {
            listed.defined.as_ref().map(|defined| &defined.under)
                == target.revision.as_ref().map(|revision| &revision.name)
        };
        let Some(mut listed) = existing.listed.filter(is_own) else { return Ok(()) };

        if old_name != target.table {
            if session.has_table(&target.table)? {
                return Err(Error::run(format!("`{old_name}` can't get this name, which another table has")));
            }
            let sql = format!(
                "ALTER TABLE {} RENAME TO {}",
                session.table(&old_name),
                session.identifier(&target.table)
            );
            session.execute(&sql, &[])?;
            ledger.remove(session, &old_name)?;
            listed.name.clone_from(&target.table);
            self.outcome.notes.push(format!("the table `{old_name}` now has this name"));
        }

        let mut renamed = Vec::new();
        for (names, found) in correction.renamed.iter().zip(&existing.stored.found) {
            if found.is_some() {
                renamed.push(names);
            }
        }
        // By way of names of our own, since two columns may be swapping theirs.
        for (number, (old, _)) in renamed.iter().enumerate() {
            self.rename_column(old, &format!("_jsonmill_{number}"), session)?;
        }
        for (number, (old, new)) in renamed.iter().enumerate() {
            self.rename_column(&format!("_jsonmill_{number}"), new, session)?;
            self.outcome.changes.columns_renamed.push(format!("{old} to {new}"));
        }

        let rename = |name: &mut String| {
            if let Some((_, new)) = renamed.iter().find(|(old, _)| old == name) {
                name.clone_from(new);
            }
        };
        listed.columns.iter_mut().for_each(|column| rename(&mut column.name));
        listed.key.iter_mut().for_each(rename);
        listed.link.iter_mut().flat_map(|link| &mut link.own).for_each(rename);
        for mut child in ledger.members(session, &listed.data_set) {
            if let Some(link) = child.link.as_mut().filter(|link| link.parent == old_name) {
                link.parent.clone_from(&target.table);
                link.parents.iter_mut().for_each(rename);
                ledger.put(session, child);
            }
        }
        ledger.put(session, listed);
        Ok(())
    }

    fn rename_column(&self, old: &str, new: &str, session: &mut SqlSession) -> Result<()> {
        let old = session.identifier(old);
        let new = session.identifier(new);
        session.execute(&format!("ALTER TABLE {} RENAME COLUMN {old} TO {new}", self.sql), &[]).map(drop)
    }
}
