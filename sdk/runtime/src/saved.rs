//! What a step remembers from one run to the next.

use serde::Serialize;

use crate::document::with_scanner;
use crate::{Error, Result};

/// What [`Step::save`](crate::Step::save) gives. The host stores it as JSON, and `jsonmill state show` prints it.
#[derive(Clone, Debug)]
pub struct Saved(pub(crate) Option<String>);

impl Saved {
    /// Saves a value. It should have the type that the step asks of [`Plan::restored`](crate::Plan::restored).
    pub fn new(state: &impl Serialize) -> Result<Saved> {
        match serde_json::to_string(state) {
            Ok(json) => Ok(Saved(Some(json))),
            Err(error) => Err(Error::fail(format!("its state can't be saved as JSON: {error}"))),
        }
    }

    /// Saves JSON text as it is, for [`Plan::restored_json`](crate::Plan::restored_json).
    pub fn from_json(json: String) -> Result<Saved> {
        match with_scanner(usize::MAX, |scanner| scanner.validate(&json)) {
            Ok(_) => Ok(Saved(Some(json))),
            Err(error) => Err(Error::fail(format!("the state that it saves is no JSON: {}", error.fault))),
        }
    }

    /// Says that the step turns out to save no state. The job gets a warning, since the next run starts afresh.
    pub fn nothing() -> Saved {
        Saved(None)
    }
}
