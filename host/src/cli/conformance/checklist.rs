//! Runs checks one by one, and prints a line for each.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use super::child::VERDICT;
use crate::Result;
use crate::cli::{print, tell};

/// An example has a few rows, so a check that takes longer has met a loop.
const CHECK_LIMIT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Checklist {
    pub passed: usize,
    pub failed: usize,
}

impl Checklist {
    /// A failure of the check is only counted. The error is one of printing.
    pub fn run(&mut self, title: &str, check: &dyn Fn() -> Result<()>) -> Result<()> {
        // First the title, so that it shows which check a crash was in.
        print(&format!("{title} ... "))?;
        match within_limit(title, check) {
            Ok(()) => {
                self.passed += 1;
                print("ok\n")
            }
            Err(error) => {
                self.failed += 1;
                print(&format!("FAILED\n  {error}\n"))
            }
        }
    }

    /// Lists something that has held already.
    pub fn pass(&mut self, title: &str) -> Result<()> {
        self.run(title, &|| Ok(()))
    }
}

/// A plugin that loops can't be stopped, so the process ends.
fn within_limit(title: &str, check: &dyn Fn() -> Result<()>) -> Result<()> {
    let (done, waiting) = channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            if waiting.recv_timeout(CHECK_LIMIT) == Err(RecvTimeoutError::Timeout) {
                let _ = print("FAILED\n");
                tell(&format!("error: {title}: no answer in {} s\n", CHECK_LIMIT.as_secs()));
                signal_hook::low_level::exit(i32::from(VERDICT) + 1);
            }
        });
        let _done = done;
        check()
    })
}
