//! Tells SQLite's errors apart: those of the data, those that may pass, and the rest.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rusqlite::ErrorCode;

use crate::Error;

/// Shared by a database and its sessions, since a session that has failed is gone when the host asks why.
#[derive(Clone, Default)]
pub struct Faults {
    is_interrupted: Arc<AtomicBool>,
}

impl Faults {
    pub fn classify(&self, error: rusqlite::Error) -> Error {
        match error.sqlite_error_code() {
            Some(ErrorCode::ConstraintViolation | ErrorCode::TypeMismatch | ErrorCode::TooBig) => {
                Error::refused(error)
            }
            Some(ErrorCode::DatabaseBusy) => {
                self.note_interruption();
                Error::run(error)
            }
            _ => Error::run(error),
        }
    }

    /// Says that the transaction may succeed if it is done again.
    pub fn note_interruption(&self) {
        self.is_interrupted.store(true, Ordering::Relaxed);
    }

    pub fn take_interruption(&self) -> bool {
        self.is_interrupted.swap(false, Ordering::Relaxed)
    }
}
