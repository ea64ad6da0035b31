//! What an expression with window functions asks of the step that evaluates it.

use crate::total::Total;
use crate::tree::{Expression, Local};

/// An expression over a row and its group, from [`Compiler::compile_for_window`](crate::Compiler::compile_for_window).
///
/// The step evaluates the calls' operands in the scope of each row. Later, in the scope of a group, it
/// sets each call's local to what the function gives for the row, and evaluates `expression`.
#[non_exhaustive]
pub struct WindowExpression {
    /// It reads no column, only locals.
    pub expression: Expression,
    /// In no particular order.
    pub calls: Vec<WindowCall>,
}

/// One call of a window function.
#[derive(Clone)]
pub struct WindowCall {
    /// The function, with its operands.
    pub function: WindowFunction,
    /// Where the expression expects its result.
    pub local: Local,
}

/// A function of a row's place in its sorted group.
#[derive(Clone)]
#[non_exhaustive]
pub enum WindowFunction {
    /// A part of the expression that needs only the row itself, such as `net` in `net - lag(net)`.
    OwnValue(Expression),
    /// `row_number()`
    RowNumber,
    /// `rank()`
    Rank,
    /// `dense_rank()`
    DenseRank,
    /// `lag(..)`
    Lag(Neighbour),
    /// `lead(..)`
    Lead(Neighbour),
    /// An aggregate function. The step decides which rows it covers.
    Total(Total),
}

/// The operands of `lag` or `lead`.
#[derive(Clone)]
#[non_exhaustive]
pub struct Neighbour {
    /// Evaluated on the other row.
    pub value: Expression,
    /// How many rows away that is. 0 is the row itself.
    pub distance: u64,
    /// Evaluated on the row itself, and given if the group has no row at that distance.
    pub default: Expression,
}
