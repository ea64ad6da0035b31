//! `jsonmill schema`: one JSON Schema for job files, with the options of every loaded plugin.

use serde_json::{Value as Json, json};

use crate::job::file::JobFile;
use crate::plugins::Registry;

pub fn job_schema(registry: &Registry) -> Json {
    let mut schema = schemars::schema_for!(JobFile).to_value();
    let inputs = Json::from_iter(crate::input::FORMATS.iter().map(|format| format.name));
    let outputs = Json::from_iter(crate::output::FORMATS.iter().map(|format| format.name));
    for (table, names) in [("Input", inputs), ("Output", outputs)] {
        schema["$defs"][table]["properties"]["format"]["enum"] = names;
    }
    let host_keys = schema["$defs"]["Step"]["properties"].clone();
    let mut steps = Vec::new();
    for plugin in registry.entries().map(|entry| &entry.plugin.description) {
        let mut step = plugin.options.clone();
        close_and_rename(&mut step, &plugin.name);
        let Some(own) = step.as_object_mut() else { continue };
        own.remove("$schema");
        for (name, definition) in own.remove("$defs").iter().filter_map(Json::as_object).flatten() {
            schema["$defs"][format!("{}.{name}", plugin.name)] = definition.clone();
        }
        for (key, definition) in host_keys.as_object().into_iter().flatten() {
            step["properties"][key] = definition.clone();
        }
        step["title"] = plugin.name.as_str().into();
        step["properties"]["use"] = json!({ "const": plugin.name, "description": plugin.summary() });
        step["required"] =
            step["required"].as_array().into_iter().flatten().cloned().chain(["use".into()]).collect();
        steps.push(step);
    }
    schema["$defs"]["Step"] = json!({ "oneOf": steps });
    schema["title"] = "jsonmill job".into();
    schema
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
