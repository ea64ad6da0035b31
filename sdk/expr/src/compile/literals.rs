//! Constants and casts.

use jsonmill_sdk::json::{Kind, Node as JsonNode, Scanned};
use jsonmill_sdk::{Conversion, Error, JsonText, Result, Type, Value, did_you_mean};

use super::Compilation;
use crate::functions::{date_of, fit_decimal};
use crate::syntax::{Form, Syntax, Target};
use crate::tree::{Expression, Node};

fn converted(text: &str, to: Type) -> Result<Expression> {
    let mut scratch = String::new();
    match Conversion::from(to).apply(text, &mut scratch)? {
        Value::Null => Err(Error::fail(format!("blank text is no {}", to.name()))),
        value => Ok(Expression::constant(value)),
    }
}

fn exact_number(digits: &str) -> Result<Expression> {
    match digits.parse() {
        Ok(integer) => Ok(Expression::constant(Value::Integer(integer))),
        Err(_) => converted(digits, Type::BigNumber),
    }
}

impl Compilation<'_> {
    pub(super) fn literal(&self, form: &Form) -> Result<Expression> {
        match form {
            Form::Boolean(value) => Ok(Expression::constant(Value::Boolean(*value))),
            Form::Text(text) => Ok(Expression::constant(Value::String(text))),
            // As in DuckDB, only an exponent makes a float.
            Form::Numeral(digits) if digits.contains('e') => converted(digits, Type::Number),
            Form::Numeral(digits) => exact_number(digits),
            Form::Typed(to, text) => converted(text, *to),
            Form::Variable(name) => self.variable(name),
            Form::Interval(_) => {
                Err(Error::fail("an interval can only be added to a date or timestamp, or taken from one"))
            }
            _ => Ok(Expression::constant(Value::Null)),
        }
    }

    fn variable(&self, name: &str) -> Result<Expression> {
        let variables = Scanned::parse(&self.plan.settings().variables).map_err(Error::fail)?;
        let Some(value) = variables.root().get(name) else {
            let near = did_you_mean(name, variables.root().children().filter_map(JsonNode::name));
            return Err(Error::fail(format!("the job has no variable `{name}`{near}")));
        };
        Ok(match value.kind() {
            Kind::Null => Expression::constant(Value::Null),
            Kind::Boolean => Expression::constant(Value::Boolean(value.source() == "true")),
            Kind::Number => exact_number(value.source())?,
            Kind::String => Expression::constant(Value::String(&value.as_str().unwrap_or_default())),
            _ => Expression::constant(Value::Json(JsonText::trusted(&value.compact()))),
        })
    }

    pub(super) fn now(&self) -> Result<Expression> {
        Ok(Expression::constant(Value::Timestamp(self.start_of_run()?)))
    }

    pub(super) fn current_date(&self) -> Result<Expression> {
        Ok(Expression::constant(date_of(self.start_of_run()?)))
    }

    fn start_of_run(&self) -> Result<i64> {
        self.plan.settings().started.ok_or_else(|| Error::fail("the host doesn't say when the run began"))
    }

    pub(super) fn cast(&mut self, operand: &Syntax, target: Target) -> Result<Expression> {
        let operand = self.expression(operand)?;
        Ok(match target {
            Target::Plain(to) => Expression::declared(self.convert(operand, Some(to)), &to.into()),
            Target::Decimal { precision, scale } => {
                let shape = [precision, scale].map(|count| Node::constant(Value::Integer(count.into())));
                let operands =
                    [self.convert(operand, Some(Type::BigNumber))].into_iter().chain(shape).collect();
                Expression::new(Node::Strict(fit_decimal, operands), Some(Type::BigNumber))
            }
        })
    }
}
