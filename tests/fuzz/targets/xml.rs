//! Any bytes, read as XML, give valid JSON or an error.
#![no_main]

use jsonmill_sdk::testing::read_format;
use jsonmill_xml as _;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for options in ["", "record = 'order'\narrays = ['line']"] {
        match read_format("xml", options, bytes) {
            Ok(read) => assert!(!read.rejects.iter().any(|reject| reject.contains("invalid JSON"))),
            Err(error) => assert!(!error.to_string().contains("panicked"), "{error}"),
        }
    }
});
