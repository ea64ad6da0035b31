//! The columns of a port, and how a job's name finds one of them.

use serde::{Deserialize, Serialize};

use crate::{Error, Field, Result, Type, did_you_mean};

/// Where in an input a column comes from.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ColumnSource {
    Column(usize),
    /// One of the columns that the data decides.
    Member(String),
    /// All of those as one object, less the ones that `except` would select and those named exactly
    /// in `replaced`.
    Members {
        except: Vec<String>,
        replaced: Vec<String>,
    },
}

impl ColumnSource {
    pub fn all_members() -> ColumnSource {
        ColumnSource::Members { except: Vec::new(), replaced: Vec::new() }
    }

    pub fn into_member(self) -> Option<String> {
        if let ColumnSource::Member(name) = self { Some(name) } else { None }
    }
}

/// Whether two names differ at most by case and outer spaces.
pub fn same_name(left: &str, right: &str) -> bool {
    let left = left.trim();
    let right = right.trim();
    if left.is_ascii() && right.is_ascii() {
        left.eq_ignore_ascii_case(right)
    } else {
        left.to_lowercase() == right.to_lowercase()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Schema {
    pub fields: Vec<Field>,
    /// Batches then have one more column: for each row, an object of the columns that the data decides.
    pub open: bool,
}

impl Schema {
    /// The types of a batch's columns, with that of the open ones last.
    pub(crate) fn column_types(&self) -> Vec<Type> {
        let mut types = Vec::from_iter(self.fields.iter().map(Field::column_type));
        if self.open {
            types.push(Type::Json);
        }
        types
    }

    /// The column that a job means by `name`.
    pub fn find(&self, name: &str) -> Result<(ColumnSource, Field)> {
        let found = |index: usize| Ok((ColumnSource::Column(index), self.fields[index].clone()));
        if let Some(index) = self.fields.iter().position(|field| field.name() == name) {
            return found(index);
        }
        let alike: Vec<_> =
            (0..self.fields.len()).filter(|&index| same_name(self.fields[index].name(), name)).collect();
        let problem = match alike[..] {
            [index] => return found(index),
            [] if self.open => return Ok((ColumnSource::Member(name.to_owned()), Field::new(name, None))),
            [] => {
                format!("unknown column `{name}`{}", did_you_mean(name, self.fields.iter().map(Field::name)))
            }
            [first, second, ..] => {
                format!(
                    "`{name}` could be `{}` or `{}`",
                    self.fields[first].name(),
                    self.fields[second].name()
                )
            }
        };
        Err(Error::fail(problem).about(name))
    }

    /// The type of each column of a batch.
    pub fn types(&self) -> impl Iterator<Item = Type> {
        self.fields.iter().map(Field::column_type).chain(self.open.then_some(Type::Json))
    }
}
