//! One transaction in a lake.
//!
//! A load changes a table's definition step by step, as SQL has it. A lake is told the whole shape instead, so the steps
//! add up here, and the plugin gets their sum before the next call that depends on it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jsonmill_runtime::batch::{Batch, Schema};
use jsonmill_runtime::connector::calls::{Call, LakeCall, RejectedRow};
use jsonmill_runtime::driver::{Answer, Peer, lend_folder};
use jsonmill_sdk::connector::{Folder, LakeColumn, LakeMode, ShapedColumn, TableShape};
use jsonmill_sdk::{Field, Type, TypeName};
use serde::de::DeserializeOwned;

use super::books::Books;
use super::column::{LoadColumn, NewTable, Renamings, StoredColumn, spelled};
use super::link::DatabaseLink;
use super::naming::Naming;
use crate::{Error, Result};

/// Dropped without a commit, it leaves the lake as it was. An error gives the cause alone, and the caller adds the place.
pub struct LakeSession {
    pub(super) link: Arc<DatabaseLink>,
    peer: Peer,
    books: Books,
    /// The spelling of each listed table, by its folded name. Folders tell case apart, whatever the format says.
    spellings: BTreeMap<String, String>,
    /// Of the tables that are made or changed. These three go by the plugin's names.
    shapes: BTreeMap<String, TableShape>,
    /// Those whose latest shape the plugin doesn't know yet.
    untold: BTreeSet<String>,
    /// The plugin learns of these last, since one that is made again is only replaced.
    dropped: BTreeSet<String>,
    /// A run that has nothing new makes no commit.
    has_changes: bool,
    /// The plugin's, once it has prepared.
    pub warnings: Vec<String>,
}

/// Some columns of some rows, for the plugin.
pub struct NamedRows {
    pub names: Vec<String>,
    pub batch: Batch,
}

/// The type of a column's values. It fails for one that another program has made, with values that jsonmill lacks.
pub fn type_of(column: &LakeColumn) -> Result<TypeName> {
    match column.column_type {
        Some(column_type) => Ok(TypeName { column_type, digits: column.digits }),
        None => Err(Error::run(format!(
            "the column `{}` has a type whose values jsonmill can't read or write",
            column.name
        ))),
    }
}

fn new_column(column: &LoadColumn) -> ShapedColumn {
    let mut shaped = ShapedColumn::default();
    shaped.name = column.name().to_owned();
    shaped.column_type = Some(column.stored_type());
    shaped.digits = column.field.digits();
    shaped
}

/// How a transaction starts and ends.
impl LakeSession {
    pub(super) fn begin(link: &Arc<DatabaseLink>, folder: &Folder, mode: LakeMode) -> Result<LakeSession> {
        let unopened = |error| Error::run(format!("can't open {}: {error}", link.name));
        let call = Call::Lake(LakeCall::Begin { mode });
        let (peer, text) = link
            .connector
            .retrying(|| {
                let peer = link.peer.lend(&call, lend_folder(folder)?)?.into_peer()?;
                let text: Option<String> = peer.ask(&Call::Lake(LakeCall::Books))?;
                Ok((peer, text))
            })
            .map_err(unopened)?;
        let books = match text {
            Some(text) => Books::parse(&text).map_err(unopened)?,
            None => Books::default(),
        };
        Ok(LakeSession {
            link: link.clone(),
            peer,
            spellings: books.tables.keys().map(|name| (link.naming.folded(name), name.clone())).collect(),
            books,
            shapes: BTreeMap::new(),
            untold: BTreeSet::new(),
            dropped: BTreeSet::new(),
            has_changes: false,
            warnings: Vec::new(),
        })
    }

    pub(super) fn prepare(&mut self) -> Result<()> {
        if !self.has_changes {
            return Ok(());
        }
        for table in std::mem::take(&mut self.dropped) {
            self.ask::<()>(LakeCall::DropTable { table })?;
        }
        self.warnings = self.ask(LakeCall::Prepare)?;
        Ok(())
    }

    pub(super) fn commit(self) -> Result<()> {
        if !self.has_changes {
            return Ok(());
        }
        let call = Call::Lake(LakeCall::Commit { books: self.books.into_text()? });
        if self.link.connector.retrying(|| self.peer.ask::<bool>(&call))? {
            return Ok(());
        }
        self.link.note_rival();
        Err(Error::run("another run has committed to it meanwhile"))
    }

    fn call(&mut self, call: LakeCall, rows: Option<&Batch>) -> Result<Answer> {
        self.link.connector.control.check()?;
        while let Some(table) = self.untold.pop_first() {
            let shape = self.shapes[&table].clone();
            self.send(LakeCall::Reshape { table, shape }, None)?;
        }
        self.send(call, rows)
    }

    fn send(&self, call: LakeCall, rows: Option<&Batch>) -> Result<Answer> {
        // Only `preview` can refuse rows, so any error here is the run's.
        let failed = |error| Error::run(self.link.failed(error));
        self.peer.call(&Call::Lake(call), rows, &[]).map_err(failed)
    }

    fn ask<T: DeserializeOwned>(&mut self, call: LakeCall) -> Result<T> {
        self.call(call, None)?.json().map_err(Error::run)
    }

    pub fn naming(&self) -> Naming {
        self.link.naming
    }

    pub fn books(&self) -> &Books {
        &self.books
    }

    /// The commit stores them.
    pub fn books_mut(&mut self) -> &mut Books {
        self.has_changes = true;
        &mut self.books
    }

    /// The name under which the plugin has a table.
    pub fn table(&self, name: &str) -> String {
        self.spellings.get(&self.link.naming.folded(name)).map_or(name, String::as_str).to_owned()
    }
}

/// The shapes of tables.
impl LakeSession {
    /// `None` if there is no such table.
    pub fn columns(&mut self, name: &str) -> Result<Option<Vec<LakeColumn>>> {
        let table = self.table(name);
        if self.dropped.contains(&table) { Ok(None) } else { self.ask(LakeCall::Columns { table }) }
    }

    /// The columns of these names, which the table must have.
    pub fn columns_named(&mut self, table: &str, names: &[impl AsRef<str>]) -> Result<Vec<LakeColumn>> {
        let all = self.columns(table)?.unwrap_or_default();
        let naming = self.link.naming;
        let by_name = BTreeMap::from_iter(all.iter().map(|column| (naming.folded(&column.name), column)));
        let mut named = Vec::new();
        for name in names.iter().map(AsRef::as_ref) {
            let Some(&column) = by_name.get(&naming.folded(name)) else {
                return Err(Error::run(format!("`{table}` has no column named `{name}`")));
            };
            named.push(column.clone());
        }
        Ok(named)
    }

    /// As `columns`, with each type spelled as a job does.
    pub(super) fn stored_columns(&mut self, table: &str) -> Result<Option<Vec<StoredColumn>>> {
        let stored = |column: LakeColumn| StoredColumn {
            declared: type_of(&column).map(spelled).unwrap_or_default(),
            name: column.name,
        };
        Ok(self.columns(table)?.map(|columns| columns.into_iter().map(stored).collect()))
    }

    pub fn partition_by(&mut self, table: &str) -> Result<Vec<String>> {
        self.ask(LakeCall::PartitionBy { table: self.table(table) })
    }

    /// The shape of a table that exists, for a change.
    fn shape_mut(&mut self, name: &str) -> Result<&mut TableShape> {
        let table = self.table(name);
        if !self.shapes.contains_key(&table) {
            let mut shape = TableShape::default();
            shape.keeps_rows = true;
            shape.partition_by = self.partition_by(name)?;
            for column in self.columns(name)?.unwrap_or_default() {
                let shaped = shape.columns.push_mut(ShapedColumn::default());
                shaped.source = Some(column.name.clone());
                shaped.name = column.name;
                shaped.column_type = column.column_type;
                shaped.digits = column.digits;
            }
            self.shapes.insert(table.clone(), shape);
        }
        self.has_changes = true;
        self.untold.insert(table.clone());
        Ok(self.shapes.entry(table).or_default())
    }

    pub fn create_table(&mut self, new: &NewTable) {
        let table = self.table(new.name);
        let mut shape = TableShape::default();
        shape.columns = new.columns.iter().map(new_column).collect();
        shape.partition_by = new.partition_by.to_vec();
        self.has_changes = true;
        self.dropped.remove(&table);
        self.untold.insert(table.clone());
        self.shapes.insert(table, shape);
    }

    pub fn drop_table(&mut self, table: &str) {
        self.has_changes = true;
        self.dropped.insert(self.table(table));
    }

    pub(super) fn empty_table(&mut self, table: &str) -> Result<u64> {
        let mut any_column = self.columns(table)?.unwrap_or_default();
        any_column.retain(|column| column.column_type.is_some());
        any_column.truncate(1);
        let mut count = 0;
        self.find(table, None, &any_column, &mut |found| {
            count += found.rows() as u64;
            Ok(())
        })?;
        self.shape_mut(table)?.keeps_rows = false;
        Ok(count)
    }

    pub(super) fn add_column(&mut self, table: &str, column: &LoadColumn) -> Result<()> {
        self.shape_mut(table)?.columns.push(new_column(column));
        Ok(())
    }

    pub(super) fn rename_columns(&mut self, table: &str, renamings: Renamings) -> Result<()> {
        if renamings.is_empty() {
            return Ok(());
        }
        let naming = self.link.naming;
        let shape = self.shape_mut(table)?;
        for name in shape.columns.iter_mut().map(|column| &mut column.name).chain(&mut shape.partition_by) {
            if let Some((_, new)) = renamings.iter().find(|(old, _)| naming.is_same(old, name)) {
                name.clone_from(new);
            }
        }
        let mut taken = BTreeSet::new();
        match shape.columns.iter().find(|column| !taken.insert(naming.folded(&column.name))) {
            Some(twice) => Err(Error::run(format!("the table has a column named `{}` already", twice.name))),
            None => Ok(()),
        }
    }

    pub(super) fn retype(&mut self, table: &str, column: &str, to: TypeName) -> Result<()> {
        if let Some(shaped) = self.shape_mut(table)?.columns.iter_mut().find(|shaped| shaped.name == column) {
            shaped.column_type = Some(to.column_type);
            shaped.digits = to.digits;
        }
        Ok(())
    }
}

/// Rows. The SDK's `LakeTransaction` says in which order these may come.
impl LakeSession {
    /// Gives the rows that the plugin refuses, by their places, with its reasons.
    pub fn preview(&mut self, table: &str, rows: &NamedRows) -> Result<Vec<(usize, String)>> {
        let call = LakeCall::Preview { table: self.table(table), names: rows.names.clone() };
        let rejected: Vec<RejectedRow> = self.call(call, Some(&rows.batch))?.json().map_err(Error::run)?;
        let secrets = &self.link.connector.secrets;
        Ok(rejected.iter().map(|row| (row.position as usize, secrets.hide(&row.failure.message))).collect())
    }

    /// Gives these columns of the stored rows that have one of the keys, or without keys of all.
    pub fn find(
        &mut self,
        table: &str,
        keys: Option<&NamedRows>,
        columns: &[LakeColumn],
        each: &mut dyn FnMut(&Batch) -> Result<()>,
    ) -> Result<()> {
        let mut types: Vec<Type> = Vec::new();
        let mut schema = Schema::default();
        for column in columns {
            let column_type = type_of(column)?.column_type;
            types.push(column_type);
            schema.fields.push(Field::new(&column.name, Some(column_type)));
        }
        let call = LakeCall::Find {
            table: self.table(table),
            names: keys.map(|keys| keys.names.clone()),
            columns: columns.iter().map(|column| column.name.clone()).collect(),
        };
        self.call(call, keys.map(|keys| &keys.batch))?;
        loop {
            let answer = self.call(LakeCall::NextRows { types: types.clone() }, None)?;
            let has_more: bool = answer.json().map_err(Error::run)?;
            each(&answer.into_rows(&schema).map_err(Error::run)?)?;
            if !has_more {
                return Ok(());
            }
        }
    }

    /// Gives the text of each stored value of a column.
    pub(super) fn each_value(
        &mut self,
        table: &str,
        column: &str,
        each: &mut dyn FnMut(&str) -> Result<()>,
    ) -> Result<()> {
        let columns = self.columns_named(table, &[column])?;
        let mut json = String::new();
        self.find(table, None, &columns, &mut |found| {
            for value in (0..found.rows()).map(|row| found.columns[0].get(row)) {
                // The text of a JSON string has no quotes, and would be read as other JSON.
                if value.column_type() == Some(Type::Json) {
                    json.clear();
                    value.write_json(&mut json);
                    each(&json)?;
                } else if let Some(text) = value.text() {
                    each(&text)?;
                }
            }
            Ok(())
        })
    }

    /// Gives how many stored rows it has deleted.
    pub fn delete(&mut self, table: &str, keys: &NamedRows) -> Result<u64> {
        let call = LakeCall::Delete { table: self.table(table), names: keys.names.clone() };
        let count: u64 = self.call(call, Some(&keys.batch))?.json().map_err(Error::run)?;
        self.has_changes |= count > 0;
        Ok(count)
    }

    pub fn insert(&mut self, table: &str, rows: &NamedRows) -> Result<()> {
        self.has_changes = true;
        let call = LakeCall::Insert { table: self.table(table), names: rows.names.clone() };
        self.call(call, Some(&rows.batch)).map(drop)
    }
}
