//! Tells three kinds of error apart: those that may pass, those that a row causes, and the rest.

use std::error::Error as _;

use jsonmill_sdk::{Code, Error};
use postgres::error::{DbError, SqlState};

/// An error that a row has caused is a [reject](Error::reject). It spoils the transaction, but not the connection.
pub fn failed(error: postgres::Error) -> Error {
    match error.as_db_error().and_then(reject_code) {
        Some(code) => Error::reject(code, describe(&error)),
        None => failed_whole(error),
    }
}

/// As [`failed`], where there is no row to reject.
pub fn failed_whole(error: postgres::Error) -> Error {
    if may_pass(&error) { Error::transient(describe(&error)) } else { Error::fail(describe(&error)) }
}

pub fn may_pass(error: &postgres::Error) -> bool {
    let Some(code) = error.code() else {
        return error.is_closed() || error.source().is_some_and(|cause| cause.is::<std::io::Error>());
    };
    let passing = [
        SqlState::TOO_MANY_CONNECTIONS,
        SqlState::T_R_SERIALIZATION_FAILURE,
        SqlState::T_R_DEADLOCK_DETECTED,
        SqlState::IDLE_IN_TRANSACTION_SESSION_TIMEOUT,
    ];
    let is_connection_exception = code.code().starts_with("08");
    let is_stopping_or_starting = code.code().starts_with("57P0");
    is_connection_exception || is_stopping_or_starting || passing.contains(code)
}

fn reject_code(said: &DbError) -> Option<Code> {
    match said.code() {
        &SqlState::NOT_NULL_VIOLATION => Some(Code::MISSING_VALUE),
        &SqlState::UNIQUE_VIOLATION => Some(Code::BAD_KEY),
        // The first is for an index row that is too large, and the second comes from a trigger.
        &SqlState::PROGRAM_LIMIT_EXCEEDED
        | &SqlState::RAISE_EXCEPTION
        | &SqlState::WITH_CHECK_OPTION_VIOLATION => Some(Code::BAD_VALUE),
        // A row that a security policy refuses has the same code as a missing grant.
        &SqlState::INSUFFICIENT_PRIVILEGE if said.routine() == Some("ExecWithCheckOptions") => {
            Some(Code::BAD_VALUE)
        }
        // The classes of data exceptions and of violated constraints.
        code if code.code().starts_with("22") || code.code().starts_with("23") => Some(Code::BAD_VALUE),
        _ => None,
    }
}

pub fn describe(error: &postgres::Error) -> String {
    let Some(said) = error.as_db_error() else {
        return match error.source() {
            Some(cause) => format!("{error}: {cause}"),
            None => error.to_string(),
        };
    };
    if *said.code() == SqlState::QUERY_CANCELED && crate::cancelled::has_blocked_itself() {
        return "it needs a lock that another output of this job holds under another login\n  \
            give both the same `url`, or each a schema of its own, or put them in two jobs"
            .to_owned();
    }
    let mut message = said.message().to_owned();
    // The line of a COPY means nothing to the user, but its column and value do.
    let cell = said.where_().and_then(|place| place.split_once(", column ")).map(|(_, cell)| cell);
    for detail in said.detail().into_iter().chain(cell) {
        message += "; ";
        message += &detail.replace('\n', ", ");
    }
    if *said.code() == SqlState::DEPENDENT_OBJECTS_STILL_EXIST {
        message += "\n  `if_exists = \"truncate\"` keeps the table";
    }
    message
}
