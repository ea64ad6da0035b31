//! Keeps an expression from taking a merge's `unchanged` text for a value.
//!
//! The text stands for a value that the record doesn't give, so nothing can be computed from it. If it is all that an
//! expression reads, the result is as unchanged as the value, and a result that can hold text is that text again.
//! Any other expression rejects the row.

use jsonmill_sdk::json::text::quote;
use jsonmill_sdk::json::{Ending, Kind, Path};
use jsonmill_sdk::{Code, Error, JsonText, Result, Type, Value};

use super::{Compilation, Reach};
use crate::memory::Memory;
use crate::tree::{Branch, Expression, Node};

/// One value that an expression reads from its row.
pub(super) struct ValueRead {
    /// The same for each mention of the value.
    identity: String,
    /// Where the placeholder would stand for it: in its own place, or in that of an object round it.
    places: Vec<Node>,
}

impl Compilation<'_> {
    /// `None` if there is nothing to guard against, or the expression names the text and so sees to it itself.
    fn placeholder(&self) -> Option<&str> {
        let text = self.plan.placeholder()?;
        let is_named = self.source.contains(&format!("'{text}'"));
        if self.reach == Reach::Row && !is_named { Some(text) } else { None }
    }

    fn note_read(&mut self, identity: String, places: Vec<Node>) {
        if !self.reads.iter().any(|read| read.identity == identity) {
            self.reads.push(ValueRead { identity, places });
        }
    }

    /// For a column or a local.
    pub(super) fn note_name_read(&mut self, name: &str, value: &Expression) {
        if self.placeholder().is_none() {
            return;
        }
        let mut places = Vec::new();
        if matches!(value.gives, Some(Type::String | Type::Json)) {
            places.push(value.node.clone());
        }
        self.note_read(name.to_owned(), places);
    }

    /// For a path in a JSON column.
    pub(super) fn note_member_read(&mut self, document: usize, path: &Path) {
        if self.placeholder().is_none() {
            return;
        }
        let source = &mut self.compiler.sources[document];
        let segments = path.segments();
        let mut places = Vec::new();
        for length in 0..=segments.iter().take_while(|segment| segment.is_singular()).count() {
            let slot = source.extractor.add(Path::new(segments[..length].to_vec(), Ending::Value));
            places.push(Node::Member { document, slot, keeps_null: false });
        }
        let identity = format!("{}{segments:?}", source.name);
        self.note_read(identity, places);
    }

    /// Gives the whole expression, once it has been compiled, its test for the placeholder.
    pub(super) fn guarded(&self, mut expression: Expression) -> Expression {
        let Some(text) = self.placeholder() else { return expression };
        if self.reads.iter().all(|read| read.places.is_empty()) {
            return expression;
        }
        let mut operands = vec![Node::constant(Value::String(text))];
        operands.extend(self.reads.iter().flat_map(|read| read.places.clone()));
        let has_one_input = self.reads.len() == 1;
        let then = match expression.gives {
            Some(Type::String) if has_one_input => Node::constant(Value::String(text)),
            Some(Type::Json) if has_one_input => Node::constant(Value::Json(JsonText::trusted(&quote(text)))),
            _ => Node::Lenient(refuse, vec![Node::constant(Value::String(self.source))]),
        };
        let branches = vec![Branch { when: Node::Lenient(has_placeholder, operands), then }];
        expression.node = Node::Case { subject: None, branches, otherwise: Box::new(expression.node) };
        expression
    }
}

/// The first operand is the placeholder, and the others are the values to look at.
fn has_placeholder<'a>(operands: &[Value<'a>], _: &'a Memory) -> Result<Value<'a>> {
    let placeholder = operands[0].text();
    let is_placeholder = |value: &Value| match value {
        Value::Json(json) if json.kind() != Kind::String => false,
        other => other.text() == placeholder,
    };
    Ok(Value::Boolean(operands[1..].iter().any(is_placeholder)))
}

/// The operand is the expression's text.
fn refuse<'a>(operands: &[Value<'a>], _: &'a Memory) -> Result<Value<'a>> {
    let expression = Error::excerpt(&operands[0].text().unwrap_or_default());
    let problem = format!(
        "{expression} can't be computed, since the record leaves a value unchanged and doesn't give it"
    );
    Err(Error::reject(Code::BAD_VALUE, problem))
}
