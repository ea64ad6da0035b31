//! Loading a lake, with the Delta plugin. The tests that SQL databases have too are run from `models`.

mod crashes;
mod jobs;
mod models;
mod tabulate;

use jsonmill_tests::Warehouse;

/// The rows of a query, in the order of their texts.
#[track_caller]
fn sorted_rows(lake: &Warehouse, query: &str) -> Vec<String> {
    let mut rows = lake.rows(query);
    rows.sort();
    rows
}
