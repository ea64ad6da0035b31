//! The native half of the Python package. `jsonmill/__init__.py` is its public face.

mod stage;
mod stream;

use std::path::PathBuf;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::sync::{Arc, Mutex};

use jsonmill::{Control, ErrorKind, Job, JobOptions, Report, RunOptions, Wiring};
use pyo3::prelude::*;

pyo3::import_exception!(jsonmill._errors, JobError);
pyo3::import_exception!(jsonmill._errors, RunError);

fn raise(error: jsonmill::Error) -> PyErr {
    if error.kind == ErrorKind::Job {
        JobError::new_err(error.message)
    } else {
        RunError::new_err(error.message)
    }
}

/// All that it takes to load a job, here or on an executor.
#[derive(FromPyObject)]
struct Spec {
    name: String,
    text: String,
    folder: PathBuf,
    variables: Vec<(String, String)>,
    plugins: Vec<PathBuf>,
    threads: Option<usize>,
    /// Set on a cluster, where nothing is looked for on the machine itself.
    shipped: Option<Vec<(String, PathBuf)>>,
    environment: Option<Vec<(String, String)>>,
    started: Option<i64>,
    /// The interpreter that has called us.
    #[pyo3(from_py_with = this_python, attribute("name"))]
    python: Option<PathBuf>,
}

fn this_python(any: &Bound<'_, PyAny>) -> PyResult<Option<PathBuf>> {
    let executable: Option<PathBuf> = any.py().import("sys")?.getattr("executable")?.extract()?;
    Ok(executable.filter(|path| path.is_file()))
}

impl Spec {
    fn load(&self, files: Vec<String>) -> jsonmill::Result<Job> {
        let options = JobOptions {
            variables: self.variables.clone(),
            files,
            plugins: self.plugins.clone(),
            only_given_plugins: self.shipped.is_some(),
            shipped: self.shipped.clone().unwrap_or_default(),
            environment: self.environment.clone(),
            started: self.started,
            python: self.python.clone(),
            is_parallel: self.shipped.is_none() && self.run_options().threads > 1,
            ..JobOptions::default()
        };
        Job::parse(&self.name, &self.text, &self.folder, &options)
    }

    fn run_options(&self) -> RunOptions {
        let default = RunOptions::default();
        RunOptions { threads: self.threads.unwrap_or(default.threads).clamp(1, 1024), ..default }
    }
}

/// Waits a moment without the GIL. The error is what a signal handler raised.
fn receive<T: Send>(py: Python<'_>, from: &Mutex<Receiver<T>>) -> PyResult<Result<T, RecvTimeoutError>> {
    let received = py.detach(|| {
        from.lock().map_or(Err(RecvTimeoutError::Disconnected), |from| from.recv_timeout(Control::POLL))
    });
    py.check_signals().map(|()| received)
}

/// Gives the report as JSON, and the exception to raise with it, if any.
#[pyfunction]
fn run(
    py: Python<'_>,
    spec: Spec,
    files: Vec<String>,
    deny_warnings: bool,
) -> PyResult<(String, Option<PyErr>)> {
    let ((sender, reports), control) = (channel(), Arc::<Control>::default());
    let wiring = Wiring { control: control.clone(), ..Wiring::default() };
    let options = RunOptions { deny_warnings, ..spec.run_options() };
    stream::spawn(move || {
        let plan = spec.load(files).and_then(|job| job.plan(wiring));
        let _ = sender.send(plan.map_or_else(Report::of_failure, |plan| jsonmill::run(plan, &options)));
    })?;
    let reports = Mutex::new(reports);
    let mut interrupt = None;
    loop {
        match (receive(py, &reports), interrupt.take()) {
            // After Ctrl-C the run gets to remove its temporary files, unless another one follows.
            (Err(error), None) => {
                control.cancel();
                interrupt = Some(error);
            }
            (Ok(Err(RecvTimeoutError::Timeout)), pending) => interrupt = pending,
            (_, Some(error)) => return Err(error),
            (Ok(Ok(report)), None) => return Ok((report.to_json(), report.error.map(raise))),
            (Ok(Err(_)), None) => return Err(RunError::new_err("the run ended without a report")),
        }
    }
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{run, stage::plan_stages, stage::run_stage, stream::Stream, stream::transform};
}
