//! What a writer learns of a table before its rows.

use serde::{Deserialize, Serialize};

use crate::{Field, Type};

/// A table on its way into a file.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct OutputTable {
    /// The output's `table`, or else its port's name.
    pub name: String,
    /// As the job has declared them. The values of one without a type come as JSON.
    pub columns: Vec<Field>,
    /// For each column, the narrowest type that holds all of its values exactly.
    pub narrowest_types: Vec<Type>,
    /// How many rows will come.
    pub rows: u64,
    /// So many files wait for this commit that the writer should hold no temporary file open for the table.
    pub is_one_of_many: bool,
}
