//! For targets that reach a reader through a job.

use std::path::Path;

use jsonmill::{Job, JobOptions, RunOptions, Wiring};

/// Runs the job in this folder, and says whether it has succeeded. It may fail for any cause but a panic.
pub fn succeeds(job: &str, folder: &Path) -> bool {
    let job = format!("{job}\n[limits]\nrecord_bytes = 100000");
    let options = JobOptions { only_given_plugins: true, ..JobOptions::default() };
    let job = Job::parse("job", &job, folder, &options).unwrap();
    let failure = match job.plan(Wiring::default()) {
        Ok(plan) => jsonmill::run(plan, &RunOptions { threads: 1, ..RunOptions::default() }).error,
        Err(error) => Some(error),
    };
    let Some(failure) = failure else { return true };
    assert!(!failure.to_string().contains("panicked at"), "{failure}");
    false
}
