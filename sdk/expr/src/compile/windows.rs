//! Calls of window functions, and the parts of an expression around them that need only the row.

use jsonmill_sdk::{Conversion, Result, Type, Value};

use super::calls::Fitted;
use super::{Compilation, Reach};
use crate::functions::{Function, WindowKind};
use crate::syntax::Call;
use crate::tree::{Expression, Local, Node};
use crate::window::{Neighbour, WindowCall, WindowFunction};

impl Compilation<'_> {
    pub(super) fn window_call(
        &mut self,
        call: &Call,
        function: &Function,
        kind: WindowKind,
    ) -> Result<Expression> {
        if self.reach != Reach::Window {
            let problem = "is a window function, for the `columns` of a `window` step and not inside another";
            return Err(self.wrong(&call.name_span, format!("`{}` {problem}", call.name)));
        }
        self.reach = Reach::WindowOperand;
        let operands = self.expressions(&call.operands)?;
        self.reach = Reach::Window;

        // The value and the default stand first and third, with the distance between them.
        let is_untyped_text = Expression::are_untyped_text(operands.iter().step_by(2));
        let Fitted { nodes, gives, chooses, .. } = self.fit(call, function, operands)?;
        let function = match kind {
            WindowKind::RowNumber => WindowFunction::RowNumber,
            WindowKind::Rank => WindowFunction::Rank,
            WindowKind::DenseRank => WindowFunction::DenseRank,
            WindowKind::Lag => WindowFunction::Lag(self.neighbour(call, nodes, gives)?),
            WindowKind::Lead => WindowFunction::Lead(self.neighbour(call, nodes, gives)?),
        };
        let node = Node::Local(self.add_window_call(function));
        Ok(Expression::chosen(node, gives, chooses && is_untyped_text))
    }

    fn neighbour(&self, call: &Call, operands: Vec<Node>, gives: Option<Type>) -> Result<Neighbour> {
        let distance = match operands.get(1).map(Node::as_constant) {
            None => 1,
            Some(Some(Value::Integer(distance @ 0..))) => distance.unsigned_abs(),
            Some(_) => {
                let problem = "the distance must be written out, as a whole number of 0 or more";
                return Err(self.wrong(&call.operands[1].span, problem));
            }
        };
        let operand = |at: usize| {
            let node = operands.get(at).cloned().unwrap_or(Node::constant(Value::Null));
            Expression::new(node, gives)
        };
        Ok(Neighbour { value: operand(0), distance, default: operand(2) })
    }

    fn add_window_call(&mut self, function: WindowFunction) -> Local {
        let local = self.compiler.add_local(true);
        self.window_calls.push(WindowCall { function, local });
        local
    }

    /// Moves the work that needs only one row out of `node`, to when that row arrives.
    ///
    /// Reading a column must move, since the row is gone when `node` is evaluated. Other work moves so that
    /// a bad value rejects its row, which later it could not. But work behind a guard, as in
    /// `if(rank() = 1, 1 / x, 0)`, stays: it would reject rows for which it is never needed.
    pub(super) fn move_row_work(&mut self, node: &mut Node, is_guarded: bool) {
        let must_move = matches!(node, Node::Column(_) | Node::Member { .. });
        let may_move = !is_guarded && node.as_constant().is_none() && !reads_local(node);
        if must_move || may_move {
            let work = std::mem::replace(node, Node::constant(Value::Null));
            *node = Node::Local(self.add_window_call(WindowFunction::OwnValue(Expression::new(work, None))));
            return;
        }
        if !is_guarded
            && let Node::Convert(operand, conversion) = node
            && let Node::Local(local) = **operand
            && self.convert_neighbour(local, conversion)
        {
            *node = Node::Local(local);
            return;
        }
        let unguarded = node.operands_always_evaluated();
        for (at, operand) in node.operands_mut().into_iter().enumerate() {
            self.move_row_work(operand, is_guarded || at >= unguarded);
        }
    }

    /// If `local` is the result of `lag` or `lead`, has the operands converted in its stead, and gives true.
    fn convert_neighbour(&mut self, local: Local, conversion: &Conversion) -> bool {
        let call = self.window_calls.iter_mut().find(|call| call.local == local);
        let Some(WindowFunction::Lag(neighbour) | WindowFunction::Lead(neighbour)) =
            call.map(|call| &mut call.function)
        else {
            return false;
        };
        for operand in [&mut neighbour.value, &mut neighbour.default] {
            let node = Node::Convert(Box::new(operand.node.clone()), conversion.clone());
            *operand = Expression::new(node, conversion.target());
        }
        true
    }
}

/// In a window's expression, every local is the result of a window function or an earlier column.
fn reads_local(node: &mut Node) -> bool {
    matches!(node, Node::Local(_)) || node.operands_mut().into_iter().any(reads_local)
}
