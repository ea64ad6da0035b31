//! Runs the checks in a process of their own, so that a plugin's crash is reported and not shared.

use std::path::Path;
use std::process::{Command, ExitStatus};
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use crate::cli::{Session, print};
use crate::{Control, Error, Result};

/// For all checks together. It also ends a library that hangs while it loads.
const TIME_LIMIT: Duration = Duration::from_secs(120);
/// The child adds this to its exit status, so that a plugin's own `exit(0)` is no success.
pub const VERDICT: u8 = 70;

pub fn supervise(library: &Path, runs_effects: bool, session: &Session) -> Result<()> {
    let failed = |error| Error::run(format!("can't start the checks: {error}"));
    let mut child = command(library, runs_effects).and_then(|mut command| command.spawn()).map_err(failed)?;
    let started = Instant::now();
    loop {
        if let Some(status) = child.try_wait().map_err(failed)? {
            return verdict(status, library);
        }
        if started.elapsed() >= TIME_LIMIT || session.control.is_cancelled() {
            child.kill().and_then(|()| child.wait()).map_err(failed)?;
            session.control.check()?;
            return blame(library, &format!("gave no answer in {} s", TIME_LIMIT.as_secs()));
        }
        std::thread::sleep(Control::POLL);
    }
}

fn command(library: &Path, runs_effects: bool) -> std::io::Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    if crate::plugins::VERBOSE.load(Ordering::Relaxed) {
        command.arg("--verbose");
    }
    command.args(["plugin", "check", "--in-process"]);
    if runs_effects {
        command.arg("--effects");
    }
    command.arg("--").arg(library);
    // This process has pointed its own standard output at standard error, to keep plugins out of the data.
    if let Some(stdout) = crate::console::moved_stdout() {
        command.stdout(stdout.try_clone()?);
    }
    Ok(command)
}

fn verdict(status: ExitStatus, library: &Path) -> Result<()> {
    let Some(code) = status.code() else { return blame(library, &format!("crashed ({status})")) };
    match code - i32::from(VERDICT) {
        0 => Ok(()),
        // The child has said why already.
        1 => Err(Error::run("")),
        2 => Err(Error::job("")),
        _ => blame(library, &format!("ended the process ({status})")),
    }
}

fn blame(library: &Path, deed: &str) -> Result<()> {
    // The line of the last check is still open.
    print("\n")?;
    Err(Error::run(format!("{} {deed} while loading, or in the last check above", library.display())))
}
