//! What passes between a job's threads and Python: errors, and the results that Python waits for.

use std::sync::Mutex;
use std::sync::mpsc::{Receiver, RecvTimeoutError};

use jsonmill::{Control, ErrorKind};
use pyo3::prelude::*;

pyo3::import_exception!(jsonmill._errors, JobError);
pyo3::import_exception!(jsonmill._errors, RunError);

/// Steps descend into documents by recursion, and a thread's default stack is too small for the deepest.
const STACK_BYTES: usize = 16 << 20;

pub fn raise(error: jsonmill::Error) -> PyErr {
    if error.kind == ErrorKind::Job {
        JobError::new_err(error.message)
    } else {
        RunError::new_err(error.message)
    }
}

/// Starts a thread on which a job can run.
pub fn spawn(work: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    std::thread::Builder::new().stack_size(STACK_BYTES).spawn(work).map(drop)
}

/// What has come of a short wait.
pub enum Waited<T> {
    Received(T),
    Nothing,
    /// The sender has gone.
    Ended,
    /// A signal handler has raised this, as Ctrl-C does.
    Interrupted(PyErr),
}

/// Waits a moment without the GIL. Only what is `Sync` may be used meanwhile, hence the mutex.
pub fn wait<T: Send>(py: Python<'_>, receiver: &Mutex<Receiver<T>>) -> Waited<T> {
    let received = py.detach(|| match receiver.lock() {
        Ok(receiver) => receiver.recv_timeout(Control::POLL),
        Err(_) => Err(RecvTimeoutError::Disconnected),
    });
    if let Err(raised) = py.check_signals() {
        return Waited::Interrupted(raised);
    }
    match received {
        Ok(value) => Waited::Received(value),
        Err(RecvTimeoutError::Timeout) => Waited::Nothing,
        Err(RecvTimeoutError::Disconnected) => Waited::Ended,
    }
}
