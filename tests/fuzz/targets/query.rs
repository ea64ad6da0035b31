//! A query is refused or runs, in each mode and on any document after the first line.
#![no_main]

use jsonmill_json_query as _;
use jsonmill_sdk::json::text::quote;

const DOCUMENT: &str = r#"{"a":[1,"x",{"b":[]}],"features":[{"geometry":{"rings":[[[0,0],[0,1],[1,1]]]}}]}"#;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (query, document) = text.split_once('\n').unwrap_or((text, DOCUMENT));
    if query.matches([',', '?', '.']).count() > 8 {
        return;
    }
    let query = quote(query);
    let row = format!(r#"{{"json":{}}}"#, quote(document));
    for options in [
        format!(
            "mode = 'extract'\nqueries = {{ a = {query}, b = {{ query = {query}, type = 'timestamp' }} }}"
        ),
        format!(
            "mode = 'explode'\nquery = {query}\nformat = 'esrijson'\nextract_attributes = true\nrecursive = true"
        ),
    ] {
        if let Err(error) = jsonmill_sdk::testing::run("json-query", &options, &row) {
            assert!(!error.to_string().starts_with("the plugin"), "{error}");
        }
    }
});
