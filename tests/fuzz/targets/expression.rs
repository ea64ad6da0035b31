//! An expression is refused, or gives each row a value or a rejection.
#![no_main]

use jsonmill_rows as _;
use jsonmill_sdk::json::text::quote;

const ROWS: &str = r#"{"i": 7, "p": 1.50, "s": "Zoë", "json": {"a": [1, "2026-01-31", null], "b": 1e400}}
    {"i": -9223372036854775808, "p": null, "s": "", "json": []}"#;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let select = format!("columns = [{{ as = 'x', expr = {} }}]", quote(text));
    let aggregate = format!("group_by = ['i']\ncolumns = {{ x = {} }}", quote(text));
    for (step, options) in [("select", select), ("aggregate", aggregate)] {
        if let Err(error) = jsonmill_sdk::testing::run(step, &options, ROWS) {
            assert!(!error.to_string().starts_with("the plugin"), "{error}");
        }
    }
});
