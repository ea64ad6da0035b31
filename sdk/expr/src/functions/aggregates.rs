use super::Body::Total;
use super::functions;
use crate::total::Kind;

functions! {
    "count": ["count(*) -> integer", "count(any) -> integer"], "The rows, or those where the value is not null.",
        "count(distinct x)" => "2", Total(Kind::Count);
    "sum": ["sum(numeric) -> numeric"], "The exact sum. That of floats is rounded once, at the end.",
        "sum(x) filter (where x > 1)" => "6", Total(Kind::Sum);
    "avg": ["avg(numeric) -> number"], "The mean.",
        "avg(distinct x)" => "2", Total(Kind::Average);
    "min": ["min(alike) -> alike"], "The least value, as `<` has it.",
        "min(x)" => "1", Total(Kind::Least);
    "max": ["max(alike) -> alike"], "The greatest value.",
        "max(x)" => "3", Total(Kind::Greatest);
    "first": ["first(alike) -> alike"], "The value in the group's first row, be it null.",
        "first(x)" => "1", Total(Kind::First);
    "last": ["last(alike) -> alike"], "The value in the group's last row, be it null.",
        "last(x)" => "3", Total(Kind::Last);
    "string_agg": ["string_agg(scalar[, string]) -> string"], "The values in input order, with a comma or the given text between them.",
        "string_agg(x, '-')" => r#""1-3-3""#, Total(Kind::Join);
    "list": ["list(any) -> json"], "An array of the values in input order, nulls too.",
        "list(x)" => "[1,null,3,3]", Total(Kind::List);
    "bool_and": ["bool_and(boolean) -> boolean"], "Whether all are true.",
        "bool_and(x > 1)" => "false", Total(Kind::Least);
    "bool_or": ["bool_or(boolean) -> boolean"], "Whether any is true.",
        "bool_or(x > 1)" => "true", Total(Kind::Greatest);
}
