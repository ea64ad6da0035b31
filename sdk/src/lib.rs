//! Write a jsonmill plugin: an options struct, the [`Step`] trait and [`register!`].
//!
//! ```
//! use jsonmill_sdk::prelude::*;
//!
//! /// Counts the words of a column.
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Options {
//!     /// The column that holds the text.
//!     column: String,
//! }
//!
//! #[derive(Clone)]
//! struct Words(Column, Port);
//!
//! impl Step for Words {
//!     type Options = Options;
//!
//!     fn plan(options: Options, plan: &mut Plan) -> Result<Self> {
//!         let port = plan.port("output", Columns::input().with("words", Type::Integer))?;
//!         Ok(Words(plan.column(&options.column)?, port))
//!     }
//!
//!     fn row(&mut self, row: &Row, out: &mut Output) -> Result<()> {
//!         let words = row.get(self.0).text().map(|text| text.split_whitespace().count());
//!         out.emit(self.1, [words])
//!     }
//! }
//!
//! register!("words", Words);
//!
//! let ports = jsonmill_sdk::testing::run("words", "column = 'title'", r#"{"title": "a b"}"#).unwrap();
//! assert_eq!(ports.rows("output"), [r#"{"title":"a b","words":2}"#]);
//! ```
//!
//! A library loads in every later 1.x host, and in an earlier one unless it uses what that lacks.
#![warn(missing_docs)]

#[doc(hidden)]
pub mod batch;
pub mod connector;
mod document;
#[doc(hidden)]
pub mod driver;
mod error;
mod example;
mod export;

mod options;
mod output;
mod plan;
#[doc(hidden)]
pub mod protocol;
mod row;
mod rows;
mod secret;
pub mod spill;
mod step;
mod suggest;
mod template;
pub mod testing;
mod value;

pub use document::{Document, Extracted, Extractor, Slot};
pub use error::{Code, Error, Result};
pub use example::Example;
pub use jsonmill_json as json;
pub use options::{Literal, ShortOr, read_options};
pub use output::{Cells, NewRow, Output};
pub use plan::{Column, Columns, DocumentColumn, Field, Plan, Port, Settings, SideInput, parse_path};
pub use row::{Origin, Row};
pub use rows::{ColumnValues, Rows};
pub use secret::declare_secret;
pub use step::Step;
pub use suggest::did_you_mean;
pub use template::{TemplatePart, parse_template};
pub use value::{Cell, Conversion, Digits, JsonText, Type, TypeName, Value, Zone};

/// What nearly every plugin needs.
pub mod prelude {
    pub use crate::json::{Kind, Node, Path};
    pub use crate::{
        Cell, Code, Column, Columns, Conversion, Document, DocumentColumn, Error, Example, Extractor,
        JsonText, Origin, Output, Plan, Port, Result, Row, Rows, Step, Type, Value, parse_path, register,
    };
}

#[doc(hidden)]
pub mod __private {
    pub use inventory;

    pub use crate::export::Registration;
}
