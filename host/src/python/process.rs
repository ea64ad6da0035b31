//! One Python process, and the messages to and from it. `start.py` is the other end.

use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use jsonmill_sdk::{Error, Result};

use crate::Control;

const MAGIC: [u8; 4] = *b"mill";

/// How long a process may take to end.
const PATIENCE: Duration = Duration::from_secs(5);

/// With `-c`, a file in the current folder could stand in for one of Python's own modules.
const FIRST_LINE: &str =
    "import os, sys; sys.path[:] = filter(None, sys.path); exec(os.environ.pop('JSONMILL_START'))";

/// Names and sources, in the order in which they import each other.
const MODULES: [[&str; 2]; 5] = [
    ["jsonmill._step", include_str!("api.py")],
    ["_jsonmill_values", include_str!("_jsonmill_values.py")],
    ["_jsonmill_options", include_str!("_jsonmill_options.py")],
    ["_jsonmill_calls", include_str!("_jsonmill_calls.py")],
    ["_jsonmill_serve", include_str!("_jsonmill_serve.py")],
];

/// Is called now and then during a wait, which its error ends.
pub type Check<'a> = &'a dyn Fn() -> Result<()>;

/// Dropping it kills the process.
pub struct Process {
    child: Child,
    channel: BufReader<UnixStream>,
    /// The process ends when this closes, so also when the host is killed.
    _lifeline: UnixStream,
}

pub fn rubbish() -> Error {
    Error::fail(
        "its Python process has sent rubbish; something in it writes to a file descriptor that isn't its own",
    )
}

impl Process {
    pub fn start(python: &Path, file: &Path) -> Result<Process> {
        let ((channel, their_channel), (lifeline, their_lifeline)) =
            (UnixStream::pair()?, UnixStream::pair()?);
        channel.set_read_timeout(Some(Control::POLL))?;
        let child = Command::new(python)
            .args(["-c", FIRST_LINE])
            .arg(file)
            .env("JSONMILL_START", include_str!("start.py"))
            .stdin(OwnedFd::from(their_channel))
            .stdout(OwnedFd::from(their_lifeline))
            // Ctrl-C is for the host, which may want to commit first.
            .process_group(0)
            .spawn()
            .map_err(|error| {
                Error::fail(format!(
                    "can't start {}: {error}; JSONMILL_PYTHON names the Python to use",
                    python.display()
                ))
            })?;
        let mut process = Process { child, channel: BufReader::new(channel), _lifeline: lifeline };
        process.send(MODULES.as_flattened())?;
        Ok(process)
    }

    /// In one write, since each would wake the process.
    pub fn send(&mut self, parts: &[impl AsRef<[u8]>]) -> Result<()> {
        let lengths = Vec::from_iter(parts.iter().map(|part| (part.as_ref().len() as u64).to_le_bytes()));
        let count = (parts.len() as u64).to_le_bytes();
        let mut pieces = vec![&MAGIC[..], &count];
        pieces.extend(lengths.iter().zip(parts).flat_map(|(length, part)| [length, part.as_ref()]));
        let written = self.channel.get_ref().write_all(&pieces.concat());
        written.map_err(|_| self.gone())
    }

    pub fn receive(&mut self, check: Check) -> Result<Vec<Vec<u8>>> {
        if self.read(4, check)? != MAGIC {
            return Err(rubbish());
        }
        let mut parts = Vec::new();
        for _ in 0..self.read_number(check)? {
            let length = self.read_number(check)?;
            parts.push(self.read(length, check)?);
        }
        Ok(parts)
    }

    fn read_number(&mut self, check: Check) -> Result<u64> {
        self.read(8, check)?.try_into().map(u64::from_le_bytes).map_err(|_| rubbish())
    }

    fn read(&mut self, length: u64, check: Check) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(length.min(1 << 22) as usize);
        let mut rest = (&mut self.channel).take(length);
        loop {
            match rest.read_to_end(&mut bytes) {
                Ok(_) if rest.limit() == 0 => return Ok(bytes),
                // A child of the process may keep the socket open after it has gone.
                Err(error) if error.kind() == ErrorKind::WouldBlock && self.child.try_wait()?.is_none() => {
                    check()?
                }
                _ => return Err(self.gone()),
            }
        }
    }

    fn wait(&mut self) -> io::Result<Option<ExitStatus>> {
        let deadline = Instant::now() + PATIENCE;
        while self.child.try_wait()?.is_none() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(1));
        }
        self.child.try_wait()
    }

    fn gone(&mut self) -> Error {
        match self.wait() {
            Ok(Some(status)) => {
                Error::fail(format!("its Python process has ended before its work was done ({status})"))
            }
            _ => Error::fail("its Python process has closed its connection"),
        }
    }

    /// Says that there is no more work.
    pub fn dismiss(&mut self) {
        let _ = self.channel.get_ref().shutdown(std::net::Shutdown::Write);
    }

    /// After `dismiss`.
    pub fn expect_end(mut self) -> Result<()> {
        match self.wait()? {
            Some(status) if status.success() => Ok(()),
            Some(status) => {
                Err(Error::fail(format!("its Python process has failed while ending ({status})")))
            }
            None => Err(Error::fail(format!(
                "its Python process has not ended within {} s; a thread or an exit handler is still running",
                PATIENCE.as_secs()
            ))),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
