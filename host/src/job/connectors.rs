//! The inputs and outputs that have `use`: which of their keys are the plugin's, and the plugin itself.

use std::sync::Arc;

use jsonmill_sdk::connector::calls::{Kind, Outputs};
use jsonmill_sdk::read_options;
use serde_json::{Map, Value as Json};

use super::file::{self, IfExists, JobFile};
use super::{Job, Location};
use crate::connector::retry::DEFAULT_RETRIES;
use crate::connector::{Connector, Secrets};
use crate::plugins::{Registry, Role};
use crate::secrets::Environment;
use crate::{Control, Result};

type Table = Map<String, Json>;

const TABLE_KEYS: [&str; 10] = [
    "table",
    "if_exists",
    "key",
    "version",
    "delete_where",
    "new_columns",
    "absent",
    "max_deleted",
    "partial",
    "unchanged",
];

/// The keys that stay with the host.
pub fn host_keys(kind: Kind) -> Vec<&'static str> {
    match kind {
        Kind::Source => vec!["use", "retries", "name", "record_column"],
        Kind::Database => [&host_keys(Kind::Sink)[..], &TABLE_KEYS].concat(),
        _ => vec!["use", "retries", "from", "columns", "drop", "min_rows"],
    }
}

/// Splits a table into the host's keys and the plugin's. An output gets an empty path.
fn split(table: &Table, kind: Kind) -> (Json, Table) {
    let own = host_keys(kind);
    let (mut host, plugin): (Table, Table) =
        table.clone().into_iter().partition(|(key, _)| own.contains(&key.as_str()));
    host.extend((kind != Kind::Source).then(|| ("path".to_owned(), "".into())));
    (host.into(), plugin)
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
            let (_, options) = split(table, Kind::Database);
            let (_, options) = split(&options, Kind::Source);
            Secrets::of(&options.into(), environment);
        }
    }

    pub fn put_back(self, job: &mut JobFile, registry: &Registry, root: &Location) -> Result<()> {
        for (number, table) in self.inputs {
            (_, job.input[number].options) = split(&table, Kind::Source);
        }
        for (number, table) in self.outputs {
            let entry = registry.get(job.output[number].r#use.as_deref().unwrap_or_default(), Role::Output);
            let (host, options) = split(&table, entry.map_or(Kind::Sink, |entry| entry.plugin.kind));
            let output = read_options(host).map_err(|error| root.at("output").at(number).refuse(error))?;
            job.output[number] = file::Output { options, ..output };
        }
        Ok(())
    }
}

impl Job {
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
        let merges = |output: &file::Output| output.if_exists == Some(IfExists::Merge);
        Outputs {
            all_merge: !outputs.is_empty() && outputs.iter().all(merges),
            any_appends_to_table: outputs.iter().any(|output| output.if_exists == Some(IfExists::Append)),
        }
    }
}
