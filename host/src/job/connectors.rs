//! The inputs and outputs that have `use`: which of their keys are the plugin's.

use jsonmill_runtime::connector::calls::Kind;
use serde_json::{Map, Value as Json};

use super::Location;
use super::file::JobFile;
use crate::Result;
use crate::connector::Secrets;
use crate::job::lake_options::LakeOptions;
use crate::job::load_options::LoadOptions;
use crate::plugins::{Registry, Role};
use crate::secrets::Environment;

type Section = Map<String, Json>;

/// The host's keys beside `use` in an `[[input]]`. The others are about files.
const SOURCE_KEYS: [&str; 4] = ["use", "retries", "name", "record_column"];
/// The same in an `[[output]]`.
const SINK_KEYS: [&str; 6] = ["use", "retries", "from", "columns", "drop", "min_rows"];

/// The keys that stay with the host, beside a database's [`LoadOptions`].
pub fn host_keys(kind: Kind) -> &'static [&'static str] {
    if kind == Kind::Source { &SOURCE_KEYS } else { &SINK_KEYS }
}

/// Splits a table into the host's keys and the others.
fn split(table: &Section, kind: Kind) -> (Json, Section) {
    let own = host_keys(kind);
    let (mut host, others): (Section, Section) =
        table.clone().into_iter().partition(|(key, _)| own.contains(&key.as_str()));
    if kind != Kind::Source {
        // An output must have one.
        host.insert("path".to_owned(), "".into());
    }
    (host.into(), others)
}

/// The tables with `use`, by their places in their section. They can be read only once the plugins are loaded.
pub struct SetAside {
    inputs: Vec<(usize, Section)>,
    outputs: Vec<(usize, Section)>,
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
            let kind = entry.ok().map(|entry| entry.plugin.kind);
            let place = root.at("output").at(number);
            if matches!(kind, Some(Kind::Database | Kind::Lake)) {
                output.load = LoadOptions::take_from(&mut output.options, &place)?;
            }
            if kind == Some(Kind::Lake) {
                output.lake = Some(LakeOptions::take_from(&mut output.options, &mut output.load, &place)?);
            }
        }
        Ok(())
    }
}
