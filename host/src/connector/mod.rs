//! What all calls to a connector plugin share: retries, and messages without secrets.
//!
//! `input`, `output`, `database` and `store` each have a `connector.rs` that puts one kind behind their trait.

pub mod retry;
mod seal;

use std::sync::Arc;

use jsonmill_runtime::connector::calls::{Connect, Outputs};
use jsonmill_runtime::driver::{Answer, Plugin, failure};
use jsonmill_runtime::protocol::Failure;
use retry::Setback;
pub use seal::Seal;
use serde_json::Value as Json;

pub use crate::secrets::Secrets;
use crate::{Control, Error, Result};

/// A plugin with the options of one input or output.
#[derive(Clone)]
pub struct Connector {
    pub plugin: Plugin,
    pub options: Json,
    pub secrets: Secrets,
    pub retries: u32,
    pub outputs: Outputs,
    pub control: Arc<Control>,
}

impl Connector {
    pub fn name(&self) -> &str {
        &self.plugin.description.name
    }

    /// A mistake in the options goes to `refuse`, which can point at it in the job file.
    pub fn connect(&self, request: Connect, refuse: impl FnOnce(Failure) -> Error) -> Result<Answer> {
        let request = Connect {
            options: self.options.clone(),
            retries: self.retries,
            outputs: self.outputs,
            ..request
        };
        let connect = || self.plugin.connect(&request).map_err(|error| self.setback(error));
        let mut failure = match retry::until_done(&self.control, connect)? {
            Ok(answer) => return Ok(answer),
            Err(given_up) => given_up.into_failure(),
        };
        failure.message = format!("{}: {}", self.name(), failure.message);
        let names_an_option = !failure.option.is_empty() || failure.text.is_some();
        Err(if names_an_option { refuse(failure) } else { Error::run(failure.message) })
    }

    /// Makes a call until it succeeds, fails for good, or has used up its retries.
    pub fn retrying<T>(&self, mut call: impl FnMut() -> jsonmill_sdk::Result<T>) -> Result<T> {
        let attempt = || call().map_err(|error| self.setback(error));
        retry::until_done(&self.control, attempt)?
            .map_err(|given_up| Error::run(given_up.into_failure().message))
    }

    /// As [`retrying`](Self::retrying), but it gives up with `None` once the run is asked to stop reading.
    pub fn retrying_until_drained<T>(
        &self,
        mut call: impl FnMut() -> jsonmill_sdk::Result<T>,
    ) -> Result<Option<T>> {
        let is_draining = || self.control.is_draining();
        let wait = |time| retry::wait_unless(is_draining, time, &self.control);
        let attempt = || {
            if is_draining() {
                return Ok(None);
            }
            call().map(Some).map_err(|error| self.setback(error))
        };
        retry::until_done_with_waits(wait, attempt)?
            .map_err(|given_up| Error::run(given_up.into_failure().message))
    }

    fn setback(&self, error: jsonmill_sdk::Error) -> Setback<Failure> {
        Setback::of_plugin(self.without_secrets(error), self.retries)
    }

    pub fn without_secrets(&self, error: jsonmill_sdk::Error) -> Failure {
        let failure = failure(error);
        Failure { message: self.secrets.hide(&failure.message), ..failure }
    }
}
