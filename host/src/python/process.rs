//! One Python interpreter, from its start to its end. Neither it nor its children outlive the [`Process`].

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use jsonmill_sdk::{Error, Result};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use super::channel::{Channel, Message};

/// How long a process may take to end.
const PATIENCE: Duration = Duration::from_secs(5);

/// Runs `start.py`. With `-c`, a file in the current folder could stand in for one of Python's own modules, so it
/// first takes that folder off the path.
const FIRST_LINE: &str =
    "import os, sys; sys.path[:] = filter(None, sys.path); exec(os.environ.pop('JSONMILL_START'))";

/// Names and sources.
const MODULES: &[[&str; 2]] = &[
    ["jsonmill._api", include_str!("api.py")],
    ["_jsonmill_async", include_str!("_jsonmill_async.py")],
    ["_jsonmill_batches", include_str!("_jsonmill_batches.py")],
    ["_jsonmill_file", include_str!("_jsonmill_file.py")],
    ["_jsonmill_instance", include_str!("_jsonmill_instance.py")],
    ["_jsonmill_options", include_str!("_jsonmill_options.py")],
    ["_jsonmill_precision", include_str!("_jsonmill_precision.py")],
    ["_jsonmill_protocol", include_str!("_jsonmill_protocol.py")],
    ["_jsonmill_rows", include_str!("_jsonmill_rows.py")],
    ["_jsonmill_serve", include_str!("_jsonmill_serve.py")],
    ["_jsonmill_sink", include_str!("_jsonmill_sink.py")],
    ["_jsonmill_source", include_str!("_jsonmill_source.py")],
    ["_jsonmill_state", include_str!("_jsonmill_state.py")],
    ["_jsonmill_values", include_str!("_jsonmill_values.py")],
];

/// Is called now and then during a wait, which its error ends.
pub type CancelCheck<'a> = &'a dyn Fn() -> Result<()>;

/// The [`CancelCheck`] of a caller that can't tell whether the job is ending.
pub fn never_cancelled() -> Result<()> {
    Ok(())
}

/// Dropping it interrupts the plugin, lets that close, and kills whatever is left.
pub struct Process {
    /// It leads a process group of its own.
    child: Child,
    channel: Channel,
    /// The group is killed when this closes, so also when the host is killed.
    _lifeline: UnixStream,
    /// It has had its time to end.
    was_waited_for: bool,
}

impl Process {
    /// Doesn't wait for the interpreter, which runs `file` only when it is asked to.
    pub fn spawn(python: &Path, file: &Path) -> Result<Process> {
        let (socket, their_socket) = UnixStream::pair()?;
        let (lifeline, their_lifeline) = UnixStream::pair()?;
        let channel = Channel::new(socket)?;
        let child = Command::new(python)
            .args(["-c", FIRST_LINE])
            .arg(file)
            .env("JSONMILL_START", include_str!("start.py"))
            .stdin(OwnedFd::from(their_socket))
            .stdout(OwnedFd::from(their_lifeline))
            // Ctrl-C is for the host, which may want to commit first.
            .process_group(0)
            .spawn()
            .map_err(|error| {
                let python = python.display();
                Error::fail(format!("can't start {python}: {error}; JSONMILL_PYTHON names the Python to use"))
            })?;
        let mut process = Process { child, channel, _lifeline: lifeline, was_waited_for: false };
        process.send(MODULES.as_flattened())?;
        Ok(process)
    }

    pub fn channel(&self) -> &Channel {
        &self.channel
    }

    pub fn send(&mut self, parts: &[impl AsRef<[u8]>]) -> Result<()> {
        self.channel.send(parts).map_err(|_| self.why_gone())
    }

    pub fn receive(&mut self, check: CancelCheck) -> Result<Message> {
        let child = &mut self.child;
        let mut while_waiting = || check_alive(child).and_then(|()| check());
        self.channel.receive(&mut while_waiting)?.ok_or_else(|| self.why_gone())
    }

    /// As [`receive`](Self::receive), but `None` if no message begins within a moment.
    pub fn try_receive(&mut self) -> Result<Option<Message>> {
        if self.channel.is_silent() {
            self.check_alive()?;
            return Ok(None);
        }
        self.receive(&never_cancelled).map(Some)
    }

    /// The socket can't tell: a child of the process may keep it open.
    pub fn check_alive(&mut self) -> Result<()> {
        check_alive(&mut self.child)
    }

    /// The error for a socket that has closed.
    pub fn why_gone(&mut self) -> Error {
        match self.wait() {
            Ok(Some(status)) => ended_early(status),
            _ => Error::fail("its Python process has closed its connection"),
        }
    }

    /// Says that there is no more work. Several processes end sooner if all are told before any is waited for.
    pub fn dismiss(&self) {
        self.channel.close();
    }

    /// Dismisses it, and waits for it to end well.
    pub fn expect_end(&mut self) -> Result<()> {
        self.dismiss();
        match self.wait()? {
            Some(status) if status.success() => Ok(()),
            Some(status) => Err(Error::fail(format!(
                "its Python process has failed while ending ({status}), as it does if an exit handler raises"
            ))),
            None => Err(Error::fail(format!(
                "its Python process has not ended within {} s; a thread or an exit handler is still running",
                PATIENCE.as_secs()
            ))),
        }
    }

    /// `None` if it is still running after [`PATIENCE`].
    fn wait(&mut self) -> io::Result<Option<ExitStatus>> {
        if !self.was_waited_for {
            self.was_waited_for = true;
            let deadline = Instant::now() + PATIENCE;
            while self.child.try_wait()?.is_none() && Instant::now() < deadline {
                std::thread::sleep(Duration::from_millis(1));
            }
        }
        self.child.try_wait()
    }
}

fn check_alive(child: &mut Child) -> Result<()> {
    match child.try_wait()? {
        Some(status) => Err(ended_early(status)),
        None => Ok(()),
    }
}

fn ended_early(status: ExitStatus) -> Error {
    Error::fail(format!("its Python process has ended before its work was done ({status})"))
}

impl Drop for Process {
    fn drop(&mut self) {
        // Each signal fails only if its target has ended already.
        let id = Pid::from_child(&self.child);
        // The signal comes before the end of the requests, so that it can't interrupt the `close` that follows that.
        if self.check_alive().is_ok() {
            let _ = kill_process(id, Signal::TERM);
        }
        self.dismiss();
        let _ = self.wait();
        let _ = kill_process_group(id, Signal::KILL);
        // The plugin may have left its group.
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
