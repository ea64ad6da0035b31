//! Any bytes, read as each kind of archive, give rows or an error.
#![no_main]

mod whole_job;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    for name in ["in.zip", "in.tar", "in.tgz"] {
        std::fs::write(folder.path().join(name), bytes).unwrap();
        let job = format!("[[input]]\npath = '{name}'\n[[output]]\npath = 'out.jsonl'");
        whole_job::succeeds(&job, folder.path());
    }
});
