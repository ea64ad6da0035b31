//! Columns as a load brings them, and as a table has them.

use jsonmill_sdk::{Field, Type, TypeName};

use crate::arrow::Storage;

/// A column of rows to write.
#[derive(Clone)]
pub struct LoadColumn {
    pub field: Field,
    /// A type that holds all of its values.
    pub storage: Storage,
}

impl LoadColumn {
    /// One with a declared type.
    pub fn plain(name: &str, column_type: Type) -> LoadColumn {
        LoadColumn { field: Field::new(name, Some(column_type)), storage: Storage::As(column_type) }
    }

    /// One without, whose values fit this type.
    pub fn untyped(name: &str, narrowest: Type) -> LoadColumn {
        LoadColumn { field: Field::new(name, None), storage: Storage::As(narrowest) }
    }

    pub fn name(&self) -> &str {
        self.field.name()
    }

    pub fn is_untyped(&self) -> bool {
        self.field.declared_type().is_none()
    }

    /// The type of the values that it holds once they are stored.
    pub fn stored_type(&self) -> Type {
        self.field.declared_type().unwrap_or(match self.storage {
            Storage::As(narrowest) => narrowest,
            Storage::Decimal(..) => Type::BigNumber,
        })
    }

    /// That type, with the digits of a `decimal(p,s)`.
    pub fn type_name(&self) -> TypeName {
        TypeName { column_type: self.stored_type(), digits: self.field.digits() }
    }
}

/// The columns of a table that exists.
pub struct StoredTable {
    /// For each name that was asked about.
    pub found: Vec<Option<StoredColumn>>,
    pub all_names: Vec<String>,
}

#[derive(Clone)]
pub struct StoredColumn {
    pub name: String,
    /// Its SQL type. In a lake it is the type as a job spells it, or empty if there is no such one.
    pub declared: String,
}

/// A table to make.
pub struct NewTable<'a> {
    pub name: &'a str,
    pub columns: &'a [LoadColumn],
    pub key: &'a [String],
    pub foreign_key: Option<ForeignKey<'a>>,
    pub partition_by: &'a [String],
}

/// How a child's rows name the key of their parent.
pub struct ForeignKey<'a> {
    pub own: &'a [String],
    pub parent: &'a str,
    pub parents: &'a [String],
}

pub struct TypeChange<'a> {
    pub stored: &'a StoredColumn,
    pub from: Type,
    pub to: &'a LoadColumn,
    pub is_key: bool,
}

/// Old and new names of columns.
pub type Renamings<'r> = &'r [&'r (String, String)];

/// As a job spells it.
pub fn spelled(name: TypeName) -> String {
    match name.digits {
        Some(digits) => digits.to_string(),
        None => name.column_type.name().to_owned(),
    }
}
