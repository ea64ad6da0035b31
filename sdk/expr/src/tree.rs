//! An expression once it is typed: every conversion is a node of its own.

use std::sync::Arc;

use jsonmill_sdk::json::Path;
use jsonmill_sdk::{Column, Conversion, JsonText, Result, Slot, Type, Value};

use crate::exact::Short;
use crate::memory::Memory;

/// A checked expression. Evaluate it only in scopes of the [`Evaluator`](crate::Evaluator) that its
/// compiler gave.
#[derive(Clone)]
pub struct Expression {
    pub(crate) node: Node,
    /// `None` for a bare null.
    pub(crate) gives: Option<Type>,
    /// `json` or `string` for which no type was asked.
    pub(crate) untyped: bool,
}

/// A value that a step provides under a name, by [`Scope::set`](crate::Scope::set).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Local(pub(crate) usize);

/// A function. Its operands have the types of its signature, and what it makes lives in the `Memory`.
pub type Run = for<'a> fn(&[Value<'a>], &'a Memory) -> Result<Value<'a>>;
/// An operation on two short exact numbers. `None` if the result is not short.
pub type InWords = fn(Short, Short) -> Option<Short>;
/// A function with its settings built in.
pub type Prepared = Arc<dyn for<'a> Fn(&[Value<'a>], &'a Memory) -> Result<Value<'a>> + Send + Sync>;
/// Makes a function from its settings, such as a pattern and its options.
pub type Prepare = fn(&[&str]) -> Result<Prepared>;

#[derive(Clone)]
pub enum Node {
    Constant(Constant),
    Column(Column),
    /// A path in one of the JSON columns.
    Member {
        document: usize,
        slot: Slot,
        /// A member that is `null` gives JSON's null rather than no value.
        keeps_null: bool,
    },
    /// A path in computed JSON.
    Follow {
        operand: Box<Node>,
        path: Path,
        keeps_null: bool,
    },
    Local(Local),
    Convert(Box<Node>, Conversion),
    /// Null in place of a rejection.
    Try(Box<Node>),
    /// `or` if `decisive` is true, else `and`.
    Junction {
        decisive: bool,
        operands: Vec<Node>,
    },
    Coalesce(Vec<Node>),
    /// A value, and the list to find it in.
    In(Box<Node>, Vec<Node>),
    Case {
        subject: Option<Box<Node>>,
        branches: Vec<Branch>,
        otherwise: Box<Node>,
    },
    /// Null if an operand is.
    Strict(Run, Vec<Node>),
    /// As `Strict`, for two exact numbers.
    Arithmetic(Run, InWords, Vec<Node>),
    /// The function sees null operands too.
    Lenient(Run, Vec<Node>),
    /// As `Strict`, for a function whose settings were known while planning.
    Prepared(Prepared, Vec<Node>),
    /// Its settings come from the row. `site` tells it from the step's other such calls.
    Unprepared {
        prepare: Prepare,
        site: usize,
        settings: Vec<Node>,
        operands: Vec<Node>,
    },
}

#[derive(Clone)]
pub struct Branch {
    pub when: Node,
    pub then: Node,
}

/// A value that owns its text.
#[derive(Clone)]
pub enum Constant {
    /// One without text.
    Fixed(Value<'static>),
    String(Box<str>),
    BigNumber(Box<str>),
    Json(Box<str>),
}

impl Constant {
    #[inline(always)]
    pub fn value(&self) -> Value<'_> {
        match self {
            Constant::Fixed(value) => *value,
            Constant::String(text) => Value::String(text),
            Constant::BigNumber(text) => Value::BigNumber(text),
            Constant::Json(text) => Value::Json(JsonText::trusted(text)),
        }
    }
}

impl Node {
    pub fn constant(value: Value<'_>) -> Node {
        Node::Constant(match value {
            Value::String(text) => Constant::String(text.into()),
            Value::BigNumber(text) => Constant::BigNumber(text.into()),
            Value::Json(json) => Constant::Json(json.as_str().into()),
            Value::Integer(integer) => Constant::Fixed(Value::Integer(integer)),
            Value::Number(number) => Constant::Fixed(Value::Number(number)),
            Value::Boolean(value) => Constant::Fixed(Value::Boolean(value)),
            Value::Date(days) => Constant::Fixed(Value::Date(days)),
            Value::Timestamp(micros) => Constant::Fixed(Value::Timestamp(micros)),
            _ => Constant::Fixed(Value::Null),
        })
    }

    /// Has a member that is `null` give JSON's null rather than no value.
    pub fn keep_json_null(&mut self) {
        if let Node::Member { keeps_null, .. } | Node::Follow { keeps_null, .. } = self {
            *keeps_null = true;
        }
    }

    /// The nodes directly below it, in the order in which they are evaluated.
    pub fn operands_mut(&mut self) -> Vec<&mut Node> {
        match self {
            Node::Constant(_) | Node::Column(_) | Node::Member { .. } | Node::Local(_) => Vec::new(),
            Node::Follow { operand, .. } | Node::Convert(operand, _) | Node::Try(operand) => vec![operand],
            Node::Junction { operands, .. }
            | Node::Coalesce(operands)
            | Node::Strict(_, operands)
            | Node::Arithmetic(_, _, operands)
            | Node::Lenient(_, operands)
            | Node::Prepared(_, operands) => operands.iter_mut().collect(),
            Node::In(needle, list) => [&mut **needle].into_iter().chain(list).collect(),
            Node::Case { subject, branches, otherwise } => {
                let mut operands = Vec::from_iter(subject.as_deref_mut());
                for Branch { when, then } in branches {
                    operands.extend([when, then]);
                }
                operands.push(otherwise);
                operands
            }
            Node::Unprepared { settings, operands, .. } => settings.iter_mut().chain(operands).collect(),
        }
    }

    /// How many of its first operands are evaluated whenever it is, and fail it if they fail.
    pub fn operands_always_evaluated(&self) -> usize {
        match self {
            Node::Try(_) => 0,
            Node::Junction { .. }
            | Node::Coalesce(_)
            | Node::In(..)
            | Node::Case { .. }
            | Node::Unprepared { .. } => 1,
            _ => usize::MAX,
        }
    }

    pub fn as_constant(&self) -> Option<Value<'_>> {
        if let Node::Constant(constant) = self { Some(constant.value()) } else { None }
    }
}

impl Expression {
    /// The type of its values.
    pub fn value_type(&self) -> Type {
        self.gives.unwrap_or(Type::Json)
    }

    /// For declaring the column that holds its values.
    pub fn conversion(&self) -> Conversion {
        match self.gives {
            Some(Type::String) if self.untyped => Conversion::untyped_text(),
            Some(declared) if !self.untyped => declared.into(),
            _ => Conversion::untyped(),
        }
    }

    pub(crate) fn is_untyped_text(&self) -> bool {
        self.untyped && self.gives == Some(Type::String)
    }

    /// Whether a choice among these is untyped text, as all of them are but for bare nulls.
    pub(crate) fn are_untyped_text<'e>(choices: impl IntoIterator<Item = &'e Expression>) -> bool {
        choices.into_iter().all(|choice| choice.gives.is_none() || choice.is_untyped_text())
    }

    /// The result of choosing one of several values, which is as untyped as they were.
    pub(crate) fn chosen(node: Node, gives: Option<Type>, is_untyped_text: bool) -> Expression {
        let plain = Expression::new(node, gives);
        Expression { untyped: plain.untyped || (is_untyped_text && gives.is_some()), ..plain }
    }

    pub(crate) fn new(node: Node, gives: Option<Type>) -> Expression {
        Expression { node, gives, untyped: gives == Some(Type::Json) }
    }

    pub(crate) fn declared(node: Node, conversion: &Conversion) -> Expression {
        let target = conversion.target();
        Expression {
            node,
            gives: target.or(Some(Type::Json)),
            untyped: target.is_none() || conversion.is_untyped_text(),
        }
    }

    pub(crate) fn constant(value: Value<'_>) -> Expression {
        Expression::new(Node::constant(value), value.column_type())
    }

    /// A constant that doesn't convert stays as it is, since a guard may keep it from being needed.
    /// Text that becomes JSON may nest to `depth`.
    pub(crate) fn convert(self, to: Option<Type>, depth: usize) -> Node {
        let Some(to) = to else { return self.node };
        // A bare null is of any type already.
        if self.gives.is_none_or(|own| own == to) {
            return self.node;
        }
        let conversion = Conversion::from(to).with_depth(depth);
        if let Some(value) = self.node.as_constant()
            && let Ok(converted) = conversion.apply(value, &mut String::new())
        {
            return Node::constant(converted);
        }
        Node::Convert(Box::new(self.node), conversion)
    }
}
