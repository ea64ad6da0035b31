//! The declarations of the functions that only the step `window` computes.

use super::Body::Window;
use super::{WindowKind, functions};

functions! {
    "row_number": ["row_number() -> integer"], "The row's place in its group, from 1.",
        "row_number()" => "1, 2, 3, 4", Window(WindowKind::RowNumber);
    "rank": ["rank() -> integer"], "As `row_number`, but rows that tie share the first of their places.",
        "rank()" => "1, 2, 2, 4", Window(WindowKind::Rank);
    "dense_rank": ["dense_rank() -> integer"], "As `rank`, without a gap after a tie.",
        "dense_rank()" => "1, 2, 2, 3", Window(WindowKind::DenseRank);
    "lag": ["lag(alike[, integer, alike]) -> alike"], "The value in the row before, or so many rows before. Where the group has none, it gives the third operand, or null.",
        "lag(x)" => "null, 1, 3, 3", Window(WindowKind::Lag);
    "lead": ["lead(alike[, integer, alike]) -> alike"], "As `lag`, for a later row.",
        "lead(x, 2, 0)" => "3, null, 0, 0", Window(WindowKind::Lead);
}
