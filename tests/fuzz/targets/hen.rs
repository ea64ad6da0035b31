//! A .hen file in either form is refused or runs.
#![no_main]

use jsonmill_hen as _;
use jsonmill_sdk::json::text::quote;

const ROW: &str = r#"{"json":{"id":1,"store":[{"id":"7","tags":["a",null]},{"tags":{}},[]]}}"#;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if text.lines().any(|line| line.matches([',', '?']).count() > 8) {
        return;
    }
    let file = std::env::temp_dir().join(format!("jsonmill-fuzz-{}.hen", std::process::id()));
    std::fs::write(&file, text).unwrap();
    let result =
        jsonmill_sdk::testing::run("hen", &format!("spec = {}", quote(&file.to_string_lossy())), ROW);
    std::fs::remove_file(file).unwrap();
    if let Err(error) = result {
        assert!(!error.to_string().starts_with("the plugin"), "{error}");
    }
});
