//! How a table's stored columns become those of its next version.

use std::sync::Arc;

use delta_kernel::arrow::array::{ArrayRef, new_null_array};
use delta_kernel::arrow::datatypes::DataType;
use jsonmill_sdk::connector::TableShape;
use jsonmill_sdk::{Error, Result};

use crate::layout::{DeltaColumn, Layout};
use crate::values::{convert, shortest_texts};

#[derive(Clone)]
pub struct Reshaping {
    pub old: Arc<Layout>,
    pub new: Layout,
    /// For each new column, its place among the old ones.
    sources: Vec<Option<usize>>,
    pub keeps_rows: bool,
}

impl Reshaping {
    pub fn new(old: &Arc<Layout>, shape: &TableShape) -> Result<Reshaping> {
        let mut new = Layout { columns: Vec::new(), partition_by: shape.partition_by.clone() };
        let mut sources = Vec::new();
        for shaped in &shape.columns {
            let source = shaped.source.as_deref().map(|name| old.place_of(name)).transpose()?;
            new.columns.push(DeltaColumn::shaped(shaped, source.map(|place| &old.columns[place]))?);
            sources.push(source);
        }
        if !new.partition_by.is_empty() && new.data_columns().next().is_none() {
            return Err(Error::fail("`partition_by` names all its columns, and Delta needs one more"));
        }
        Ok(Reshaping { old: old.clone(), new, sources, keeps_rows: shape.keeps_rows })
    }

    pub fn source(&self, place: usize) -> Option<&DeltaColumn> {
        Some(&self.old.columns[self.sources[place]?])
    }

    /// The values of a new column, from those of its source.
    pub fn carry(&self, place: usize, stored: Option<&ArrayRef>, rows: usize) -> Result<ArrayRef> {
        let column = &self.new.columns[place];
        let (Some(source), Some(stored)) = (self.source(place), stored) else {
            return Ok(new_null_array(&column.arrow_type, rows));
        };
        let mut stored = stored.clone();
        // The zeros that pad a big number to its column's places were never a part of it.
        if source.is_bignumber() && column.arrow_type == DataType::Utf8 {
            stored = shortest_texts(stored);
        }
        convert(&stored, source.value_type, column.value_type, &column.arrow_type)
            .map_err(|error| column.blame(error))
    }

    /// The names of the big numbers that readers have known as numbers, and will now get as text.
    pub fn numbers_turned_to_text(&self) -> Vec<&str> {
        let mut names = Vec::new();
        for (place, column) in self.new.columns.iter().enumerate() {
            let old = self.source(place).or_else(|| self.old.column(column.name()));
            let was_number = old.is_some_and(|old| old.arrow_type.is_numeric());
            if was_number && column.is_bignumber() && !column.arrow_type.is_numeric() {
                names.push(column.name());
            }
        }
        names
    }

    pub fn changes_partitions(&self) -> bool {
        let is_changed = |name: &String| self.old.column(name) != self.new.column(name);
        self.old.partition_by != self.new.partition_by || self.new.partition_by.iter().any(is_changed)
    }

    /// Whether the stored files can't serve the new columns. They can if columns are only added. One that is taken out
    /// must go from the files too, or a later column of its name would show its values.
    pub fn needs_new_files(&self) -> bool {
        let mut unchanged = 0;
        for (place, column) in self.new.columns.iter().enumerate() {
            match self.source(place) {
                Some(source) if source != column => return true,
                Some(_) => unchanged += 1,
                None => {}
            }
        }
        unchanged < self.old.columns.len() || self.new.partition_by != self.old.partition_by
    }
}
