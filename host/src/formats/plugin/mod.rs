//! Formats that are plugins. Their readers and writers get all that the built-in ones do.

mod columns;
mod lent_file;
mod read;
mod records;
mod write;

use jsonmill_runtime::driver::Plugin;
use jsonmill_runtime::driver::formats::ConfiguredFormat;
use jsonmill_sdk::Settings;
use read::PluginInput;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value as Json};
use write::PluginOutput;

use super::Formats;
use crate::Result;
use crate::job::Location;
use crate::job::formats::Format;
use crate::plugins::{Registry, Role};

pub fn add_to(formats: &mut Formats, registry: &Registry) {
    for entry in registry.entries() {
        let Some(description) = &entry.plugin.description.format else { continue };
        let name = entry.name();
        let plugin = FormatPlugin(registry.get(name, Role::Format).map(|entry| entry.plugin.clone()));
        if let Some(reader) = &description.reader {
            let input = PluginInput { name: name.to_owned(), plugin: plugin.clone(), reader: reader.clone() };
            let schema = input.schema();
            formats.inputs.add(Format::with_schema(name, &description.extensions, schema, Box::new(input)));
        }
        if let Some(writer) = &description.writer {
            let output = PluginOutput { plugin: plugin.clone(), writer: writer.clone() };
            let schema = output.schema();
            formats.outputs.add(Format::with_schema(name, &description.extensions, schema, Box::new(output)));
        }
    }
}

/// The plugin, or why it can't be used, as when two have its name. Only a job that wants the format is told.
#[derive(Clone)]
struct FormatPlugin(Result<Plugin, String>);

impl FormatPlugin {
    fn configure(&self, options: Json, settings: &Settings, place: &Location) -> Result<ConfiguredFormat> {
        let plugin = self.0.as_ref().map_err(|problem| place.at("format").error(problem))?;
        ConfiguredFormat::new(plugin, options, settings).map_err(|error| place.refuse(error))
    }
}

/// A plugin's schema, with the keys that the host reads for it.
fn with_host_keys<HostKeys: JsonSchema>(own: &Json) -> Json {
    let mut schema = if own.is_object() { own.clone() } else { Map::new().into() };
    let host = schemars::schema_for!(HostKeys).to_value();
    for section in ["properties", "$defs"] {
        for (name, definition) in host[section].as_object().into_iter().flatten() {
            schema[section][name] = definition.clone();
        }
    }
    schema
}

/// Takes the host's keys out of `options`, and leaves the plugin's.
fn take_host_keys<HostKeys: DeserializeOwned + JsonSchema>(
    options: &mut Json,
    place: &Location,
) -> Result<HostKeys> {
    let schema = schemars::schema_for!(HostKeys).to_value();
    let mut taken = Map::new();
    if let Some(options) = options.as_object_mut() {
        for key in schema["properties"].as_object().into_iter().flat_map(Map::keys) {
            taken.extend(options.shift_remove_entry(key));
        }
    }
    place.read(taken.into())
}
