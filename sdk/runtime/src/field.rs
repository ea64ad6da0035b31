//! What is known of a column before any row flows.

use serde::{Deserialize, Serialize};

use crate::{Conversion, Digits, Type};

/// The name and type of a column.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Field {
    name: String,
    #[serde(rename = "type")]
    column_type: Type,
    /// A `json` column for which no type was asked.
    #[serde(default)]
    untyped: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    digits: Option<Digits>,
    /// A `string` column for which no type was asked.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    untyped_text: bool,
}

impl Field {
    #[doc(hidden)]
    pub fn new(name: impl Into<String>, column_type: Option<Type>) -> Field {
        Field {
            name: name.into(),
            column_type: column_type.unwrap_or(Type::Json),
            untyped: column_type.is_none(),
            digits: None,
            untyped_text: false,
        }
    }

    #[doc(hidden)]
    pub fn converted(name: impl Into<String>, conversion: &Conversion) -> Field {
        Field {
            digits: conversion.digits,
            untyped_text: conversion.is_untyped_text(),
            ..Field::new(name, conversion.target())
        }
    }

    #[doc(hidden)]
    pub fn renamed(&self, name: impl Into<String>) -> Field {
        Field { name: name.into(), ..self.clone() }
    }

    /// Its shape, if it is a `decimal(p,s)`.
    pub fn digits(&self) -> Option<Digits> {
        self.digits
    }

    /// Its type, as a job would spell it.
    pub fn type_name(&self) -> String {
        self.digits.map_or_else(|| self.column_type.name().to_owned(), |digits| digits.to_string())
    }

    /// The name, as the input spells it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The type of its values.
    pub fn column_type(&self) -> Type {
        self.column_type
    }

    /// The type, unless it is a `json` column for which none was asked.
    pub fn declared_type(&self) -> Option<Type> {
        (!self.untyped).then_some(self.column_type)
    }

    /// Whether it is a `string` column for which no type was asked, as those of a CSV file are. A step that
    /// orders its values goes by [`compare_untyped`](jsonmill_json::compare_untyped) or
    /// [`Value::write_untyped_key`](crate::Value::write_untyped_key).
    pub fn is_untyped_text(&self) -> bool {
        self.untyped_text
    }

    /// For declaring an output column that is just like this one.
    ///
    /// If this is a `json` column without a declared type, a `&str` written to that column becomes a
    /// JSON string; with `type = "json"` it is read as JSON text. Write a [`JsonText`](crate::JsonText)
    /// to mean JSON in both.
    pub fn conversion(&self) -> Conversion {
        if self.untyped_text {
            return Conversion::untyped_text();
        }
        let mut conversion = self.declared_type().map_or_else(Conversion::untyped, Conversion::from);
        conversion.digits = self.digits;
        conversion
    }
}
