//! A plugin's description, as text for people.

use indexmap::IndexSet;
use serde_json::Value as Json;

use super::Plugin;
use super::sample::Sample;
use super::sample_run::SampleRun;
use crate::connector::calls::Kind;

use crate::format::calls::FormatDescription;
use crate::options::{alternatives, choices, is_decimal, type_name, types};
use crate::protocol::Description;

fn description(schema: &Json) -> String {
    schema["description"].as_str().unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ")
}

impl Description {
    /// The first paragraph of the options' doc comment.
    pub fn summary(&self) -> String {
        let text = self.options["description"].as_str().unwrap_or_default();
        text.split("\n\n").next().unwrap_or_default().replace('\n', " ")
    }
}

/// The ports and reject codes of a step, as far as its examples show them.
fn write_ports(out: &mut String, plugin: &Plugin) {
    let mut ports = IndexSet::new();
    let mut codes = IndexSet::new();
    for sample in plugin.description.examples.iter().filter_map(|example| Sample::new(example).ok()) {
        let run = SampleRun::new(plugin, &sample);
        let Ok(planned) = run.plan() else { continue };
        let layout = planned.layout();
        ports.extend(layout.ports.iter().map(|port| port.name.clone()));
        // Reading a manual must not change the outside world.
        if !layout.has_effects
            && let Ok(given) = run.run()
        {
            codes.extend(given.reject_codes().iter().cloned());
        }
    }
    if !ports.is_empty() {
        *out += &format!("\nPorts in the examples: {}, rejected\n", Vec::from_iter(ports).join(", "));
    }
    if !codes.is_empty() {
        *out += &format!("Reject codes in the examples: {}\n", Vec::from_iter(codes).join(", "));
    }
}

pub fn manual(loaded: &Plugin) -> String {
    let plugin = &loaded.description;
    if let Some(format) = &plugin.format {
        return format_manual(plugin, format);
    }
    let about = plugin.options["description"].as_str().unwrap_or_default();
    let mut out = format!("{} {}\n\n{about}\n", plugin.name, plugin.version);
    let mut options = String::new();
    write_options(&mut options, &plugin.options, &plugin.options, 1);
    if !options.is_empty() {
        out += &format!("\nOptions:\n{options}");
    }
    if loaded.kind == Kind::Step {
        write_ports(&mut out, loaded);
    }
    for example in &plugin.examples {
        out += &format!("\nExample: {}\n", example.title);
        let section = match loaded.kind {
            Kind::Step => "step",
            Kind::Source => "input",
            _ => "output",
        };
        let job = format!("[[{section}]]\nuse = \"{}\"\n{}", plugin.name, example.options);
        let blocks =
            [("job", &job), ("input", &example.input)].into_iter().filter(|(_, text)| !text.is_empty());
        let named = example
            .side_inputs
            .iter()
            .chain(&example.files)
            .chain(&example.ports)
            .map(|(name, rows)| (name.as_str(), rows));
        for (name, text) in blocks.chain(named) {
            out += &format!("  {name}:\n    {}\n", text.replace('\n', "\n    "));
        }
    }
    out
}

fn format_manual(plugin: &Description, format: &FormatDescription) -> String {
    let mut out =
        format!("{} {}\n\nExtensions: .{}\n", plugin.name, plugin.version, format.extensions.join(", ."));
    if let Some(reader) = &format.reader {
        write_side(&mut out, "input", &reader.options);
        out += if reader.has_columns {
            "  types (a table)\n      Types by column name. Default: the file's own.\n"
        } else {
            "  column (a string)\n      The name of the one column. Default: `json`.\n"
        };
    }
    if let Some(writer) = &format.writer {
        write_side(&mut out, "output", &writer.options);
        if writer.has_tables {
            out += "  table (a string)\n      The table's name in the file. It may hold `{port}`. Default: the port's name.\n";
        }
    }
    for example in &plugin.examples {
        out += &format!("\nExample: {}\n", example.title);
        let content = example.content();
        let section = if content.is_some() { "input" } else { "output" };
        let job = format!("[[{section}]]\nformat = \"{}\"\n{}", plugin.name, example.options);
        write_block(&mut out, "job", &job);
        match content.map(String::from_utf8) {
            Some(Ok(text)) => write_block(&mut out, "file", &text),
            Some(Err(binary)) => write_block(&mut out, "file", &format!("{} bytes", binary.as_bytes().len())),
            None => write_block(&mut out, "input", &example.input),
        }
        for (port, rows) in &example.ports {
            write_block(&mut out, port, rows);
        }
    }
    out
}

fn write_side(out: &mut String, section: &str, options: &Json) {
    let about = options["description"].as_str().unwrap_or_default();
    *out += &format!("\n{about}\n\nOptions of an [[{section}]]:\n");
    write_options(out, options, options, 1);
}

fn write_block(out: &mut String, name: &str, text: &str) {
    *out += &format!("  {name}:\n    {}\n", text.trim_end().replace('\n', "\n    "));
}

fn write_options(out: &mut String, root: &Json, schema: &Json, level: usize) {
    // An options struct may hold itself.
    if level > 4 {
        return;
    }
    for schema in alternatives(root, schema) {
        for inner in
            [&schema["items"], &schema["additionalProperties"]].into_iter().filter(|inner| inner.is_object())
        {
            write_options(out, root, inner, level + usize::from(schema == root));
        }
        for (name, option) in schema["properties"].as_object().into_iter().flatten() {
            let all = alternatives(root, option);
            let mut kinds: Vec<_> =
                all.iter().flat_map(|one| choices(one)).map(|choice| format!("\"{choice}\"")).collect();
            kinds.extend(all.iter().any(|one| is_decimal(one)).then(|| "\"decimal(p,s)\"".to_owned()));
            if kinds.is_empty() {
                let named = all.iter().flat_map(|one| types(one)).filter(|&name| name != "null");
                kinds = named.map(|name| type_name(name).to_owned()).collect();
            }
            let kinds = if kinds.is_empty() { "any value".to_owned() } else { kinds.join(" | ") };
            let presence = match &option["default"] {
                _ if schema["required"].as_array().is_some_and(|all| all.contains(&name.as_str().into())) => {
                    "; required".to_owned()
                }
                Json::Null => String::new(),
                default => format!("; default {default}"),
            };
            let indent = "    ".repeat(level - 1);
            *out += &format!("  {indent}{name} ({kinds}{presence})\n      {indent}{}\n", description(option));
            for one in all.iter().filter(|one| one["const"].is_string() && one["description"].is_string()) {
                *out += &format!("      {indent}{}: {}\n", one["const"], description(one));
            }
            write_options(out, root, option, level + 1);
        }
    }
}
