//! Calls of aggregate functions.

use jsonmill_sdk::{Result, Type, Value};

use super::calls::Fitted;
use super::{Compilation, Reach};
use crate::Total;
use crate::functions::{self, Function};
use crate::syntax::Call;
use crate::total::TotalKind;
use crate::tree::{Expression, Node};
use crate::window::{WindowCall, WindowFunction};

impl Compilation<'_> {
    pub(super) fn total(&mut self, call: &Call, function: &Function, kind: TotalKind) -> Result<Expression> {
        let outer_reach = self.reach;
        self.reach = match outer_reach {
            Reach::Group => Reach::Row,
            Reach::Window => Reach::WindowOperand,
            Reach::Row | Reach::WindowOperand => {
                let problem = "is an aggregate function, for the `columns` of an `aggregate` or `window` step \
                    and not inside another";
                return Err(self.wrong(&call.name_span, format!("`{}` {problem}", call.name)));
            }
        };
        let operands = self.expressions(&call.operands)?;
        let filter = call.filter.as_ref().map(|filter| self.condition(filter)).transpose()?;
        self.reach = outer_reach;

        let given = operands.first().and_then(|operand| operand.gives);
        let untyped = operands.first().is_some_and(|operand| operand.untyped);
        let is_untyped_text = operands.first().is_some_and(Expression::is_untyped_text);
        let Fitted { mut nodes, gives, chooses, .. } = self.fit(call, function, operands)?;
        let separator = match nodes.get(1).map(Node::as_constant) {
            None => ",".to_owned(),
            Some(Some(Value::String(separator))) => separator.to_owned(),
            Some(_) => {
                return Err(
                    self.wrong(&call.operands[1].span, "the separator must be written out, as in ', '")
                );
            }
        };
        if nodes.is_empty() && call.distinct {
            return Err(self.wrong(&call.name_span, "`distinct` needs a value to compare"));
        }
        // `count(*)` has no operand, and counts this one, which is never null.
        nodes.push(Node::constant(Value::Boolean(true)));
        // An average gives a float, but sums in its operand's own type.
        let operand_type = match (kind, given) {
            (TotalKind::Average, Some(Type::String | Type::Json)) => Some(Type::BigNumber),
            (TotalKind::Average, _) => given,
            _ => gives,
        };
        let keeps_untyped_text = chooses && is_untyped_text;
        let operand = Expression::chosen(nodes.swap_remove(0), operand_type, keeps_untyped_text);
        let filter = filter.map(|filter| Expression::new(filter, Some(Type::Boolean)));
        let mut add = |kind| {
            let local = self.compiler.add_local(true);
            let separator = separator.clone();
            let operand = operand.clone();
            let filter = filter.clone();
            let total = Total { kind, operand, filter, separator, distinct: call.distinct, local };
            if outer_reach == Reach::Window {
                self.window_calls.push(WindowCall { function: WindowFunction::Total(total), local });
            } else {
                self.compiler.totals.push(total);
            }
            Node::Local(local)
        };
        // An average is two totals, since a sum and a count merge and a mean doesn't.
        let node = match kind {
            TotalKind::Average => {
                Node::Strict(functions::average, vec![add(TotalKind::Average), add(TotalKind::Count)])
            }
            _ => add(kind),
        };
        let is_untyped_json = gives == Some(Type::Json) && (untyped || kind == TotalKind::List);
        Ok(Expression { node, gives, untyped: is_untyped_json || keeps_untyped_text })
    }
}
