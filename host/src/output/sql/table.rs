//! Makes, empties or widens one table, and adds rows to it.

use jsonmill_sdk::did_you_mean;

use super::Load;
use crate::database::{Column, Insertion, Replacement, RowTaker, Session, Stored, StoredColumn, definitions};
use crate::job::file::IfExists;
use crate::{Error, Result};

/// The keys and versions of deleted records, for each table that merges by version.
pub const DELETED: &str = "_jsonmill_deleted";

impl Load {
    /// Gives the stored column for each of its own.
    pub(super) fn make_ready(&mut self, session: &mut dyn Session) -> Result<Vec<StoredColumn>> {
        let (target, table) = (self.target.clone(), session.table(&self.target.table));
        let mut stored = self.stored(session)?;
        self.changes.table_added = stored.is_none();
        if stored.is_none() || matches!(target.if_exists, IfExists::Replace | IfExists::Truncate) {
            session.forget(DELETED, "name", &target.table)?;
        }
        if target.if_exists == IfExists::Replace {
            let replacement = Replacement {
                table: &target.table,
                siblings: &target.siblings,
                owns_children: target.owns_children,
            };
            self.notes.extend(session.drop_table(&replacement)?);
            definitions::forget(session, &target.table)?;
            (stored, self.changes.is_replaced) = (None, true);
        }
        match stored {
            None => self.create(session)?,
            Some(stored) => {
                self.add_columns(session, &stored)?;
                if target.if_exists == IfExists::Truncate {
                    self.changes.deleted = session.execute(&format!("DELETE FROM {table}"), &[])?;
                }
            }
        }
        let found = self.stored(session)?.and_then(|stored| stored.found.into_iter().collect());
        found.ok_or_else(|| Error::run("the table lacks a column that was just made"))
    }

    fn stored(&self, session: &mut dyn Session) -> Result<Option<Stored>> {
        session.columns(
            &self.target.table,
            &Vec::from_iter(self.columns().iter().map(|(field, _)| field.name())),
        )
    }

    fn definition(&self, session: &dyn Session, column @ (field, _): &Column, is_key: bool) -> String {
        let parts = [
            session.identifier(field.name()),
            session.declared(column, is_key),
            if is_key { "NOT NULL" } else { "" }.to_owned(),
        ];
        Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join(" ")
    }

    fn create(&self, session: &mut dyn Session) -> Result<()> {
        let (target, table) = (&self.target, session.table(&self.target.table));
        let is_key = |(field, _): &Column| target.key.iter().any(|name| name == field.name());
        let mut parts = Vec::from_iter(
            self.columns().iter().map(|column| self.definition(session, column, is_key(column))),
        );
        if !target.key.is_empty() {
            parts.push(format!("PRIMARY KEY ({})", session.listed(&target.key)));
        }
        if let Some(link) =
            target.link.as_ref().filter(|link| link.is_foreign_key && session.wants_foreign_keys())
        {
            let (own, parent, parents) =
                (session.listed(&link.own), session.table(&link.parent), session.listed(&link.parents));
            parts.push(format!("FOREIGN KEY ({own}) REFERENCES {parent} ({parents})"));
        }
        session.execute(&format!("CREATE TABLE {table} ({}{})", target.mark, parts.join(", ")), &[])?;
        if let Some(link) = target
            .link
            .as_ref()
            .filter(|link| target.if_exists != IfExists::Replace && !target.key.starts_with(&link.own))
        {
            let (index, own) = (
                session.identifier(&format!("_jsonmill_{}_parent", target.table)),
                session.listed(&link.own),
            );
            session.execute(&format!("CREATE INDEX IF NOT EXISTS {index} ON {table} ({own})"), &[])?;
        }
        Ok(())
    }

    fn add_columns(&mut self, session: &mut dyn Session, stored: &Stored) -> Result<()> {
        let lacking = self.columns().iter().zip(&stored.found).filter(|(_, found)| found.is_none());
        let mut added = Vec::new();
        for (column @ (field, _), _) in lacking {
            let name = field.name();
            if self.target.family.is_some() && self.target.key.iter().any(|key| key == name) {
                return Err(Error::run(format!(
                    "the table has no column named `{name}`, so its rows can't be found by that key"
                )));
            } else if !self.target.adds_columns {
                let near = did_you_mean(name, &stored.all_names);
                return Err(Error::run(format!(
                    "the table has no column named `{name}`{near}\n  to have it added, set `new_columns = \"add\"`"
                )));
            }
            let (table, definition) =
                (session.table(&self.target.table), self.definition(session, column, false));
            session.execute(&format!("ALTER TABLE {table} ADD COLUMN {definition}"), &[])?;
            added.push(name.to_owned());
        }
        self.changes.columns_added = added;
        Ok(())
    }

    /// Gives how many rows it has added.
    pub(super) fn insert(
        &self,
        session: &mut dyn Session,
        targets: &[StoredColumn],
        mut rows: impl FnMut(RowTaker) -> Result<()>,
    ) -> Result<u64> {
        let (table, key, mut count) =
            (session.table(&self.target.table), self.places_of(&self.target.key), 0);
        session.insert(
            &Insertion { table: &table, columns: self.columns(), targets, key: &key },
            &mut |take| {
                rows(&mut |row| {
                    count += 1;
                    take(row)
                })
            },
        )?;
        Ok(count)
    }
}
