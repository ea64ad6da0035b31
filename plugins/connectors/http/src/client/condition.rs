//! The option `ok`: what a good answer looks like.

use jsonmill_expr::{Compiler, Evaluator, Expression, Local};
use jsonmill_sdk::json::Node;
use jsonmill_sdk::{Conversion, Error, JsonText, Plan, Result, Settings, Type, Value};

use super::Answer;

#[derive(Clone)]
pub struct Condition {
    expression: Expression,
    evaluator: Evaluator,
    json: Local,
    status: Local,
}

impl Condition {
    pub fn plan(source: &str, settings: &Settings) -> Result<Condition> {
        let mut compiler = Compiler::default();
        let json = compiler.define("json", &Conversion::untyped());
        let status = compiler.define("status", &Type::Integer.into());
        let expression = compiler.compile_condition(source, &mut Plan::without_input(settings))?;
        Ok(Condition { expression, evaluator: compiler.finish(), json, status })
    }

    /// `root` is the answer's body, if it has one. The error is never a reject.
    pub fn check(&mut self, answer: &Answer, root: Option<Node>) -> Result<()> {
        let mut scope = self.evaluator.enter_group();
        let mut scratch = String::new();
        if let Some(root) = root {
            let compact = root.compact();
            let json = Conversion::untyped().apply(Value::Json(JsonText::trusted(&compact)), &mut scratch)?;
            scope.set_input(self.json, json);
        }
        scope.set(self.status, Value::Integer(answer.status.as_u16().into()));
        match scope.holds(&self.expression) {
            Ok(true) => Ok(()),
            Ok(false) => Err(Error::fail(format!("the answer doesn't meet `ok` ({})", answer.describe()))),
            Err(cause) => {
                Err(Error::fail(format!("`ok` can't be computed: {cause} ({})", answer.describe())))
            }
        }
    }
}
