//! What the tests of Python plugins share.

use std::process::Child;
use std::time::{Duration, Instant};

use jsonmill_tests::{Outcome, Sandbox};

const IMPORTS: &str = "import asyncio, atexit, collections, datetime, enum, os, pathlib, subprocess, sys, threading, \
    time, typing\nfrom decimal import Decimal\nimport jsonmill\n";

/// A job that loads `source`. It may read the numbers 1 to 4 from the column `n` of in.csv.
pub fn with_job(source: &str, job: &str) -> Sandbox {
    Sandbox::with(&[
        ("job.toml", &format!("plugins = ['steps.py']\n{job}")),
        ("steps.py", &format!("{IMPORTS}{source}\n")),
        ("in.csv", "n\n1\n2\n3\n4\n"),
        ("out.jsonl", "old"),
    ])
}

/// A job with the one step `mine`.
pub fn with_step(source: &str, options: &str) -> Sandbox {
    let job = format!(
        "[rejects]\npath = 'rejects.jsonl'\n[[input]]\npath = 'in.csv'\ntypes = {{ n = 'integer' }}\n\
        [[step]]\nuse = 'mine'\n{options}\n[[output]]\npath = 'out.jsonl'"
    );
    with_job(source, &job)
}

#[track_caller]
pub fn wait_until(is_so: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !is_so() {
        assert!(Instant::now() < deadline, "it never happened");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Standard error stays open for as long as a process of the plugin lives, so this also waits for those.
pub fn stop(sandbox: &Sandbox, host: Child, signal: &str) -> Outcome {
    sandbox.shell(&format!("kill -{signal} {}", host.id())).succeeds();
    host.wait_with_output().unwrap().into()
}
