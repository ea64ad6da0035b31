//! Gives each part of an expression its type, once, while the step is planned.

mod arrows;
mod calls;
mod literals;
mod names;
mod placeholder;
mod totals;
mod windows;

use std::fmt::Display;

use jsonmill_sdk::json::Segment;
use jsonmill_sdk::{Conversion, Error, Plan, Result, Type};

use crate::evaluate::DocumentSource;
use crate::syntax::{self, Form, Span, Syntax, wrong};
use crate::tree::{Expression, Local, Node};
use crate::window::{WindowCall, WindowExpression};
use crate::{Evaluator, Total, types};

/// Checks all expressions of one step. An error points into the expression's text in the job file.
#[derive(Default)]
pub struct Compiler {
    sources: Vec<DocumentSource>,
    names: Vec<Name>,
    /// For each local, whether an expression names it.
    used: Vec<bool>,
    /// Each mention of a local, with the path that is followed from it.
    mentions: Vec<(Local, Vec<Segment>)>,
    totals: Vec<Total>,
    /// The calls whose settings come from the row.
    sites: usize,
}

/// A name that the step has defined.
struct Name {
    name: String,
    meaning: Meaning,
    rank: Rank,
}

#[derive(Clone)]
enum Meaning {
    Local(Local, Conversion),
    Column(String),
}

/// Where a defined name counts.
#[derive(Clone, Copy, PartialEq)]
enum Rank {
    /// For a row, in place of a column of that name.
    OverColumns,
    /// For a row, unless a fixed column has that name.
    UnderColumns,
    /// Outside aggregate and window functions.
    Group,
}

/// One expression on its way through the compiler.
struct Compilation<'c> {
    compiler: &'c mut Compiler,
    plan: &'c mut Plan,
    source: &'c str,
    reach: Reach,
    window_calls: Vec<WindowCall>,
    /// Noted only if the step's rows go to a merge with `unchanged`.
    reads: Vec<placeholder::ValueRead>,
    /// The variables that it has met so far: the value and the place of each.
    variables: Vec<(Expression, Span)>,
}

/// What the part of an expression that is being compiled can see.
#[derive(Clone, Copy, PartialEq)]
enum Reach {
    /// One row.
    Row,
    /// A group and none of its rows: in `aggregate`, outside any aggregate function.
    Group,
    /// A row and its group: in `window`, outside any window function.
    Window,
    /// One row, before the step `window` has computed any column of its own.
    WindowOperand,
}

impl Compiler {
    /// An expression over a row's columns.
    pub fn compile(&mut self, source: &str, plan: &mut Plan) -> Result<Expression> {
        let mut compilation = Compilation::new(self, plan, source, Reach::Row);
        let expression = compilation.expression(&syntax::parse(source)?)?;
        Ok(compilation.guarded(expression))
    }

    /// As [`compile`](Self::compile), for one that must be true, false or null.
    pub fn compile_condition(&mut self, source: &str, plan: &mut Plan) -> Result<Expression> {
        let mut compilation = Compilation::new(self, plan, source, Reach::Row);
        let node = compilation.condition(&syntax::parse(source)?)?;
        Ok(compilation.guarded(Expression::new(node, Some(Type::Boolean))))
    }

    /// An expression over aggregate functions, which join the [`totals`](Self::totals), and over the names
    /// from [`define_for_group`](Self::define_for_group).
    pub fn compile_for_group(&mut self, source: &str, plan: &mut Plan) -> Result<Expression> {
        Compilation::new(self, plan, source, Reach::Group).expression(&syntax::parse(source)?)
    }

    /// An expression over a row's columns, window functions, aggregate functions, and the names from
    /// [`define_for_group`](Self::define_for_group).
    pub fn compile_for_window(&mut self, source: &str, plan: &mut Plan) -> Result<WindowExpression> {
        let mut unit = Compilation::new(self, plan, source, Reach::Window);
        let mut expression = unit.expression(&syntax::parse(source)?)?;
        unit.move_row_work(&mut expression.node, false);
        Ok(WindowExpression { expression, calls: unit.window_calls })
    }

    /// Lets later expressions name a value of the step's, unless a fixed column has that name.
    pub fn define(&mut self, name: &str, of: &Conversion) -> Local {
        self.add_name(name, of, Rank::UnderColumns)
    }

    /// As [`define`](Self::define), but it hides a column of that name.
    pub fn define_over(&mut self, name: &str, of: &Conversion) -> Local {
        self.add_name(name, of, Rank::OverColumns)
    }

    /// As [`define`](Self::define), for a value that a whole group has, such as its key.
    pub fn define_for_group(&mut self, name: &str, of: &Conversion) -> Local {
        self.add_name(name, of, Rank::Group)
    }

    /// As [`define`](Self::define), for a further name of an input column.
    pub fn define_alias(&mut self, name: &str, column: &str) {
        let meaning = Meaning::Column(column.to_owned());
        self.names.push(Name { name: name.to_owned(), meaning, rank: Rank::UnderColumns });
    }

    /// The calls of aggregate functions so far.
    pub fn totals(&self) -> &[Total] {
        &self.totals
    }

    /// The parts of a JSON local that the expressions so far can see. An empty path is all of it.
    pub fn paths_into(&self, local: Local) -> Vec<Vec<Segment>> {
        let own = self.mentions.iter().filter(|(mentioned, _)| mentioned.0 == local.0);
        own.map(|(_, path)| path.clone()).collect()
    }

    /// Ends the planning.
    pub fn finish(self) -> Evaluator {
        Evaluator::new(self.sources, self.used)
    }

    fn add_name(&mut self, name: &str, of: &Conversion, rank: Rank) -> Local {
        let local = self.add_local(false);
        self.names.push(Name { name: name.to_owned(), meaning: Meaning::Local(local, of.clone()), rank });
        local
    }

    fn add_local(&mut self, is_used: bool) -> Local {
        self.used.push(is_used);
        Local(self.used.len() - 1)
    }
}

impl<'c> Compilation<'c> {
    fn new(compiler: &'c mut Compiler, plan: &'c mut Plan, source: &'c str, reach: Reach) -> Self {
        Compilation {
            compiler,
            plan,
            source,
            reach,
            window_calls: Vec::new(),
            reads: Vec::new(),
            variables: Vec::new(),
        }
    }

    fn wrong(&self, span: &Span, problem: impl Display) -> Error {
        wrong(self.source, span, problem)
    }

    fn excerpt(&self, span: &Span) -> String {
        Error::excerpt(&self.source[span.clone()])
    }

    fn convert(&self, expression: Expression, to: Option<Type>) -> Node {
        expression.convert(to, self.plan.settings().depth)
    }

    fn expression(&mut self, syntax: &Syntax) -> Result<Expression> {
        let span = &syntax.span;
        match &syntax.form {
            Form::Name(name) if self.means_current_date(name, span) => self.current_date(),
            Form::Name(name) => self.name(name, span),
            Form::Member(..) => self.member(syntax),
            Form::Cast(operand, target) => self.cast(operand, *target),
            Form::Call(call) => self.call(call),
            Form::Case(case) => self.case(case),
            Form::Variable(_) => {
                let value = self.literal(&syntax.form).map_err(|error| self.wrong(span, error))?;
                self.variables.push((value.clone(), span.clone()));
                Ok(value)
            }
            literal => self.literal(literal).map_err(|error| self.wrong(span, error)),
        }
    }

    fn expressions<'s>(&mut self, all: impl IntoIterator<Item = &'s Syntax>) -> Result<Vec<Expression>> {
        let mut expressions = Vec::new();
        for syntax in all {
            expressions.push(self.expression(syntax)?);
        }
        Ok(expressions)
    }

    fn condition(&mut self, syntax: &Syntax) -> Result<Node> {
        let expression = self.expression(syntax)?;
        match expression.gives {
            Some(other) if types::common(other, Type::Boolean).is_none() => {
                let text = self.excerpt(&syntax.span);
                let other = other.name();
                Err(self.wrong(
                    &syntax.span,
                    format!("a condition must be a boolean, and {text} is of type {other}"),
                ))
            }
            _ => Ok(self.convert(expression, Some(Type::Boolean))),
        }
    }
}
