//! JSON without value trees.
//!
//! A [`Scanner`] validates a text once and notes where each value lies. [`Node`]s point into that
//! text, so numbers keep their digits and strings their escapes. [`Path`] is JSONPath (RFC 9535) and
//! [`Pointer`] is JSON Pointer (RFC 6901).
//!
//! ```
//! use jsonmill_json::{Path, Scanner};
//!
//! let mut scanner = Scanner::new();
//! let root = scanner.scan(r#"{"prices": [1.10, 2.50]}"#).unwrap();
//! let found = Path::parse("$.prices[?@ > 2]").unwrap().matches(root);
//! assert_eq!(found[0].source(), "2.50");
//! ```
#![warn(missing_docs)]

mod decimal;
mod error;
pub mod json5;
mod machine_number;
mod memo;
mod node;
mod path;
mod pointer;
mod scan;
mod tape;
pub mod text;
mod untyped;

pub use decimal::Decimal;
pub use error::{Fault, SyntaxError};
pub use machine_number::{exact_float, plain_integer};
pub use node::{Children, Key, Kind, Node};
pub use path::{Answer, Ending, Filter, Path, PathError, PathSet, Question, Resolved, Segment};
pub use pointer::{Place, Pointer};
pub use scan::{Boundary, DEFAULT_DEPTH, Scanned, Scanner, Summary, Vector};
pub use untyped::compare_untyped;
