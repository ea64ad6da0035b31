//! Why a document doesn't meet a schema, in words.
//!
//! Most mismatches are those of a choice that `anyOf` or `if` only tries, so words are made for the last one alone.

use jsonmill_sdk::json::{Key, text};
use jsonmill_sdk::prelude::*;

use crate::schema::{Assertion, Contains, Side, TypeName};

#[derive(Clone, Copy)]
pub struct Mismatch<'a> {
    pub value: Node<'a>,
    pub reason: Reason<'a>,
    /// The `anyOf` or `oneOf` of which no choice was met, if this is why the likeliest one wasn't.
    pub among: Option<&'static str>,
}

#[derive(Clone, Copy)]
pub enum Reason<'a> {
    Assertion(&'a Assertion),
    /// With the keyword.
    NoChoice(&'static str),
    SeveralChoices,
    Not,
    Contains {
        keyword: &'a Contains,
        found: u64,
    },
    PropertyName,
}

/// The JSON Pointer of a value, from the root of its text.
pub fn pointer_to(mut value: Node<'_>) -> String {
    let mut tokens = Vec::new();
    while let Some(parent) = value.parent() {
        match value.key() {
            Some(Key::Name(quoted)) => {
                tokens.push(text::unquote(quoted).replace('~', "~0").replace('/', "~1"))
            }
            Some(Key::Index(index)) => tokens.push(index.to_string()),
            None => {}
        }
        value = parent;
    }
    tokens.iter().rev().flat_map(|token| ["/", token]).collect()
}

impl Mismatch<'_> {
    pub fn rejection(&self) -> Error {
        let pointer = pointer_to(self.value);
        let place = if pointer.is_empty() { "the root".to_owned() } else { format!("`{pointer}`") };
        let among = match self.among {
            Some(keyword) => format!(", and no other choice of `{keyword}` is met"),
            None => String::new(),
        };
        Error::reject(Code::NO_MATCH, format!("at {place}: {}{among}", self.words()))
    }

    fn words(&self) -> String {
        let value = match self.value.kind() {
            kind @ (Kind::Array | Kind::Object) => format!("the {}", kind.name()),
            _ => Error::excerpt(self.value.source()),
        };
        match self.reason {
            Reason::Assertion(assertion) => assertion_words(assertion, &value),
            Reason::NoChoice(keyword) => format!("{value} meets no choice of `{keyword}`"),
            Reason::SeveralChoices => format!("{value} meets more than one choice of `oneOf`"),
            Reason::Not => format!("{value} meets the schema in `not`"),
            Reason::Contains { keyword: Contains { least, .. }, found } if found < *least => {
                format!("{found} of the elements meet `contains`, and at least {least} must")
            }
            Reason::Contains { keyword: Contains { most, .. }, found } => {
                format!("{found} of the elements meet `contains`, and at most {most} may")
            }
            Reason::PropertyName => "the member's name doesn't meet `propertyNames`".to_owned(),
        }
    }
}

fn assertion_words(assertion: &Assertion, value: &str) -> String {
    match assertion {
        Assertion::Never => "the schema allows no value here".to_owned(),
        Assertion::Types(types) => {
            let name = |type_name: &TypeName| match type_name {
                TypeName::Kind(kind) => kind.name(),
                TypeName::Integer | TypeName::PlainInteger => "integer",
            };
            format!("{value} is not of type {}", Vec::from_iter(types.iter().map(name)).join(" or "))
        }
        Assertion::Among(choices) => format!("{value} is not {}", choices.spelling),
        Assertion::Bound { limit, side, is_exclusive } => match side {
            Side::Minimum if *is_exclusive => format!("{value} is not greater than {limit}"),
            Side::Minimum => format!("{value} is less than the minimum of {limit}"),
            Side::Maximum if *is_exclusive => format!("{value} is not less than {limit}"),
            Side::Maximum => format!("{value} is greater than the maximum of {limit}"),
        },
        Assertion::MultipleOf { spelling, .. } => format!("{value} is not a multiple of {spelling}"),
        Assertion::Size { kind, limit, side } => {
            let parts = match kind {
                Kind::String => "characters",
                Kind::Array => "elements",
                _ => "members",
            };
            match side {
                Side::Minimum => format!("{value} has too few {parts}; the minimum is {limit}"),
                Side::Maximum => format!("{value} has too many {parts}; the maximum is {limit}"),
            }
        }
        Assertion::Pattern(pattern) => {
            format!("{value} doesn't match the pattern {}", Error::excerpt(&pattern.source))
        }
        Assertion::UniqueItems => "the array has two equal elements".to_owned(),
        Assertion::Required { name, beside: None } => format!("the member `{name}` is required"),
        Assertion::Required { name, beside: Some(other) } => {
            format!("the member `{name}` is required beside `{other}`")
        }
    }
}
