//! A job as Python holds it: plain values, which can be sent to an executor and loaded there.

use std::path::PathBuf;

use jsonmill::{Job, JobOptions, RunOptions};
use pyo3::prelude::*;

/// As for `--threads`.
const MOST_THREADS: usize = 1024;

/// `_Spec` in `__init__.py`.
#[derive(FromPyObject)]
pub struct Spec {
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
    /// The interpreter that has called us. It is no attribute, but any attribute leads to `sys`.
    #[pyo3(from_py_with = this_python, attribute("name"))]
    python: Option<PathBuf>,
}

/// `None` in a program that embeds Python and has no interpreter to start.
fn this_python(any: &Bound<'_, PyAny>) -> PyResult<Option<PathBuf>> {
    let executable: Option<PathBuf> = any.py().import("sys")?.getattr("executable")?.extract()?;
    Ok(executable.filter(|path| path.is_file()))
}

impl Spec {
    /// Any `files` replace the first input's path.
    pub fn load(&self, files: Vec<String>) -> jsonmill::Result<Job> {
        let is_on_cluster = self.shipped.is_some();
        let options = JobOptions {
            variables: self.variables.clone(),
            files,
            plugins: self.plugins.clone(),
            only_given_plugins: is_on_cluster,
            shipped: self.shipped.clone().unwrap_or_default(),
            environment: self.environment.clone(),
            started: self.started,
            python: self.python.clone(),
            is_parallel: !is_on_cluster && self.run_options().threads > 1,
            ..JobOptions::default()
        };
        Job::parse(&self.name, &self.text, &self.folder, &options)
    }

    pub fn run_options(&self) -> RunOptions {
        let default = RunOptions::default();
        RunOptions { threads: self.threads.unwrap_or(default.threads).clamp(1, MOST_THREADS), ..default }
    }
}
