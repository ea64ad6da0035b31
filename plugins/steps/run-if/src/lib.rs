//! The step `run-if`, which sends each row one way or the other.
//!
//! The condition is SQL (`where`), or a JSONPath filter (`when`), which `filter` evaluates.

mod filter;

use filter::RowFilter;
use jsonmill_expr::{Compiler, Evaluator, Expression};
use jsonmill_sdk::prelude::*;
use schemars::JsonSchema;
use serde::Deserialize;

/// The host keeps the step of this name under `--no-builtin-plugins`, and tests rows with it.
pub const NAME: &str = "run-if";

/// Sends each row to the port `then` or `else`, and skips the branch that gets none.
///
/// A skipped step doesn't run, and a skipped output is neither created nor touched.
#[derive(Deserialize, JsonSchema)]
struct Options {
    /// An SQL condition. Null goes to `else`.
    r#where: Option<String>,
    /// In place of `where`: a JSONPath filter expression, in which `@` is the row and `$` the job's variables.
    when: Option<String>,
    /// `false` makes it a plain filter, whose empty outputs are written. Default: true.
    skip: Option<bool>,
    /// `reject` makes it an assertion: the other rows are rejected as `no_match`.
    r#else: Option<Else>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Else {
    Reject,
}

#[derive(Clone)]
struct RunIf {
    /// The condition as the job spells it.
    source: String,
    condition: Condition,
    then: Port,
    /// `None` rejects the other rows.
    otherwise: Option<Port>,
}

#[derive(Clone)]
enum Condition {
    Where(Expression, Evaluator),
    When(RowFilter),
}

impl Step for RunIf {
    type Options = Options;

    fn plan(options: Options, plan: &mut Plan) -> Result<Self> {
        if options.r#where.is_some() && options.when.is_some() {
            return Err(Error::option("when", "`when` can't stand beside `where`"));
        }
        let is_sql = options.r#where.is_some();
        let source =
            options.r#where.or(options.when).ok_or_else(|| Error::fail("`where` or `when` is missing"))?;
        let condition = if is_sql {
            let mut compiler = Compiler::default();
            Condition::Where(compiler.compile_condition(&source, plan)?, compiler.finish())
        } else {
            Condition::When(RowFilter::plan(&source, plan)?)
        };
        let branch = || {
            if options.skip == Some(false) { Columns::input() } else { Columns::input().skip_when_empty() }
        };
        let then = plan.port("then", branch())?;
        // The port exists also where its rows are rejected, so that `from` can name it either way.
        let else_port = plan.port("else", branch())?;
        let otherwise = match options.r#else {
            Some(Else::Reject) => None,
            None => Some(else_port),
        };
        Ok(RunIf { source, condition, then, otherwise })
    }

    fn row(&mut self, row: &Row, out: &mut Output) -> Result<()> {
        let holds = match &mut self.condition {
            Condition::Where(condition, evaluator) => {
                evaluator.enter(row)?.holds(condition).map_err(|error| error.context("`where`"))?
            }
            Condition::When(filter) => filter.holds(row, out)?,
        };
        if holds {
            return out.pass(self.then);
        }
        match self.otherwise {
            Some(otherwise) => out.pass(otherwise),
            None => Err(Error::reject(Code::NO_MATCH, format!("`{}` doesn't hold", self.source))),
        }
    }

    fn finish(&mut self, out: &mut Output) -> Result<()> {
        if let Condition::When(filter) = &self.condition {
            for warning in &filter.warnings {
                out.warn(warning);
            }
        }
        Ok(())
    }
}

fn examples() -> Vec<Example> {
    let by_value = Example::new("large orders", "where = 'qty > 9'")
        .input(r#"{"qty": "10"} {"qty": "9"}"#)
        .output("then", r#"{"qty": "10"}"#)
        .output("else", r#"{"qty": "9"}"#);
    let by_shape = Example::new("guard against an empty array", "when = 'length(@.json.items) > 0'")
        .input(r#"{"json": {"items": [1]}} {"json": {"items": []}}"#)
        .output("then", r#"{"json": {"items": [1]}}"#)
        .output("else", r#"{"json": {"items": []}}"#);
    vec![by_value, by_shape]
}

register!("run-if", RunIf, examples);

#[test]
fn examples_hold() {
    jsonmill_sdk::testing::examples();
}
