//! Tables and their rows, as the host and a [`LakeTransaction`](super::LakeTransaction) tell each other of them.

use jsonmill_abi::Origin;
use serde::{Deserialize, Serialize};

use crate::batch::{Array, Batch, Builder};
use crate::{Digits, Error, Result, Type, Value};

/// A column of a table in a lake. Start from [`new`](Self::new) and set its fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct LakeColumn {
    /// Its name.
    pub name: String,
    /// The type that a [`ShapedColumn`] has given it, however it is stored. For a column that another program has
    /// made, it is the type that holds its values, or `None` if there is none.
    pub column_type: Option<Type>,
    /// If it is a `decimal(p,s)`. A plain `bignumber` has none, since it takes any number.
    pub digits: Option<Digits>,
    /// The plugin must [see](super::LakeTransaction::preview) all its new values before the first is inserted, because
    /// it may refuse some, or chooses by them how to store the column.
    pub is_previewed: bool,
}

impl LakeColumn {
    /// One that takes any value of its type.
    pub fn new(name: &str, column_type: Option<Type>) -> LakeColumn {
        LakeColumn { name: name.to_owned(), column_type, ..LakeColumn::default() }
    }
}

/// What a table is to be. Start from the default and set its fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct TableShape {
    /// All its columns, in order.
    pub columns: Vec<ShapedColumn>,
    /// The names of those by which it is partitioned. If it keeps its rows, they are the columns that they were.
    pub partition_by: Vec<String>,
    /// Otherwise it has no stored rows, though it may have had some.
    pub keeps_rows: bool,
}

/// A column of a [`TableShape`]. Start from the default and set its fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ShapedColumn {
    /// Its name.
    pub name: String,
    /// The column of the table that it has been until now. Without one it is new, and null in the stored rows.
    ///
    /// With the type and digits of that column, it stays stored as it is. With others, its values become what a
    /// [`StoredConversion`](super::StoredConversion) makes of them.
    pub source: Option<String>,
    /// It is `None` only if that of its source is.
    pub column_type: Option<Type>,
    /// If it is a `decimal(p,s)`.
    pub digits: Option<Digits>,
}

/// Some columns of some rows, from the host.
#[derive(Clone)]
pub struct LakeRows {
    pub(crate) names: Vec<String>,
    pub(crate) count: usize,
    pub(crate) values: Vec<Array>,
}

impl LakeRows {
    /// For a test of a lake. Each row has a value for each column.
    pub fn new(columns: &[(&str, Type)], rows: &[&[Value]]) -> LakeRows {
        let mut values = Vec::new();
        for (column, &(_, column_type)) in columns.iter().enumerate() {
            values.push(Array::from_values(column_type, rows.iter().map(|row| row[column])));
        }
        let names = columns.iter().map(|&(name, _)| name.to_owned()).collect();
        LakeRows { names, count: rows.len(), values }
    }

    /// Those of its columns, as the table spells them.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// How many rows it has.
    pub fn count(&self) -> usize {
        self.count
    }

    /// One value.
    ///
    /// # Panics
    ///
    /// If there is no such row or column.
    #[inline]
    pub fn get(&self, row: usize, column: usize) -> Value<'_> {
        self.values[column].get(row)
    }

    /// The values of one column.
    ///
    /// # Panics
    ///
    /// If there is no such column.
    #[inline]
    pub fn column(&self, column: usize) -> impl ExactSizeIterator<Item = Value<'_>> {
        let values = &self.values[column];
        (0..self.count).map(move |row| values.get(row))
    }
}

/// Takes the rows of a search, by rows or by columns. In the end each column must have as many values.
pub struct FoundRows {
    types: Vec<Type>,
    builders: Vec<Builder>,
}

impl FoundRows {
    pub(crate) fn new(types: &[Type]) -> FoundRows {
        FoundRows { types: types.to_vec(), builders: types.iter().copied().map(Builder::new).collect() }
    }

    /// Adds a value to the column that has this place among those of the search.
    #[inline]
    pub fn push(&mut self, column: usize, value: Value) -> Result<()> {
        let Some(&wanted) = self.types.get(column) else {
            return Err(Error::fail(format!("the search has no column {column}")));
        };
        if value.column_type().is_some_and(|given| given != wanted) {
            return Err(Error::fail(format!("column {column} of the search takes only {}", wanted.name())));
        }
        self.builders[column].push(value);
        Ok(())
    }

    /// The host checks that the columns have one length.
    pub(crate) fn finish(mut self) -> Batch {
        let columns = Vec::from_iter(self.builders.iter_mut().map(Builder::finish));
        let rows = columns.first().map_or(0, |column| column.0.rows);
        Batch { origins: vec![Origin::default(); rows].into(), columns }
    }
}
