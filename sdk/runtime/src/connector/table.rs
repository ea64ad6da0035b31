//! Tables and their rows, as the host and a [`Transaction`](super::Transaction) tell each other of them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::batch::Array;
use crate::{Type, Value};

/// A column in the database.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TableColumn {
    /// Its name.
    pub name: String,
    /// Its SQL type.
    pub declared: String,
}

/// What a table has beside its columns and rows. Start from the default and set its fields.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct TableFacts {
    /// The plain names of the columns of its primary key.
    pub key: Vec<String>,
    /// All else that dropping it would lose, each in words such as "the index `by_day`". Foreign keys go in
    /// `referred`, and indexes whose names start with `_jsonmill_` are left out.
    pub additions: Vec<String>,
    /// The plain names of the tables that its foreign keys lead to.
    pub referred: Vec<String>,
    /// The plain names of the other tables with a foreign key to it.
    pub referrers: Vec<String>,
    /// By column: its collation as SQL, if that can find two different texts equal.
    pub collations: BTreeMap<String, String>,
}

/// What a change of rows sets off.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reactions {
    /// For changes that leave each row what it was, such as a new spelling of its values.
    Nothing,
    /// The default. The foreign keys between the job's own tables hold anyway, and checking them would cost time.
    Triggers,
    /// A foreign key that jsonmill hasn't made leads to or from the tables.
    TriggersAndForeignKeys,
}

/// The job's column from which the values of a table's column come.
#[derive(Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RowField {
    /// As the job spells it.
    pub name: String,
    /// The type that the job declares, or else the narrowest that holds all values.
    pub column_type: Type,
    /// The job declares none. Its values then come as JSON, unless the input is text.
    pub is_untyped: bool,
}

impl RowField {
    /// For a host, or a test of a database.
    pub fn new(name: &str, column_type: Type, is_untyped: bool) -> RowField {
        RowField { name: name.to_owned(), column_type, is_untyped }
    }
}

/// Rows to insert.
pub struct TableRows {
    pub(crate) count: usize,
    pub(crate) values: Vec<Array>,
    pub(crate) fields: Vec<RowField>,
    pub(crate) key: Vec<usize>,
}

impl TableRows {
    /// Each row's values, in the order of the columns.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = impl Iterator<Item = Value<'_>>> {
        (0..self.count).map(|row| self.values.iter().map(move |column| column.get(row)))
    }

    /// One value.
    ///
    /// # Panics
    ///
    /// If there is no such row or column.
    pub fn get(&self, row: usize, column: usize) -> Value<'_> {
        self.values[column].get(row)
    }

    /// For each column, where its values come from.
    pub fn fields(&self) -> &[RowField] {
        &self.fields
    }

    /// The places of the columns by which a message can name a row. There may be none.
    pub fn key(&self) -> &[usize] {
        &self.key
    }
}
