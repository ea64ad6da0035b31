//! The step `validate`, which rejects the rows that break named rules.

use indexmap::IndexMap;
use jsonmill_expr::{Compiler, Evaluator, Expression};
use jsonmill_sdk::prelude::*;
use schemars::JsonSchema;
use serde::Deserialize;

/// Passes the rows for which every rule is true, and rejects the others as `no_match`.
///
/// The message names each rule that was false, null or not computable, and the summary counts by rule.
#[derive(Deserialize, JsonSchema)]
struct Options {
    /// Conditions by name, such as `{ priced = "price > 0" }`.
    rules: IndexMap<String, String>,
}

#[derive(Clone)]
struct Validate {
    rules: Vec<Rule>,
    evaluator: Evaluator,
    port: Port,
}

#[derive(Clone)]
struct Rule {
    name: String,
    /// Under this the summary counts its failures.
    count_name: String,
    condition: Expression,
}

impl Step for Validate {
    type Options = Options;

    fn plan(options: Options, plan: &mut Plan) -> Result<Self> {
        if options.rules.is_empty() {
            return Err(Error::option("rules", "`rules` is empty"));
        }
        let mut compiler = Compiler::default();
        let mut rules = Vec::new();
        for (name, source) in options.rules {
            let condition = compiler.compile_condition(&source, plan)?;
            rules.push(Rule { count_name: format!("failed {name}"), name, condition });
        }
        Ok(Validate { rules, evaluator: compiler.finish(), port: plan.port("output", Columns::input())? })
    }

    fn row(&mut self, row: &Row, out: &mut Output) -> Result<()> {
        let scope = self.evaluator.enter(row)?;
        let mut failed = Vec::new();
        for rule in &self.rules {
            match scope.holds(&rule.condition) {
                Ok(true) => {}
                // An error without a code fails the job. Any other only means that the rule isn't met.
                Err(error) if error.code().is_none() => return Err(error),
                _ => {
                    out.count(&rule.count_name, 1);
                    failed.push(rule.name.as_str());
                }
            }
        }
        if failed.is_empty() {
            return out.pass(self.port);
        }
        Err(Error::reject(Code::NO_MATCH, format!("failed: {}", failed.join(", "))))
    }
}

fn examples() -> Vec<Example> {
    let example = Example::new("two rules", r#"rules = { priced = "price > 0", named = "name <> ''" }"#)
        .input(r#"{"name": "rope", "price": 2} {"name": "nail", "price": 1}"#)
        .output("output", r#"{"name": "rope", "price": 2} {"name": "nail", "price": 1}"#);
    vec![example]
}

register!("validate", Validate, examples);
