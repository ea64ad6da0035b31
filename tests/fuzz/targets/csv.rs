//! Any bytes, read as CSV, give an error or rows that are written as valid JSON. The first byte chooses the options.
#![no_main]

mod whole_job;

const OPTIONS: [&str; 6] = [
    "",
    "header = false",
    "quote = false\ntrim = true",
    "delimiter = ';'\ndecimal = ','\nthousands = '.'\ntypes = { a = 'bignumber', b = 'date' }",
    "skip_rows = 1\nnulls = ['-']\ntypes = { a = 'integer', b = 'timestamp' }",
    "encoding = 'utf-16le'",
];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((choice, text)) = bytes.split_first() else { return };
    let options = OPTIONS[usize::from(*choice) % OPTIONS.len()];
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("in.csv"), text).unwrap();
    let job = format!("[[input]]\npath = 'in.csv'\n{options}\n[[output]]\npath = 'out.jsonl'");
    if whole_job::succeeds(&job, folder.path()) {
        for line in std::fs::read_to_string(folder.path().join("out.jsonl")).unwrap().lines() {
            jsonmill_json::Scanner::new().validate(line).unwrap();
        }
    }
});
