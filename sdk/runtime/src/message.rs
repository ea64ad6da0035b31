//! Writes and reads the JSON messages of the boundary.

use abi_stable::std_types::RString;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::failure::Failure;
use crate::{Error, Result};

/// A message as JSON.
pub fn encode(message: &impl Serialize) -> RString {
    serde_json::to_string(message).unwrap_or_default().into()
}

/// Reads a message from the other side.
pub fn decode<T: DeserializeOwned>(json: &str) -> Result<T> {
    serde_json::from_str(json)
        .map_err(|error| Error::fail(format!("host and plugin don't understand each other: {error}")))
}

impl Failure {
    /// Reads a failure that may be absent. Empty text is success.
    pub fn check(json: &str) -> Result<()> {
        if json.is_empty() { Ok(()) } else { Err(Failure::error(json)) }
    }

    /// Reads a failure as the error that it was on the other side.
    pub fn error(json: &str) -> Error {
        match decode(json) {
            Ok(failure) => Error(Box::new(failure)),
            Err(unreadable) => unreadable,
        }
    }
}
