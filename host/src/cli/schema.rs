//! `jsonmill schema`: one JSON Schema for job files, with the options of every format and loaded plugin.

use indexmap::IndexMap;
use jsonmill_runtime::connector::calls::Kind;
use serde_json::{Map, Value as Json, json};

use crate::formats::Formats;
use crate::job::connectors::host_keys;
use crate::job::file::JobFile;
use crate::job::formats::FormatList;
use crate::job::lake_options::LakeOptions;
use crate::job::load_options::LoadOptions;
use crate::plugins::{KnownPlugin, Registry, Role};

pub fn job_schema(registry: &Registry) -> Json {
    let mut schema = schemars::schema_for!(JobFile).to_value();
    let definitions = &mut schema["$defs"];
    let formats = Formats::new(registry);
    for (table, role) in [("Step", Role::Step), ("Input", Role::Input), ("Output", Role::Output)] {
        let mut plain = definitions[table].take();
        let mut choices = Vec::new();
        for entry in registry.entries().filter(|entry| entry.role() == role) {
            choices.push(with_plugin(entry, &plain["properties"], definitions));
        }
        match role {
            Role::Input => add_formats(&mut plain, &formats.inputs, "input", definitions),
            Role::Output => add_formats(&mut plain, &formats.outputs, "output", definitions),
            _ => {}
        }
        // A step can't do without a plugin.
        if role == Role::Step {
            definitions[table] = json!({ "oneOf": choices });
        } else if choices.is_empty() {
            definitions[table] = plain;
        } else {
            choices.insert(0, plain);
            definitions[table] = json!({ "oneOf": choices });
        }
    }
    schema["title"] = "jsonmill job".into();
    schema
}

/// Makes the host's keys of a table into those of one that reads or writes files.
///
/// An editor can't tell which format a path has, so the table gets the keys of all, and each says whose it is.
fn add_formats<Code: ?Sized>(
    table: &mut Json,
    formats: &FormatList<Code>,
    side: &str,
    definitions: &mut Json,
) {
    // By key: each of its meanings, with the formats in which it has that.
    let mut keys: IndexMap<String, Vec<(Json, Vec<&str>)>> = IndexMap::new();
    for format in formats.iter() {
        let mut own = format.schema();
        let owner = format!("{}.{side}", format.name);
        share_definitions(&mut own, &owner, definitions);
        for (key, meaning) in format.keys() {
            let meanings = keys.entry(key.clone()).or_default();
            let is_same = |known: &Json| {
                known["description"] == meaning["description"] && known["type"] == meaning["type"]
            };
            match meanings.iter_mut().find(|(known, _)| is_same(known)) {
                Some((_, names)) => names.push(&format.name),
                None => meanings.push((own["properties"][&key].take(), vec![&format.name])),
            }
        }
    }
    for (key, meanings) in keys {
        let mut lines = Vec::new();
        let mut choices = Vec::new();
        for (meaning, names) in meanings {
            lines.push(format!(
                "{}: {}",
                names.join(", "),
                meaning["description"].as_str().unwrap_or_default()
            ));
            choices.push(meaning);
        }
        table["properties"][key] = json!({ "description": lines.join("\n"), "anyOf": choices });
    }
    table["properties"]["format"]["enum"] = formats.iter().map(|format| format.name.as_str()).collect();
    table["additionalProperties"] = false.into();
    if let Some(keys) = table["properties"].as_object_mut() {
        keys.shift_remove("use");
    }
}

/// The plugin's options, and those of the host's `keys` that go with them.
fn with_plugin(entry: &KnownPlugin, keys: &Json, definitions: &mut Json) -> Json {
    let plugin = &entry.plugin.description;
    let is_step = entry.role() == Role::Step;
    let mut table = plugin.options.clone();
    if !table.is_object() {
        return false.into();
    }
    let owner = if is_step { plugin.name.clone() } else { format!("{}.{}", plugin.name, plugin.kind) };
    share_definitions(&mut table, &owner, definitions);
    for (key, definition) in keys.as_object().into_iter().flatten() {
        if is_step || host_keys(entry.plugin.kind).contains(&key.as_str()) {
            table["properties"][key] = definition.clone();
        }
    }
    let mut add_keys = |mut schema: Json, owner: &str| {
        share_definitions(&mut schema, owner, definitions);
        for (key, definition) in schema["properties"].as_object().into_iter().flatten() {
            table["properties"][key] = definition.clone();
        }
    };
    if matches!(entry.plugin.kind, Kind::Database | Kind::Lake) {
        add_keys(schemars::schema_for!(LoadOptions).to_value(), "load");
    }
    if entry.plugin.kind == Kind::Lake {
        add_keys(schemars::schema_for!(LakeOptions).to_value(), "lake");
    }
    table["title"] = plugin.name.as_str().into();
    table["properties"]["use"] = json!({ "const": plugin.name, "description": plugin.summary() });
    let mut required = table["required"].as_array().cloned().unwrap_or_default();
    required.push("use".into());
    table["required"] = required.into();
    table
}

/// Makes a schema of options a part of the job's: its definitions move there, under their owner's name.
fn share_definitions(schema: &mut Json, owner: &str, definitions: &mut Json) {
    close_and_rename(schema, owner);
    let Some(members) = schema.as_object_mut() else { return };
    members.remove("$schema");
    let own: Map<String, Json> = match members.remove("$defs") {
        Some(Json::Object(own)) => own,
        _ => return,
    };
    for (name, definition) in own {
        definitions[format!("{owner}.{name}")] = definition;
    }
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
