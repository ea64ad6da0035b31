//! The host's one type of error. Secrets are taken out of a message as it is made.

use std::any::Any;
use std::cell::Cell;
use std::fmt::{self, Display};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use crate::secrets;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a command did not succeed, in words for the user.
#[derive(Clone, Debug)]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The job, a file that it names, a plugin library or the command line is wrong. No row has flowed.
    Job,
    /// The run failed.
    Run,
    /// A database won't take the data of a statement. The load answers that itself, so no run ends with it.
    #[doc(hidden)]
    Refused,
    /// The run was told to stop.
    Cancelled,
    /// This work was given up because of a failure elsewhere in the run, which is the one to report.
    Halted,
}

impl Error {
    pub fn job(message: impl Display) -> Error {
        Error { kind: ErrorKind::Job, message: secrets::hide(&message.to_string()).into_owned() }
    }

    pub fn run(message: impl Display) -> Error {
        Error { kind: ErrorKind::Run, message: secrets::hide(&message.to_string()).into_owned() }
    }

    pub fn cancelled() -> Error {
        Error { kind: ErrorKind::Cancelled, message: "the run was interrupted".to_owned() }
    }

    pub(crate) fn refused(reason: impl Display) -> Error {
        Error { kind: ErrorKind::Refused, ..Error::run(reason) }
    }

    pub(crate) fn halted() -> Error {
        Error { kind: ErrorKind::Halted, message: "another part of the run has failed".to_owned() }
    }

    pub(crate) fn reading(file: impl Display, cause: impl Display) -> Error {
        Error::run(format!("can't read {file}: {cause}"))
    }

    pub(crate) fn writing(file: impl Display, cause: impl Display) -> Error {
        Error::run(format!("can't write {file}: {cause}"))
    }

    pub(crate) fn spooling(cause: impl Display) -> Error {
        Error::run(jsonmill_runtime::temporary::failure(&std::env::temp_dir(), cause))
    }

    /// Keeps a fault of our own or of a library from tearing down other threads' work.
    pub(crate) fn catch<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
        panic::catch_unwind(AssertUnwindSafe(work))
            .unwrap_or_else(|panic| Err(Error::run(format!("internal error: {}", text_of(&*panic)))))
    }

    /// For a library that panics where it should fail. Nothing is printed, and the error is `cause` with the
    /// library's words.
    pub(crate) fn catch_expected<T>(cause: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
        thread_local!(static IS_EXPECTED: Cell<bool> = const { Cell::new(false) });
        static HOOK: Once = Once::new();
        HOOK.call_once(|| {
            let previous = panic::take_hook();
            panic::set_hook(Box::new(move |panic| {
                if !IS_EXPECTED.get() {
                    previous(panic);
                }
            }));
        });
        let outer = IS_EXPECTED.replace(true);
        let result = panic::catch_unwind(AssertUnwindSafe(work));
        IS_EXPECTED.set(outer);
        result.unwrap_or_else(|panic| Err(Error::run(format!("{cause}: {}", text_of(&*panic)))))
    }
}

fn text_of(panic: &(dyn Any + Send)) -> &str {
    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    text.unwrap_or("no message")
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
