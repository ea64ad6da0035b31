//! A schema on the first line and any bytes after it give valid JSON or an error. So do the bytes as a container file.
#![no_main]

use jsonmill_avro as _;
use jsonmill_avro_decoder::{Decoder, Schema};
use jsonmill_json::Scanner;
use jsonmill_sdk::Settings;
use jsonmill_sdk::testing::read_format;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Err(error) = read_format("avro", "", bytes) {
        assert!(!error.to_string().contains("panicked"), "{error}");
    }

    let mut parts = bytes.splitn(2, |&byte| byte == b'\n');
    let text = String::from_utf8_lossy(parts.next().unwrap_or_default());
    let Ok(schema) = Schema::parse(&text, &[]) else { return };
    let mut settings = Settings::default();
    settings.record_bytes = 100_000;
    let mut json = String::new();
    if Decoder::new(&schema, &settings).decode(&mut parts.next().unwrap_or_default(), &mut json).is_ok() {
        // A string that Debezium marks as JSON has a depth of its own.
        Scanner::new().with_depth(2 * settings.depth).validate(&json).unwrap();
    }
});
