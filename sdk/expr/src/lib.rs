//! SQL expressions with exact numbers, for jsonmill plugins.
//!
//! A [`Compiler`] checks and types a step's expressions while it is planned. For each row, the
//! [`Evaluator`] opens a [`Scope`], which visits each JSON column once for all of them.
//!
//! Inside, `syntax` parses the text, `compile` types it into the nodes of `tree` by the declarations in `functions`,
//! and `evaluate` or `by_columns` computes those. `total` has the aggregate functions, and `exact` the arithmetic.
//!
//! ```
//! use jsonmill_expr::{Compiler, Evaluator, Expression};
//! use jsonmill_sdk::prelude::*;
//!
//! /// Adds a computed column.
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Options {
//!     expr: String,
//! }
//!
//! #[derive(Clone)]
//! struct Compute(Expression, Evaluator, Port);
//!
//! impl Step for Compute {
//!     type Options = Options;
//!
//!     fn plan(options: Options, plan: &mut Plan) -> Result<Self> {
//!         let mut compiler = Compiler::default();
//!         let expression = compiler.compile(&options.expr, plan)?;
//!         let port = plan.port("output", Columns::new().with("result", expression.conversion()))?;
//!         Ok(Compute(expression, compiler.finish(), port))
//!     }
//!
//!     fn row(&mut self, row: &Row, out: &mut Output) -> Result<()> {
//!         out.emit(self.2, [self.1.enter(row)?.evaluate(&self.0)?])
//!     }
//! }
//!
//! register!("compute", Compute);
//!
//! let ports = jsonmill_sdk::testing::run("compute", "expr = 'price * 3'", r#"{"price": 19.90}"#).unwrap();
//! assert_eq!(ports.rows("output"), [r#"{"result":59.70}"#]);
//! ```
#![warn(missing_docs)]

mod by_columns;
mod compile;
mod evaluate;
mod exact;
mod functions;
mod memory;
mod syntax;
mod total;
mod tree;
mod types;
mod window;

pub use by_columns::ColumnEvaluator;
pub use compile::Compiler;
pub use evaluate::{Evaluator, Scope};
pub use exact::Exact;
pub use functions::{Function, GROUPS, Group};
pub use total::{PlainOperand, Tally, Total};
pub use tree::{Expression, Local};
pub use window::{Neighbour, WindowCall, WindowExpression, WindowFunction};
