//! Comparisons, the three-valued logic of SQL, and the functions that choose among their operands.

use std::cmp::Ordering;

use jsonmill_sdk::{Result, Value};

use super::Body::{Form, Lenient, Strict, Syntax};
use super::functions;
use crate::tree::{Branch, Node};
use crate::types::{compare, compare_untyped};

type Compare = fn(Value<'_>, Value<'_>) -> Ordering;

/// Makes both forms of an ordering function from one body, which takes the comparison by name.
macro_rules! ordering {
    ($node:path, |$values:ident, $compare:ident| $body:expr) => {
        super::Body::Ordering(super::Ordering {
            node: $node,
            typed: |$values, _| {
                let $compare = compare;
                Ok($body)
            },
            untyped: |$values, _| {
                let $compare = compare_untyped;
                Ok($body)
            },
        })
    };
}

functions! {
    "=" | "==": ["alike = alike -> boolean"], "Equal.",
        "'1.50' = 1.5" => "true", Strict(|values, _| test(values, Ordering::is_eq));
    "<>" | "!=": ["alike <> alike -> boolean"], "Not equal.",
        "'1.50' <> '1.5'" => "true", Strict(|values, _| test(values, Ordering::is_ne));
    "<": ["alike < alike -> boolean"], "Less. Text goes by code point, but numbers in untyped CSV columns by value.",
        "'10' < '9'" => "true", ordering!(Node::Strict, |values, compare| Value::Boolean(compare(values[0], values[1]).is_lt()));
    "<=": ["alike <= alike -> boolean"], "Less or equal.",
        "'10' <= 9" => "false", ordering!(Node::Strict, |values, compare| Value::Boolean(compare(values[0], values[1]).is_le()));
    ">": ["alike > alike -> boolean"], "Greater.",
        "date '2026-02-01' > '2026-01-31'" => "true", ordering!(Node::Strict, |values, compare| Value::Boolean(compare(values[0], values[1]).is_gt()));
    ">=": ["alike >= alike -> boolean"], "Greater or equal.",
        "1 >= null" => "null", ordering!(Node::Strict, |values, compare| Value::Boolean(compare(values[0], values[1]).is_ge()));
    "and": ["boolean and boolean .. -> boolean"], "False at the first that is false.",
        "false and 1 / 0 > 1" => "false", Form(|operands| Ok(Node::Junction { decisive: false, operands }));
    "or": ["boolean or boolean .. -> boolean"], "True at the first that is true.",
        "null or true" => "true", Form(|operands| Ok(Node::Junction { decisive: true, operands }));
    "not": ["not boolean -> boolean"], "The opposite. It also goes before `in`, `between` and `like`, and after `is`.",
        "2 not in (1, 3)" => "true", Strict(|values, _| Ok(Value::Boolean(values[0] == Value::Boolean(false))));
    "is null": ["any is null -> boolean"], "Whether there is no value.",
        "'' is null" => "false", Lenient(|values, _| Ok(Value::Boolean(values[0].is_null())));
    "is distinct from": ["alike is distinct from alike -> boolean"], "As `<>`, but null is a value like any other.",
        "1 is distinct from null" => "true", Lenient(|values, _| Ok(Value::Boolean(differ(values[0], values[1]))));
    "in": ["alike in (alike, ..) -> boolean"], "Whether it equals one of them.",
        "'b' in ('a', 'b')" => "true", Form(|mut list| Ok(Node::In(Box::new(list.remove(0)), list)));
    "between": ["alike between alike and alike -> boolean"], "Whether it lies between them, both included.",
        "3 between 1 and 3" => "true", ordering!(Node::Lenient, |values, compare| between(values[0], values[1], values[2], compare));
    "case": ["case when boolean then alike .. [else alike] end -> alike", "case any when any then alike .. [else alike] end -> alike"],
        "The result of the first branch that applies.",
        "case 2 when 1 then 'one' else 'more' end" => r#""more""#, Syntax;
    "if": ["if(boolean, alike, alike) -> alike"], "The second if the first is true, and otherwise the third.",
        "if(1 > 2, 'yes', 'no')" => r#""no""#, Form(|operands| Ok(choice(operands)));
    "coalesce" | "ifnull": ["coalesce(alike, ..) -> alike"], "The first that is not null.",
        "coalesce(null, 7, 8)" => "7", Form(|operands| Ok(Node::Coalesce(operands)));
    "nullif": ["nullif(alike, alike) -> alike"], "Null if they are equal, and otherwise the first.",
        "nullif('n/a', 'n/a')" => "null", Lenient(|values, _| Ok(if differ(values[0], values[1]) { values[0] } else { Value::Null }));
    "greatest": ["greatest(alike, ..) -> alike"], "The greatest that is not null.",
        "greatest(1, null, 2.5)" => "2.5", ordering!(Node::Lenient, |values, compare| extreme(values, Ordering::Greater, compare));
    "least": ["least(alike, ..) -> alike"], "The least that is not null.",
        "least('b', 'a')" => r#""a""#, ordering!(Node::Lenient, |values, compare| extreme(values, Ordering::Less, compare));
    "cast": ["cast(any as TYPE)", "any::TYPE"], "Converts exactly, or rejects the row.",
        "'1.5'::decimal(6, 2)" => "1.50", Syntax;
    "try_cast": ["try_cast(any as TYPE)"], "As `cast`, but null in place of a rejection.",
        "try_cast(1.5 as integer)" => "null", Syntax;
    "try": ["try(alike) -> alike"], "Null in place of a rejection.",
        "try(1 / 0)" => "null", Form(|mut operands| Ok(Node::Try(Box::new(operands.remove(0)))));
}

#[inline(always)]
fn test(values: &[Value<'_>], holds: fn(Ordering) -> bool) -> Result<Value<'static>> {
    Ok(Value::Boolean(holds(compare(values[0], values[1]))))
}

fn differ(left: Value<'_>, right: Value<'_>) -> bool {
    if left.is_null() || right.is_null() {
        left.is_null() != right.is_null()
    } else {
        compare(left, right).is_ne()
    }
}

fn between(value: Value<'_>, low: Value<'_>, high: Value<'_>, compare: Compare) -> Value<'static> {
    let ordered = |left: Value<'_>, right: Value<'_>| {
        if left.is_null() || right.is_null() { None } else { Some(compare(left, right).is_le()) }
    };
    // As `low <= value and value <= high`: false on one side settles it, though the other be null.
    match (ordered(low, value), ordered(value, high)) {
        (Some(false), _) | (_, Some(false)) => Value::Boolean(false),
        (Some(true), Some(true)) => Value::Boolean(true),
        _ => Value::Null,
    }
}

fn choice(mut operands: Vec<Node>) -> Node {
    let branch = Branch { when: operands.remove(0), then: operands.remove(0) };
    Node::Case { subject: None, branches: vec![branch], otherwise: Box::new(operands.remove(0)) }
}

fn extreme<'a>(values: &[Value<'a>], wanted: Ordering, compare: Compare) -> Value<'a> {
    let present = values.iter().copied().filter(|value| !value.is_null());
    present
        .reduce(|best, value| if compare(value, best) == wanted { value } else { best })
        .unwrap_or(Value::Null)
}
