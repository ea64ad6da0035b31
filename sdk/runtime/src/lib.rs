//! What jsonmill and its plugins share. Plugin authors use `jsonmill-sdk`, which names the stable part of this crate.
//! All else may change in any release, so the SDK and the host pin its exact version.
//!
//! | Modules | Hold |
//! |---|---|
//! | [`batch`], [`protocol`] | What crosses the boundary: rows in columns, and messages in JSON |
//! | [`driver`] | The host's side of the boundary, which the test kit uses too |
//! | `export` | The plugin's side, which turns those calls into the calls of an author's traits |
//! | the others | The types that an author works with |
//!
//! The author's types are defined here because batches and messages are made of them. A schema is a list of
//! [`Field`]s, and the methods of that lead through [`Conversion`] and [`Document`] to [`Output`] and [`Plan`].
#![warn(missing_docs)]

pub mod batch;
pub mod connector;
mod document;
pub mod driver;
mod error;
mod example;
mod export;
mod failure;
mod field;
mod flow;
pub mod format;
mod host_options;
mod kept_peer;
mod lock;
mod message;
mod options;
mod output;
mod plan;
pub mod protocol;
mod row;
mod rows;
mod saved;
mod secret;
mod step;
mod suggest;
pub mod temporary;
mod value;

pub use document::{Document, DocumentFile, Extracted, Extractor, Slot};
pub use error::{Code, Error, Result};
pub use example::Example;
pub use field::Field;
pub use lock::lock;
pub use options::{Literal, ShortOr, read_options};
pub use output::{Cells, NewRow, Output};
pub use plan::{Column, Columns, DocumentColumn, Plan, Port, Settings, SideInput, parse_path};
pub use row::{Origin, Row};
pub use rows::{ColumnValues, Rows};
pub use saved::Saved;
pub use secret::declare_secret;
pub use step::Step;
pub use suggest::{did_you_mean, suggest_near_name};
pub use value::{Cell, Conversion, Digits, JsonText, Type, TypeName, Value, Zone};

/// What [`register!`] expands to.
#[doc(hidden)]
pub mod __private {
    pub use inventory;

    pub use crate::export::Registration;
}
