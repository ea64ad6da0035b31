//! A job file, read and expanded but not yet checked against its inputs and plugins.

pub mod connectors;
pub mod extension;
pub mod file;
pub mod formats;
mod one_or_more;
mod purpose;
mod source;
mod variables;

use std::path::{Path, PathBuf};

use file::JobFile;
use jsonmill_sdk::{Settings, ShortOr, read_options};
pub use purpose::{JobIdentity, Replaying, Tabulated};
use serde_json::Value as Json;
pub use source::{JobText, Location};

use crate::formats::Formats;
use crate::load::LoadOptions;
use crate::plugins::{PluginPaths, Python, Registry, checksum};
use crate::{Error, Result};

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
    /// Runs the steps that are written in Python, unless `JSONMILL_PYTHON` is set. Default: `python3`.
    pub python: Option<PathBuf>,
    /// The job is about to run on several threads, so what they need may be started early.
    pub is_parallel: bool,
}

fn now() -> i64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_micros() as i64)
}

/// A job, with the plugins that it can use.
pub struct Job {
    pub(crate) file: JobFile,
    pub(crate) source: JobText,
    pub(crate) settings: Settings,
    pub(crate) registry: Registry,
    pub(crate) formats: Formats,
    pub(crate) files: Vec<String>,
    pub(crate) tabulated: Option<Tabulated>,
    pub(crate) replaying: Option<Replaying>,
    pub(crate) identity: JobIdentity,
}

impl JobOptions {
    /// Those of a command that has no job file.
    pub(crate) fn formats(&self) -> Result<Formats> {
        Ok(Formats::new(&self.registry(&[])?))
    }

    /// The paths in the job's `plugins`. All hashes are compared here, before any file is loaded.
    fn named_plugins(&self, file: &JobFile, job_folder: &Path, source: &JobText) -> Result<Vec<PathBuf>> {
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

/// Refuses the keys that neither the host nor any format has. Whether a key fits its own format is known only once
/// the files have been listed.
fn check_format_keys(file: &mut JobFile, formats: &Formats, root: &Location) -> Result<()> {
    for (number, input) in file.input.iter_mut().enumerate() {
        if input.r#use.is_none() {
            // A command puts null for each flag that isn't given.
            input.options.retain(|_, value| !value.is_null());
            formats
                .inputs
                .refuse_unknown_keys::<file::Input>(&input.options, &root.at("input").at(number))?;
        }
    }
    for (number, output) in file.output.iter_mut().enumerate() {
        if output.r#use.is_none() {
            let place = root.at("output").at(number);
            formats.outputs.refuse_unknown_keys::<file::Output>(&output.options, &place)?;
            if formats.outputs.of_output(output, &place).is_ok_and(|format| format.is_database()) {
                output.load = LoadOptions::take_from(&mut output.options, &place)?;
            }
        }
    }
    Ok(())
}

impl Job {
    pub fn load(path: &Path, options: &JobOptions) -> Result<Job> {
        let unreadable = |cause: &dyn std::fmt::Display| {
            Error::job(format!("can't read the job {}: {cause}", path.display()))
        };
        let bytes = std::fs::read(path).map_err(|error| unreadable(&error))?;
        let text = String::from_utf8(bytes).map_err(|_| unreadable(&"its encoding is not UTF-8"))?;
        Job::parse(&path.display().to_string(), &text, path.parent().unwrap_or(Path::new("")), options)
    }

    /// Reads a job's text. `name` is for messages, and its relative paths start at `folder`.
    pub fn parse(name: &str, text: &str, folder: &Path, options: &JobOptions) -> Result<Job> {
        let (mut source, mut json) = JobText::parse(name, text)?;
        variables::expand(&mut json, options, &mut source)?;
        Job::new(json, source, folder, options)
    }

    /// A job that a command has put together. Nothing in it is expanded.
    pub(crate) fn from_json(json: Json, options: &JobOptions) -> Result<Job> {
        Job::new(json, JobText::default(), Path::new(""), options)
    }

    fn new(mut json: Json, source: JobText, folder: &Path, options: &JobOptions) -> Result<Job> {
        let set_aside = connectors::SetAside::from(&mut json);
        set_aside.find_secrets(&source.environment);
        let mut file: JobFile = read_options(json).map_err(|error| source.root().refuse(error))?;
        let mut settings = Settings::default();
        settings.folder = folder.to_owned();
        settings.started = Some(options.started.unwrap_or_else(now));
        settings.shipped.clone_from(&options.shipped);
        settings.variables = Json::Object(file.vars.clone()).to_string();
        settings.repairs = file.input.iter().any(file::Input::repairs);
        settings.depth = file.limits.depth.unwrap_or(settings.depth);
        settings.columns = file.limits.columns.unwrap_or(settings.columns);
        settings.record_bytes = file.limits.record_bytes.unwrap_or(settings.record_bytes);
        settings.memory_bytes = file.limits.memory_bytes.unwrap_or(settings.memory_bytes);

        let named = options.named_plugins(&file, folder, &source)?;
        let mut registry = options.registry(&named)?;
        for (name, requirement) in &file.requires {
            registry
                .require(name, requirement)
                .map_err(|problem| source.root().at("requires").at(name).error(problem))?;
        }
        set_aside.put_back(&mut file, &registry, &source.root())?;
        registry.offer_stores();
        let formats = Formats::new(&registry);
        check_format_keys(&mut file, &formats, &source.root())?;
        let identity = match &file.state {
            Some(state) => JobIdentity::State(state.name.clone()),
            None => JobIdentity::File(crate::store::identity(&folder.join(source.file_name()))),
        };
        Ok(Job {
            identity,
            file,
            source,
            settings,
            registry,
            formats,
            files: options.files.clone(),
            tabulated: None,
            replaying: None,
        })
    }

    /// The `[rejects]` section, for a caller that must not write its file.
    pub fn rejects_mut(&mut self) -> Option<&mut file::Rejects> {
        self.file.rejects.as_mut()
    }
}
