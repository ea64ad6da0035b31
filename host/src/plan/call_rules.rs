//! Decides how the engine calls a step, from the job's `host = { .. }` and the step's own defaults.

use std::time::Duration;

use jsonmill_runtime::protocol::{Flow, HostOptions, Layout};

use crate::Result;
use crate::connector::retry::DEFAULT_RETRIES;
use crate::job::Location;
use crate::job::file::{self, MOST_CONCURRENCY};

pub(crate) struct CallRules {
    /// How many calls are under way at once, on threads of their own. Without it, the threads that compute call.
    pub concurrency: Option<usize>,
    /// How often a row is tried again after a fault that may pass.
    pub retries: u32,
    pub timeout: Option<Duration>,
    /// Without it, a call gets all of a wave's rows.
    pub rows_per_call: Option<usize>,
}

/// What the job has set, as a plugin is told of it. `place` is that of `host`.
pub(super) fn host_options(host: &file::StepHost, place: &Location) -> Result<HostOptions> {
    if host.timeout_seconds.is_some_and(|seconds| seconds <= 0.0) {
        return Err(place.at("timeout_seconds").error("`timeout_seconds` must be more than 0"));
    }
    Ok(HostOptions {
        concurrency: host.concurrency,
        retries: host.retries,
        timeout_seconds: host.timeout_seconds,
    })
}

impl CallRules {
    pub(super) fn new(
        of_job: HostOptions,
        layout: &Layout,
        label: &str,
        place: &Location,
    ) -> Result<CallRules> {
        let options = of_job.or(layout.host_defaults);
        let mut concurrency = options.concurrency.map(|calls| calls.clamp(1, MOST_CONCURRENCY));
        if let Some(reason) = why_not_concurrent(layout) {
            if of_job.concurrency.is_some() {
                let problem = format!("{label} {reason}, so it can't have `concurrency`");
                return Err(place.at("concurrency").error(problem));
            }
            concurrency = None;
        }

        let timeout = options.timeout();
        // Each of the three is about single rows: a time-out for a batch would depend on the batch's size.
        let calls_out =
            concurrency.is_some() || timeout.is_some() || options.retries.is_some_and(|retries| retries > 0);
        let mut rows_per_call = None;
        if calls_out {
            rows_per_call = Some(layout.rows_per_call.unwrap_or(1).max(1));
        }
        Ok(CallRules {
            concurrency,
            retries: options.retries.unwrap_or(DEFAULT_RETRIES),
            timeout,
            rows_per_call,
        })
    }
}

fn why_not_concurrent(layout: &Layout) -> Option<&'static str> {
    let has_sides = layout.reads.len() > 1 || layout.previews;
    match layout.flow {
        Flow::EachRow if has_sides => Some("has one instance, which holds its side input"),
        Flow::EachRow | Flow::EachRowSharingSides => None,
        Flow::InOrder { .. } | Flow::LookingAhead { .. } | Flow::Merging { .. } => {
            Some("needs its rows in order")
        }
    }
}
