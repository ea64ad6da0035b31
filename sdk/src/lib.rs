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
//! # What to read first
//!
//! | To | Use |
//! |---|---|
//! | Write a step | [`Step`], [`register!`] |
//! | Declare what it reads and writes | [`Plan`], [`Columns`], [`Type`] |
//! | Read a row | [`Row`], [`Value`], [`Document`], [`parse_path`] |
//! | Write a row | [`Output`] |
//! | Reject a row, or fail the job | [`Error`], [`Code`] |
//! | Remember across runs | [`Plan::restored`], [`Step::save`] |
//! | Call out | [`Plan::has_effects`], [`Error::transient`] |
//! | Document and test it | [`Example`], [`testing`] |
//! | Write a source, sink, database or store | [`connector`] |
//! | Read or write a file format | [`format`](mod@format) |
//!
//! [`prelude`] has what a step needs. The rest can wait until you need it:
//!
//! | For | Use |
//! |---|---|
//! | Options that name a type or take any value | [`Conversion`], [`TypeName`], [`Literal`], [`ShortOr`], [`parse_template`] |
//! | A second input | [`SideInput`] |
//! | What the clones of a step share | [`lock`] |
//! | More state than memory holds | [`spill`] |
//! | A document larger than memory that the plugin fetches itself | [`DocumentFile`] |
//! | Speed | [`Extractor`], [`Rows`], [`ColumnValues`], [`NewRow`] |
//!
//! A library loads in the jsonmill of its SDK's release, and in every later 1.x.
#![warn(missing_docs)]

pub mod spill;
mod template;
pub mod testing;

pub use jsonmill_json as json;
// This list is the promise to authors. The rest of the runtime may change in any release.
pub use jsonmill_runtime::{
    Cell, Cells, Code, Column, ColumnValues, Columns, Conversion, Digits, Document, DocumentColumn,
    DocumentFile, Error, Example, Extracted, Extractor, Field, JsonText, Literal, NewRow, Origin, Output,
    Plan, Port, Result, Row, Rows, Saved, Settings, ShortOr, SideInput, Slot, Step, Type, TypeName, Value,
    Zone, connector, declare_secret, did_you_mean, format, lock, parse_path, read_options, register,
    suggest_near_name,
};
pub use template::{TemplatePart, parse_template};

/// What nearly every plugin needs.
pub mod prelude {
    pub use crate::json::{Kind, Node, Path};
    pub use crate::{
        Cell, Code, Column, Columns, Conversion, Document, DocumentColumn, Error, Example, Extractor,
        JsonText, Origin, Output, Plan, Port, Result, Row, Rows, Saved, Step, Type, Value, parse_path,
        register,
    };
}
