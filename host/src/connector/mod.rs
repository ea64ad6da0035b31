//! What all calls to a connector plugin share: retries, and messages without secrets.
//!
//! `input`, `output`, `database` and `store` each have a `connector.rs` that puts one kind behind their trait.

pub mod retry;
mod seal;

use std::sync::Arc;
use std::time::Duration;

use jsonmill_sdk::connector::calls::{Connect, Outputs};
use jsonmill_sdk::driver::{Answer, Plugin, failure};
use jsonmill_sdk::protocol::Failure;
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

    /// A mistake in the options goes to `refuse`.
    pub fn connect(&self, request: Connect, refuse: impl FnOnce(Failure) -> Error) -> Result<Answer> {
        let request = Connect {
            options: self.options.clone(),
            retries: self.retries,
            outputs: self.outputs,
            ..request
        };
        self.attempt(|| self.plugin.connect(&request), || false)?.map_err(|failure| {
            let failure = Failure { message: format!("{}: {}", self.name(), failure.message), ..failure };
            if failure.option.is_empty() && failure.text.is_none() {
                Error::run(failure.message)
            } else {
                refuse(failure)
            }
        })
    }

    /// Makes a call until it succeeds, fails for good, or has used up its retries.
    pub fn retrying<T>(&self, call: impl FnMut() -> jsonmill_sdk::Result<T>) -> Result<T> {
        self.attempt(call, || false)?.map_err(|failure| Error::run(failure.message))
    }

    /// As [`retrying`](Self::retrying), but it gives up with `None` once the run is asked to stop reading.
    pub fn retrying_until_drained<T>(
        &self,
        mut call: impl FnMut() -> jsonmill_sdk::Result<T>,
    ) -> Result<Option<T>> {
        let is_draining = || self.control.is_draining();
        let call_if_wanted = || if is_draining() { Ok(None) } else { call().map(Some) };
        self.attempt(call_if_wanted, is_draining)?.map_err(|failure| Error::run(failure.message))
    }

    fn attempt<T>(
        &self,
        mut call: impl FnMut() -> jsonmill_sdk::Result<T>,
        ends_wait: impl Fn() -> bool,
    ) -> Result<Result<T, Failure>> {
        let mut retries = 0;
        loop {
            let mut failure = match call() {
                Ok(value) => return Ok(Ok(value)),
                Err(error) => self.without_secrets(error),
            };
            match failure.retry_after.map(Duration::from_secs) {
                Some(least) if least > retry::LONGEST_WAIT => {
                    failure.message += &format!("; it asks for a wait of {} s", least.as_secs());
                }
                Some(least) if retries < self.retries => {
                    retry::wait_unless(&ends_wait, retry::back_off(retries).max(least), &self.control)?;
                    retries += 1;
                    continue;
                }
                Some(_) if retries > 0 => failure.message += &format!(" (tried {} times)", retries + 1),
                _ => {}
            }
            return Ok(Err(failure));
        }
    }

    pub fn without_secrets(&self, error: jsonmill_sdk::Error) -> Failure {
        let failure = failure(error);
        Failure { message: self.secrets.hide(&failure.message), ..failure }
    }
}
