//! A schema on the first line is refused, or gives a verdict on the document after it.
#![no_main]

use jsonmill_json_schema as _;
use jsonmill_sdk::Example;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Some((schema, document)) = text.split_once('\n') else { return };
    let example = Example::new("any schema", "schema = 'schema.json'")
        .file("schema.json", schema)
        .input(&format!(r#"{{"json": {document}}}"#));
    if let Err(error) = jsonmill_sdk::testing::run_example("json-schema", &example) {
        assert!(!error.to_string().contains("panicked"), "{error}");
    }
});
