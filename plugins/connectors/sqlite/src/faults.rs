//! Tells SQLite's errors apart: those of the data, those that may pass, and the rest.

use jsonmill_sdk::{Code, Error};
use rusqlite::ErrorCode;

pub fn failed(error: rusqlite::Error) -> Error {
    failed_with(&error, "")
}

/// With more words after SQLite's own.
pub fn failed_with(error: &rusqlite::Error, addition: &str) -> Error {
    let message = format!("{error}{addition}");
    match error.sqlite_error_code() {
        Some(ErrorCode::ConstraintViolation | ErrorCode::TypeMismatch | ErrorCode::TooBig) => {
            Error::reject(Code::BAD_VALUE, message)
        }
        Some(ErrorCode::DatabaseBusy) => Error::transient(message),
        _ => Error::fail(message),
    }
}
