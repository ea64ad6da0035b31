//! Any bytes, read as each kind of archive, give rows or an error.
#![no_main]

use jsonmill::{Job, JobOptions, RunOptions, Wiring};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    for name in ["in.zip", "in.tar", "in.tgz"] {
        std::fs::write(folder.path().join(name), bytes).unwrap();
        let job = format!(
            "[[input]]\npath = '{name}'\n[[output]]\npath = 'out.jsonl'\n[limits]\nrecord_bytes = 100000"
        );
        let options = JobOptions { only_given_plugins: true, ..JobOptions::default() };
        let job = Job::parse("job", &job, folder.path(), &options).unwrap();
        if let Ok(plan) = job.plan(Wiring::default()) {
            jsonmill::run(plan, &RunOptions { threads: 1, ..RunOptions::default() });
        }
    }
});
