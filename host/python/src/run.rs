//! Runs a job on its own inputs and outputs, for `Job.run`.

use std::sync::mpsc::channel;
use std::sync::{Arc, Mutex};

use jsonmill::{Control, Report, RunOptions, Wiring};
use pyo3::prelude::*;

use crate::bridge::{RunError, Waited, raise, spawn, wait};
use crate::spec::Spec;

/// Gives the report as JSON, and the exception to raise with it, if any.
#[pyfunction]
pub fn run_job(
    py: Python<'_>,
    spec: Spec,
    files: Vec<String>,
    deny_warnings: bool,
) -> PyResult<(String, Option<PyErr>)> {
    let control = Arc::<Control>::default();
    let wiring = Wiring { control: control.clone(), ..Wiring::default() };
    let options = RunOptions { deny_warnings, ..spec.run_options() };
    let (sender, reports) = channel();
    spawn(move || {
        let report = match spec.load(files).and_then(|job| job.plan(wiring)) {
            Ok(plan) => jsonmill::run(plan, &options),
            Err(error) => Report::of_failure(error),
        };
        // The caller may have stopped waiting.
        let _ = sender.send(report);
    })?;

    let reports = Mutex::new(reports);
    loop {
        match wait(py, &reports) {
            Waited::Nothing => {}
            Waited::Received(report) => return Ok((report.to_json(), report.error.map(raise))),
            Waited::Ended => return Err(RunError::new_err("the run ended without a report")),
            Waited::Interrupted(raised) => {
                control.cancel();
                // The run gets to remove its temporary files, unless another Ctrl-C follows.
                while let Waited::Nothing = wait(py, &reports) {}
                return Err(raised);
            }
        }
    }
}
