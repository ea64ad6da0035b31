//! One transaction in a place that keeps tables, with all that a load asks of every such place.

use std::collections::HashMap;

use jsonmill_sdk::connector::{Abilities, Reactions, TableFacts};

use super::column::{LoadColumn, NewTable, Renamings, StoredColumn, StoredTable, TypeChange, spelled};
use super::lake_session::LakeSession;
use super::link::DatabaseLink;
use super::naming::Naming;
use super::sql_session::SqlSession;
use crate::{Error, Result};

/// Dropped without a commit, it is rolled back. The two kinds differ in how rows are merged, and in where the ledger
/// and the states are, so the code for those matches on it.
pub enum TableSession {
    Sql(SqlSession),
    Lake(LakeSession),
}

/// How a transaction ends.
impl TableSession {
    /// Keeps no file open that it needn't, since many others may wait with it.
    pub fn rest(&mut self) -> Result<()> {
        match self {
            Self::Sql(sql) => sql.rest(),
            Self::Lake(_) => Ok(()),
        }
    }

    /// Does all that can fail and doesn't show yet.
    pub fn prepare(&mut self) -> Result<()> {
        match self {
            Self::Sql(sql) => sql.prepare(),
            Self::Lake(lake) => lake.prepare().map_err(|error| Error::writing(&lake.link.name, error)),
        }
    }

    /// After `prepare`, if the commit must outlast a loss of power. A lake's always does.
    pub fn sync(&mut self) -> Result<()> {
        match self {
            Self::Sql(sql) => sql.sync(),
            Self::Lake(_) => Ok(()),
        }
    }

    pub fn commit(self) -> Result<()> {
        match self {
            Self::Sql(sql) => sql.commit(),
            Self::Lake(lake) => {
                let name = lake.link.name.clone();
                lake.commit().map_err(|error| Error::writing(name, error))
            }
        }
    }
}

/// Names and types.
impl TableSession {
    fn link(&self) -> &DatabaseLink {
        match self {
            Self::Sql(sql) => &sql.link,
            Self::Lake(lake) => &lake.link,
        }
    }

    pub fn abilities(&self) -> &Abilities {
        &self.link().abilities
    }

    pub fn naming(&self) -> Naming {
        self.link().naming
    }

    /// The same for all spellings of a name that the database takes for one.
    pub fn folded(&self, name: &str) -> String {
        self.naming().folded(name)
    }

    pub fn is_same_name(&self, left: &str, right: &str) -> bool {
        self.naming().is_same(left, right)
    }

    pub fn is_among(&self, name: &str, names: impl IntoIterator<Item = impl AsRef<str>>) -> bool {
        self.naming().is_among(name, names)
    }

    /// What [`StoredColumn::declared`] will be for a new column.
    pub fn declared(&self, column: &LoadColumn, is_key: bool) -> String {
        match self {
            Self::Sql(sql) => sql.declared(column, is_key),
            Self::Lake(_) => spelled(column.type_name()),
        }
    }

    /// Whether timestamps are kept as text, of which one instant has several spellings.
    pub fn spells_timestamps(&self) -> bool {
        matches!(self, Self::Sql(sql) if sql.spells_timestamps())
    }
}

/// What tables there are, and who may change them.
impl TableSession {
    pub fn has_table(&mut self, table: &str) -> Result<bool> {
        Ok(self.columns(table, &[])?.is_some())
    }

    /// For each name, the column of the table that it stands for. `None` if there is no such table.
    pub fn columns(&mut self, table: &str, names: &[&str]) -> Result<Option<StoredTable>> {
        // The data may have decided some of the names, so planning has not seen them all.
        if !names.is_empty() {
            self.link().check_names(table, names)?;
        }
        let all = match self {
            Self::Sql(sql) => sql.stored_columns(table)?,
            Self::Lake(lake) => lake.stored_columns(table)?,
        };
        let Some(all) = all else { return Ok(None) };
        let by_name: HashMap<String, &StoredColumn> =
            all.iter().map(|column| (self.folded(&column.name), column)).collect();
        let found = names.iter().map(|name| by_name.get(&self.folded(name)).copied().cloned()).collect();
        Ok(Some(StoredTable { found, all_names: all.into_iter().map(|column| column.name).collect() }))
    }

    /// Describes a table that exists. A lake's has no keys, indexes or triggers.
    pub fn inspect(&mut self, table: &str) -> Result<TableFacts> {
        match self {
            Self::Sql(sql) => sql.inspect(table),
            Self::Lake(_) => Ok(TableFacts::default()),
        }
    }

    /// The children that release 1.1 has made for a table in a plain `tabulate`, as far as the database can tell.
    pub fn unlisted_children(&mut self, table: &str) -> Result<Vec<String>> {
        match self {
            Self::Sql(sql) => sql.unlisted_children(table),
            Self::Lake(_) => Ok(Vec::new()),
        }
    }

    /// Waits until no other transaction has the turn of this name, and keeps it until this one ends. In a lake nobody
    /// waits: the later of two commits fails, and its work is done again.
    pub fn take_turn(&mut self, name: &str) -> Result<()> {
        match self {
            Self::Sql(sql) => sql.take_turn(name),
            Self::Lake(_) => Ok(()),
        }
    }

    /// Whether a column has anything but nulls.
    pub fn has_values(&mut self, table: &str, column: &str) -> Result<bool> {
        match self {
            Self::Sql(sql) => sql.has_values(table, column),
            Self::Lake(lake) => {
                let mut has_any = false;
                lake.each_value(table, column, &mut |_| {
                    has_any = true;
                    Ok(())
                })?;
                Ok(has_any)
            }
        }
    }

    /// Gives the text of each value of a column, nulls aside. A SQL database gives it only once.
    pub fn each_value(
        &mut self,
        table: &str,
        column: &str,
        each: &mut dyn FnMut(&str) -> Result<()>,
    ) -> Result<()> {
        match self {
            Self::Sql(sql) => sql.each_value(table, column, each),
            Self::Lake(lake) => lake.each_value(table, column, each),
        }
    }
}

/// Changes to the definitions of tables.
impl TableSession {
    pub fn create_table(&mut self, table: &NewTable) -> Result<()> {
        match self {
            Self::Sql(sql) => sql.create_table(table)?,
            Self::Lake(lake) => lake.create_table(table),
        }
        Ok(())
    }

    pub fn drop_table(&mut self, table: &str) -> Result<()> {
        match self {
            Self::Sql(sql) => sql.drop_table(table)?,
            Self::Lake(lake) => lake.drop_table(table),
        }
        Ok(())
    }

    /// Gives how many rows it has deleted.
    pub fn empty_table(&mut self, table: &str) -> Result<u64> {
        match self {
            Self::Sql(sql) => sql.empty_table(table),
            Self::Lake(lake) => lake.empty_table(table),
        }
    }

    pub fn add_column(&mut self, table: &str, column: &LoadColumn) -> Result<()> {
        match self {
            Self::Sql(sql) => sql.add_column(table, column),
            Self::Lake(lake) => lake.add_column(table, column),
        }
    }

    /// Has a child's rows be found by these columns without a look at all the others, where there are indexes.
    pub fn index_link(&mut self, table: &str, columns: &[String]) -> Result<()> {
        match self {
            Self::Sql(sql) => sql.index_link(table, columns),
            Self::Lake(_) => Ok(()),
        }
    }

    pub fn rename_table(&mut self, old: &str, new: &str) -> Result<()> {
        match self {
            Self::Sql(sql) => sql.rename_table(old, new),
            // Its name is its folder's, which a store can't move and its readers still know.
            Self::Lake(_) => Err(Error::run(format!(
                "`{old}` can't get this name, since a table in a lake keeps the one that it has"
            ))),
        }
    }

    pub fn rename_columns(&mut self, table: &str, renamings: Renamings) -> Result<()> {
        match self {
            Self::Sql(sql) => sql.rename_columns(table, renamings),
            Self::Lake(lake) => lake.rename_columns(table, renamings),
        }
    }

    /// Converts a column whose values are known to convert exactly.
    pub fn retype(&mut self, table: &str, change: &TypeChange) -> Result<()> {
        match self {
            Self::Sql(sql) => sql.retype(table, change),
            Self::Lake(lake) => lake.retype(table, &change.stored.name, change.to.type_name()),
        }
    }

    /// Says what the changes that follow may set off, in a database that leaves the choice.
    pub fn react_with(&mut self, reactions: Reactions) -> Result<()> {
        match self {
            Self::Sql(sql) => sql.react_with(reactions),
            Self::Lake(_) => Ok(()),
        }
    }
}
