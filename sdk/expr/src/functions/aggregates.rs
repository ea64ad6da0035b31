//! The declarations of the aggregate functions. The module `total` computes them.

use super::Body::Total;
use super::functions;
use crate::total::TotalKind;

functions! {
    "count": ["count(*) -> integer", "count(any) -> integer"], "The rows, or those where the value is not null.",
        "count(distinct x)" => "2", Total(TotalKind::Count);
    "sum": ["sum(numeric) -> numeric"], "The exact sum. That of floats is rounded once, at the end.",
        "sum(x) filter (where x > 1)" => "6", Total(TotalKind::Sum);
    "avg": ["avg(numeric) -> number"], "The mean.",
        "avg(distinct x)" => "2", Total(TotalKind::Average);
    "min": ["min(alike) -> alike"], "The least value, as `<` has it.",
        "min(x)" => "1", Total(TotalKind::Least);
    "max": ["max(alike) -> alike"], "The greatest value.",
        "max(x)" => "3", Total(TotalKind::Greatest);
    "first": ["first(alike) -> alike"], "The value in the group's first row, be it null.",
        "first(x)" => "1", Total(TotalKind::First);
    "last": ["last(alike) -> alike"], "The value in the group's last row, be it null.",
        "last(x)" => "3", Total(TotalKind::Last);
    "string_agg": ["string_agg(scalar[, string]) -> string"], "The values in input order, with a comma or the given text between them.",
        "string_agg(x, '-')" => r#""1-3-3""#, Total(TotalKind::Join);
    "list": ["list(any) -> json"], "An array of the values in input order, nulls too.",
        "list(x)" => "[1,null,3,3]", Total(TotalKind::List);
    "bool_and": ["bool_and(boolean) -> boolean"], "Whether all are true.",
        "bool_and(x > 1)" => "false", Total(TotalKind::Least);
    "bool_or": ["bool_or(boolean) -> boolean"], "Whether any is true.",
        "bool_or(x > 1)" => "true", Total(TotalKind::Greatest);
}
