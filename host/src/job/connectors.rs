//! The inputs and outputs that have `use`: which of their keys are the plugin's, and the plugin itself.

use std::sync::Arc;

use jsonmill_runtime::connector::calls::{Kind, Outputs};
use serde_json::{Map, Value as Json};

use super::file::{self, JobFile};
use super::{Job, Location};
use crate::connector::retry::DEFAULT_RETRIES;
use crate::connector::{Connector, Secrets};
use crate::load::{IfExists, LoadOptions};
use crate::plugins::{Registry, Role};
use crate::secrets::Environment;
use crate::{Control, Result};

type Table = Map<String, Json>;

/// The host's keys beside `use` in an `[[input]]`. The others are about files.
const SOURCE_KEYS: [&str; 4] = ["use", "retries", "name", "record_column"];
/// The same in an `[[output]]`.
const SINK_KEYS: [&str; 6] = ["use", "retries", "from", "columns", "drop", "min_rows"];

/// The keys that stay with the host, beside a database's [`LoadOptions`].
pub fn host_keys(kind: Kind) -> &'static [&'static str] {
    if kind == Kind::Source { &SOURCE_KEYS } else { &SINK_KEYS }
}

/// Splits a table into the host's keys and the others.
fn split(table: &Table, kind: Kind) -> (Json, Table) {
    let own = host_keys(kind);
    let (mut host, others): (Table, Table) =
        table.clone().into_iter().partition(|(key, _)| own.contains(&key.as_str()));
    if kind != Kind::Source {
        // An output must have one.
        host.insert("path".to_owned(), "".into());
    }
    (host.into(), others)
}

/// The tables with `use`, by their places in their section. They can be read only once the plugins are loaded.
pub struct SetAside {
    inputs: Vec<(usize, Table)>,
    outputs: Vec<(usize, Table)>,
}

impl SetAside {
    pub fn from(job: &mut Json) -> SetAside {
        let mut take = |section: &str, kind| {
            let tables = job.get_mut(section).and_then(Json::as_array_mut);
            let mut taken = Vec::new();
            for (number, slot) in tables.into_iter().flatten().enumerate() {
                if let Some(table) = slot.as_object().filter(|table| table.contains_key("use")).cloned() {
                    (*slot, _) = split(&table, kind);
                    taken.push((number, table));
                }
            }
            taken
        };
        SetAside { inputs: take("input", Kind::Source), outputs: take("output", Kind::Sink) }
    }

    /// Makes their secrets known, before any message can quote the job.
    pub fn find_secrets(&self, environment: &Environment) {
        for (_, table) in self.inputs.iter().chain(&self.outputs) {
            // The host's own keys name steps and tables, which messages must be able to show.
            let (_, options) = split(table, Kind::Sink);
            let (_, mut options) = split(&options, Kind::Source);
            let load_keys = LoadOptions::keys();
            options.retain(|key, _| !load_keys.contains_key(key));
            Secrets::of(&options.into(), environment);
        }
    }

    pub fn put_back(self, job: &mut JobFile, registry: &Registry, root: &Location) -> Result<()> {
        for (number, table) in self.inputs {
            (_, job.input[number].options) = split(&table, Kind::Source);
        }
        for (number, table) in self.outputs {
            let output = &mut job.output[number];
            (_, output.options) = split(&table, Kind::Sink);
            let entry = registry.get(output.r#use.as_deref().unwrap_or_default(), Role::Output);
            if entry.is_ok_and(|entry| entry.plugin.kind == Kind::Database) {
                output.load = LoadOptions::take_from(&mut output.options, &root.at("output").at(number))?;
            }
        }
        Ok(())
    }
}

impl Job {
    /// Makes the secrets in a step's options known.
    pub(crate) fn learn_secrets_of_step(&self, section: &super::file::Step) {
        Secrets::of(&section.options.clone().into(), &self.source.environment);
    }

    pub(crate) fn input_connector(
        &self,
        input: &file::Input,
        place: &Location,
        control: &Arc<Control>,
    ) -> Result<Option<Connector>> {
        self.connector((&input.r#use, &input.options, input.retries), Role::Input, place, control)
    }

    pub(crate) fn output_connector(
        &self,
        number: usize,
        control: &Arc<Control>,
    ) -> Result<Option<Connector>> {
        let Some(output) = self.file.output.get(number) else { return Ok(None) };
        let place = self.source.root().at("output").at(number);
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
        (name, options, retries): (&Option<String>, &Table, Option<u32>),
        role: Role,
        place: &Location,
        control: &Arc<Control>,
    ) -> Result<Option<Connector>> {
        let Some(name) = name else {
            return retries.map_or(Ok(None), |_| Err(place.at("retries").error("`retries` needs `use`")));
        };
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
