//! The option `ok`: what a good answer looks like.

use std::collections::BTreeMap;

use jsonmill_expr::{Compiler, Evaluator, Expression, Local};
use jsonmill_sdk::json::{Kind, Segment, text};
use jsonmill_sdk::{Conversion, Document, Error, JsonText, Plan, Result, Settings, Type, Value};

use crate::client::Answer;

#[derive(Clone)]
pub struct Condition {
    expression: Expression,
    evaluator: Evaluator,
    json: Local,
    status: Local,
    /// The parts of `json` that it looks at.
    paths: Vec<Vec<Segment>>,
}

impl Condition {
    pub fn plan(source: &str, settings: &Settings) -> Result<Condition> {
        let mut compiler = Compiler::default();
        let json = compiler.define("json", &Conversion::untyped());
        let status = compiler.define("status", &Type::Integer.into());
        let expression = compiler.compile_condition(source, &mut Plan::without_input(settings))?;
        let paths = compiler.paths_into(json);
        Ok(Condition { expression, evaluator: compiler.finish(), json, status, paths })
    }

    /// If so, an answer must be parsed before it is checked.
    pub fn reads_json(&self) -> bool {
        !self.paths.is_empty()
    }

    /// The error is never a reject.
    pub fn check(&mut self, answer: &Answer) -> Result<()> {
        match self.holds(answer) {
            Ok(true) => Ok(()),
            Ok(false) => Err(Error::fail(format!("the answer doesn't meet `ok` ({})", answer.describe()))),
            Err(cause) => {
                Err(Error::fail(format!("`ok` can't be computed: {cause} ({})", answer.describe())))
            }
        }
    }

    fn holds(&mut self, answer: &Answer) -> Result<bool> {
        let mut scope = self.evaluator.enter_group();
        if let Some(root) = answer.root() {
            let mut json = String::new();
            write_parts(root, &Vec::from_iter(self.paths.iter().map(Vec::as_slice)), &mut json)?;
            let mut scratch = String::new();
            let value = Conversion::untyped().apply(Value::Json(JsonText::trusted(&json)), &mut scratch)?;
            scope.set_input(self.json, value);
        }
        scope.set(self.status, Value::Integer(answer.status.as_u16().into()));
        scope.holds(&self.expression)
    }
}

/// Writes a value without the members that none of the paths leads to, so that a large page need not be loaded.
fn write_parts(value: Document, paths: &[&[Segment]], out: &mut String) -> Result<()> {
    let mut members: BTreeMap<&str, Vec<&[Segment]>> = BTreeMap::new();
    for path in paths {
        match path.first().and_then(Segment::as_name) {
            Some(name) if value.kind() == Kind::Object => members.entry(name).or_default().push(&path[1..]),
            // Nothing else has members.
            Some(_) if value.kind() == Kind::Array => {}
            _ => {
                value.node()?.write_compact(out);
                return Ok(());
            }
        }
    }
    out.push('{');
    for (name, paths) in members {
        let Some(member) = value.get(name)? else { continue };
        if !out.ends_with('{') {
            out.push(',');
        }
        text::write_string(out, name);
        out.push(':');
        write_parts(member, &paths, out)?;
    }
    out.push('}');
    Ok(())
}
