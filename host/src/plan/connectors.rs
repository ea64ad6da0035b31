//! Finds the plugin of each input and output that has `use`.

use std::sync::Arc;

use jsonmill_runtime::connector::calls::Outputs;
use serde_json::{Map, Value as Json};

use super::Job;
use crate::connector::retry::DEFAULT_RETRIES;
use crate::connector::{Connector, Secrets};
use crate::job::load_options::IfExists;
use crate::job::{Location, file};
use crate::plugins::Role;
use crate::{Control, Result};

fn check_retries_of_files(retries: Option<u32>, paths: &[String], place: &Location) -> Result<()> {
    if retries.is_some() && paths.iter().all(|path| crate::store::scheme(path).is_none()) {
        return Err(place.at("retries").error("`retries` needs `use`, or a path such as `s3://`"));
    }
    Ok(())
}

impl Job {
    /// Makes the secrets in a step's options known.
    pub(crate) fn learn_secrets_of_step(&self, section: &file::Step) {
        Secrets::of(&section.options.clone().into(), &self.source.environment);
    }

    pub(crate) fn input_connector(
        &self,
        input: &file::Input,
        place: &Location,
        control: &Arc<Control>,
    ) -> Result<Option<Connector>> {
        // Without a `path` its files come from the command line, and may be anywhere.
        if input.r#use.is_none() && !input.paths().is_empty() {
            check_retries_of_files(input.retries, input.paths(), place)?;
        }
        self.connector((&input.r#use, &input.options, input.retries), Role::Input, place, control)
    }

    pub(crate) fn output_connector(
        &self,
        number: usize,
        control: &Arc<Control>,
    ) -> Result<Option<Connector>> {
        let Some(output) = self.file.output.get(number) else { return Ok(None) };
        let place = self.source.root().at("output").at(number);
        if output.r#use.is_none() {
            check_retries_of_files(output.retries, std::slice::from_ref(&output.path), &place)?;
        }
        self.connector((&output.r#use, &output.options, output.retries), Role::Output, &place, control)
    }

    /// The plugin that writes the SQLite files which the job names by their paths, its state's too.
    pub(crate) fn sqlite(&self, control: &Arc<Control>) -> Result<Connector> {
        /// With the waits for a lock and the pauses between them, these take about ten minutes.
        const RETRIES: u32 = 22;
        let entry = self.registry.get("sqlite", Role::Output).map_err(crate::Error::job)?;
        Ok(Connector {
            plugin: entry.plugin.clone(),
            secrets: Secrets::default(),
            options: Json::Null,
            retries: RETRIES,
            outputs: Outputs::default(),
            control: control.clone(),
        })
    }

    fn connector(
        &self,
        (name, options, retries): (&Option<String>, &Map<String, Json>, Option<u32>),
        role: Role,
        place: &Location,
        control: &Arc<Control>,
    ) -> Result<Option<Connector>> {
        let Some(name) = name else { return Ok(None) };
        let entry = self.registry.get(name, role).map_err(|problem| place.at("use").error(problem))?;
        let options = Json::from(options.clone());
        Ok(Some(Connector {
            plugin: entry.plugin.clone(),
            secrets: Secrets::of(&options, &self.source.environment),
            options,
            retries: retries.unwrap_or(DEFAULT_RETRIES),
            outputs: self.outputs(),
            control: control.clone(),
        }))
    }

    fn outputs(&self) -> Outputs {
        let outputs = &self.file.output;
        let merges = |output: &file::Output| output.load.if_exists == Some(IfExists::Merge);
        Outputs {
            all_merge: !outputs.is_empty() && outputs.iter().all(merges),
            any_appends_to_table: outputs
                .iter()
                .any(|output| output.load.if_exists == Some(IfExists::Append)),
        }
    }
}
