//! The option `timeout_seconds`, which every source and sink in Python has without declaring it.
//!
//! Python's libraries wait for ever by default, and a run that hangs keeps all later ones from its state.

use std::time::{Duration, Instant};

use jsonmill_sdk::{Error, Result};
use serde_json::{Value as Json, json};

const OPTION: &str = "timeout_seconds";
/// It is to end a hang, and no slow query.
const DEFAULT: Duration = Duration::from_secs(3600);

/// How long a plugin may keep the host waiting.
#[derive(Clone, Copy)]
pub struct TimeLimit {
    given: Option<Duration>,
}

impl TimeLimit {
    /// Adds the option to the JSON Schema of a plugin's own.
    pub fn offer_in(schema: &mut Json) {
        let description = "How long a call, or the wait for a record, may take before the job fails. Default: 3600, \
                           but an endless source may be idle for any time.";
        schema["properties"][OPTION] = json!({ "type": "number", "description": description });
    }

    /// Leaves the plugin's own options.
    pub fn take_from(options: &mut Json) -> Result<TimeLimit> {
        let Some(value) = options.as_object_mut().and_then(|options| options.shift_remove(OPTION)) else {
            return Ok(TimeLimit { given: None });
        };
        match value.as_f64() {
            Some(seconds) if seconds > 0.0 => {
                Ok(TimeLimit { given: Some(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)) })
            }
            _ => Err(Error::option(OPTION, format!("`{OPTION}` must be a number above 0"))),
        }
    }

    pub fn is_given(self) -> bool {
        self.given.is_some()
    }

    /// Fails once a wait that began then has taken too long.
    pub fn check(self, since: Instant) -> Result<()> {
        let limit = self.given.unwrap_or(DEFAULT);
        if since.elapsed() <= limit {
            return Ok(());
        }
        let seconds = limit.as_secs_f64();
        Err(Error::fail(format!(
            "it has not answered within {seconds} s; if it is only slow, raise `{OPTION}`"
        )))
    }

    /// The check for one call that begins now.
    pub fn start_call(self) -> impl Fn() -> Result<()> {
        let started = Instant::now();
        move || self.check(started)
    }
}
