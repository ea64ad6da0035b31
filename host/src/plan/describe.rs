//! A plan as text, for `jsonmill check`.

use super::{Node, Plan, Port, Step};
use crate::id::Id;
use crate::input::Input;

impl Plan {
    /// Each input, step and output, with its ports and their columns.
    pub fn outline(&self) -> String {
        let mut lines = Vec::new();
        for (id, input) in self.inputs.iter() {
            lines.push(format!("input `{}`: {}", input.name, files_of(input)));
            lines.push(format!("  {}", columns_of(&self.ports[self.input_ports[id]])));
        }
        for node in self.nodes.values() {
            let labels = Vec::from_iter(node.sources().iter().map(|&port| &*self.ports[port].label));
            let sources = labels.join(" and ");
            match node {
                // The label of its port names what it joins.
                Node::Merge(_) => {}
                Node::Output(output) => lines.push(format!("output {}, from {sources}", output.label())),
                Node::Step(step) => {
                    lines.push(format!("{}, from {sources}", step.label));
                    lines.extend(self.outline_of_ports(step));
                }
            }
        }
        lines.join("\n") + "\n"
    }

    fn outline_of_ports(&self, step: &Step) -> Vec<String> {
        let mut lines = Vec::new();
        for &id in &step.ports {
            let port = &self.ports[id];
            // Every step has `rejected`, so that is worth a line only if the job reads it.
            if id != step.rejected_port() || port.is_read {
                lines.push(format!("  {}: {}", port.name, columns_of(port)));
            }
        }
        lines
    }

    /// A Mermaid flowchart.
    pub fn graph(&self) -> String {
        let mut lines = vec!["flowchart LR".to_owned()];
        // For each port, the text of an arrow from it, up to its target.
        let mut arrows = self.ports.map(|_| String::new());
        for (id, input) in self.inputs.iter() {
            let vertex = format!("input{}", id.index());
            lines.push(format!("{vertex}([{}])", quoted(&input.name)));
            arrows[self.input_ports[id]] = format!("{vertex} -->");
        }
        for (id, node) in self.nodes.iter() {
            let vertex = format!("node{}", id.index());
            lines.push(format!("{vertex}{}", shape_of(node)));
            for source in node.sources() {
                lines.push(format!("{} {vertex}", arrows[source]));
            }
            for &port in node.ports() {
                arrows[port] = match node {
                    Node::Step(_) => format!("{vertex} -->|{}|", quoted(&self.ports[port].name)),
                    _ => format!("{vertex} -->"),
                };
            }
        }
        lines.join("\n    ") + "\n"
    }
}

fn files_of(input: &Input) -> String {
    match &input.files[..] {
        [] => "no file yet".to_owned(),
        [only] => only.address.name.clone(),
        [first, rest @ ..] => format!("{} and {} more", first.address.name, rest.len()),
    }
}

fn columns_of(port: &Port) -> String {
    let mut columns = Vec::new();
    for field in &port.schema.fields {
        columns.push(format!("{} {}", field.name(), field.type_name()));
    }
    if port.schema.open {
        columns.push("and the columns that the data decides".to_owned());
    }
    columns.join(", ")
}

/// Mermaid's circle, box or cylinder, with its caption.
fn shape_of(node: &Node) -> String {
    match node {
        Node::Merge(_) => format!("(({}))", quoted("+")),
        Node::Step(step) if step.name == step.plugin => format!("[{}]", quoted(&step.name)),
        Node::Step(step) => format!("[{}]", quoted(&format!("{} ({})", step.name, step.plugin))),
        Node::Output(output) => format!("[({})]", quoted(output.label())),
    }
}

/// A caption in which no character is taken for Mermaid's own syntax, HTML or Markdown.
fn quoted(text: &str) -> String {
    let mut caption = String::from('"');
    for character in text.chars() {
        if character.is_control() || "\"#<>&`|".contains(character) {
            caption += &format!("#{};", u32::from(character));
        } else {
            caption.push(character);
        }
    }
    caption + "\""
}
