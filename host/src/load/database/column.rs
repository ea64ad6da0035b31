//! Columns as a load brings them, and as a table has them.

use jsonmill_sdk::{Field, Type};

use crate::arrow::Storage;

/// A column of rows to write, with a type that holds all of its values.
pub type Column = (Field, Storage);

/// What a table has.
pub struct Stored {
    /// For each name that was asked about.
    pub found: Vec<Option<StoredColumn>>,
    pub all_names: Vec<String>,
}

#[derive(Clone)]
pub struct StoredColumn {
    pub name: String,
    /// Its SQL type.
    pub declared: String,
}

/// The type of the values that a column holds once they are stored.
pub fn stored_type((field, storage): &Column) -> Type {
    match (field.declared_type(), storage) {
        (Some(declared), _) => declared,
        (None, Storage::As(narrowed)) => *narrowed,
        (None, Storage::Decimal(..)) => Type::BigNumber,
    }
}

/// A column of one of our own tables.
pub fn plain_column(name: &str, column_type: Type) -> Column {
    (Field::new(name, Some(column_type)), Storage::As(column_type))
}
