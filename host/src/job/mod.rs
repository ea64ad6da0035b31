//! What a job file and its caller say, as data. `plan` checks it against the inputs and plugins.

pub mod connectors;
pub mod extension;
pub mod file;
pub mod formats;
pub mod lake_options;
pub mod load_options;
mod one_or_more;
mod purpose;
pub mod revision;
mod source;
pub mod variables;

use std::path::{Path, PathBuf};

use file::JobFile;
use jsonmill_sdk::ShortOr;
pub use purpose::{JobIdentity, Replaying, Tabulated};
pub use source::{JobText, Location};

use crate::Result;
use crate::plugins::{PluginPaths, Python, Registry, checksum};

/// What the command line or the caller adds to a job file.
#[derive(Clone, Debug, Default)]
pub struct JobOptions {
    /// Names and values that override the job's variables.
    pub variables: Vec<(String, String)>,
    /// Replace the first input's `path`. They start at the current folder.
    pub files: Vec<String>,
    /// Plugin libraries, folders of them, and Python files.
    pub plugins: Vec<PathBuf>,
    pub no_builtin_plugins: bool,
    /// Loads `plugins` alone, and none that the job or the environment names.
    pub only_given_plugins: bool,
    /// Where the job's own `plugins` start, if that is not its folder.
    pub plugin_folder: Option<PathBuf>,
    /// Copies that stand in for the job's files, as on a cluster, by their paths as the job spells them.
    pub shipped: Vec<(String, PathBuf)>,
    /// Stands in for the process's environment in `${env:NAME}`.
    pub environment: Option<Vec<(String, String)>>,
    /// When the run began, in microseconds since 1970, if this is only a part of it.
    pub started: Option<i64>,
    /// Runs the steps that are written in Python, unless `JSONMILL_PYTHON` is set. Default: the wheel's, or `python3`.
    pub python: Option<PathBuf>,
    /// The job is about to run on several threads, so what they need may be started early.
    pub is_parallel: bool,
}

impl JobOptions {
    /// The paths in the job's `plugins`. All hashes are compared here, before any file is loaded.
    pub(crate) fn named_plugins(
        &self,
        file: &JobFile,
        job_folder: &Path,
        source: &JobText,
    ) -> Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        if self.only_given_plugins {
            return Ok(paths);
        }
        let folder = self.plugin_folder.as_deref().unwrap_or(job_folder);
        for (number, plugin) in file.plugins.iter().enumerate() {
            match plugin {
                ShortOr::Short(path) => paths.push(folder.join(path)),
                ShortOr::Full(pinned) => {
                    let path = folder.join(&pinned.path);
                    checksum::verify(&path, &pinned.sha256).map_err(|problem| {
                        source.root().at("plugins").at(number).at("sha256").error(problem)
                    })?;
                    paths.push(path);
                }
            }
        }
        Ok(paths)
    }

    /// Loads the plugins that these options, the job and the environment name.
    pub(crate) fn registry(&self, named_by_job: &[PathBuf]) -> Result<Registry> {
        let searched = crate::plugins::searched_paths();
        let mut paths = PluginPaths { named_by_flag: &self.plugins, ..PluginPaths::default() };
        if !self.only_given_plugins {
            paths.named_by_job = named_by_job;
            paths.searched = &searched;
        }
        let python = Python { program: self.python.clone(), is_parallel: self.is_parallel };
        Registry::load(paths, !self.no_builtin_plugins, python)
    }
}
