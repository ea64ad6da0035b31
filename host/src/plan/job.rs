//! A job file, read and expanded, with the plugins and formats that it can use.

use std::path::Path;

use jsonmill_sdk::{Settings, read_options};
use serde_json::Value as Json;

use crate::formats::Formats;
use crate::job::file::{self, JobFile};
use crate::job::load_options::LoadOptions;
use crate::job::{JobIdentity, JobOptions, JobText, Location, Replaying, Tabulated, connectors, variables};
use crate::plugins::Registry;
use crate::{Error, Result};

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
