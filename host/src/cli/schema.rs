//! `jsonmill schema`: one JSON Schema for job files, with the options of every loaded plugin.

use serde_json::{Value as Json, json};

use crate::job::connectors::host_keys;
use crate::job::file::JobFile;
use crate::plugins::{Entry, Registry, Role};

pub fn job_schema(registry: &Registry) -> Json {
    let mut schema = schemars::schema_for!(JobFile).to_value();
    let inputs = Json::from_iter(crate::input::FORMATS.iter().map(|format| format.name));
    let outputs = Json::from_iter(crate::output::FORMATS.iter().map(|format| format.name));
    for (table, names) in [("Input", inputs), ("Output", outputs)] {
        schema["$defs"][table]["properties"]["format"]["enum"] = names;
    }
    for (table, role) in [("Step", Role::Step), ("Input", Role::Input), ("Output", Role::Output)] {
        let mut plain = schema["$defs"][table].take();
        let entries = registry.entries().filter(|entry| entry.role() == role);
        let plugins = Vec::from_iter(
            entries.map(|entry| with_plugin(entry, &plain["properties"], &mut schema["$defs"])),
        );
        plain["properties"].as_object_mut().map(|keys| keys.shift_remove("use"));
        schema["$defs"][table] = match role {
            Role::Step => json!({ "oneOf": plugins }),
            _ if plugins.is_empty() => plain,
            _ => json!({ "oneOf": ([vec![plain], plugins].concat()) }),
        };
    }
    schema["title"] = "jsonmill job".into();
    schema
}

/// The plugin's options, and those of the host's keys that go with them.
fn with_plugin(entry: &Entry, keys: &Json, definitions: &mut Json) -> Json {
    let plugin = &entry.plugin.description;
    let mut table = entry.plugin.description.options.clone();
    let prefix = if entry.role() == Role::Step {
        plugin.name.clone()
    } else {
        format!("{}.{}", plugin.name, plugin.kind)
    };
    close_and_rename(&mut table, &prefix);
    let Some(own) = table.as_object_mut() else { return false.into() };
    own.remove("$schema");
    for (name, definition) in own.remove("$defs").iter().filter_map(Json::as_object).flatten() {
        definitions[format!("{prefix}.{name}")] = definition.clone();
    }
    let is_kept = |key: &str| entry.role() == Role::Step || host_keys(entry.plugin.kind).contains(&key);
    for (key, definition) in keys.as_object().into_iter().flatten().filter(|(key, _)| is_kept(key)) {
        table["properties"][key] = definition.clone();
    }
    table["title"] = plugin.name.as_str().into();
    table["properties"]["use"] = json!({ "const": plugin.name, "description": plugin.summary() });
    table["required"] =
        table["required"].as_array().into_iter().flatten().cloned().chain(["use".into()]).collect();
    table
}

/// Refuses unknown keys, as planning does, and keeps the plugins' definitions apart.
fn close_and_rename(schema: &mut Json, plugin: &str) {
    match schema {
        Json::Array(items) => items.iter_mut().for_each(|item| close_and_rename(item, plugin)),
        Json::Object(members) => {
            members.values_mut().for_each(|member| close_and_rename(member, plugin));
            if let Some(Json::String(reference)) = members.get_mut("$ref") {
                *reference = reference.replace("#/$defs/", &format!("#/$defs/{plugin}."));
            }
            if members.get("type") == Some(&"object".into()) {
                members.entry("additionalProperties").or_insert(false.into());
            }
        }
        _ => {}
    }
}
