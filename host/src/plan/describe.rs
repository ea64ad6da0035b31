//! A plan as text, for `jsonmill check`.

use super::{Node, Plan, Port};

impl Port {
    fn columns(&self) -> String {
        let fixed = self.schema.fields.iter().map(|field| format!("{} {}", field.name(), field.type_name()));
        let all: Vec<_> = fixed
            .chain(self.schema.open.then(|| "and the columns that the data decides".to_owned()))
            .collect();
        all.join(", ")
    }
}

impl Plan {
    /// Each input, step and output, with its ports and their columns.
    pub fn outline(&self) -> String {
        let mut lines = Vec::new();
        for (input, port) in self.inputs.values().zip(self.input_ports.values()) {
            let files = match &input.files[..] {
                [] => "no file yet".to_owned(),
                [only] => only.address.name.clone(),
                [first, rest @ ..] => format!("{} and {} more", first.address.name, rest.len()),
            };
            lines.extend([
                format!("input `{}`: {files}", input.name),
                format!("  {}", self.ports[*port].columns()),
            ]);
        }
        for node in self.nodes.values() {
            let sources: Vec<_> = node.sources().iter().map(|&port| &*self.ports[port].label).collect();
            match node {
                Node::Merge(_) => {}
                Node::Output(output) => lines.push(format!("output {}, from {}", output.label(), sources[0])),
                Node::Step(step) => {
                    lines.push(format!("{}, from {}", step.label, sources.join(" and ")));
                    let shown = step
                        .ports
                        .iter()
                        .copied()
                        .filter(|&port| port != step.rejected_port() || self.ports[port].is_read);
                    lines.extend(
                        shown.map(|port| {
                            format!("  {}: {}", self.ports[port].name, self.ports[port].columns())
                        }),
                    );
                }
            }
        }
        lines.join("\n") + "\n"
    }

    /// A Mermaid flowchart.
    pub fn graph(&self) -> String {
        let escape = |text: &str| -> String {
            text.chars()
                .map(|c| {
                    if c.is_control() || "\"#<>&`|".contains(c) {
                        format!("#{};", c as u32)
                    } else {
                        c.into()
                    }
                })
                .collect()
        };
        let mut lines = vec!["flowchart LR".to_owned()];
        let mut tails = self.ports.map(|_| String::new());
        for (number, (input, port)) in self.inputs.values().zip(self.input_ports.values()).enumerate() {
            lines.push(format!("input{number}([\"{}\"])", escape(&input.name)));
            tails[*port] = format!("input{number} -->");
        }
        for (number, node) in self.nodes.values().enumerate() {
            lines.push(match node {
                Node::Merge(_) => format!("node{number}((\"+\"))"),
                Node::Step(step) if step.name == step.plugin => {
                    format!("node{number}[\"{}\"]", escape(&step.name))
                }
                Node::Step(step) => {
                    format!("node{number}[\"{} ({})\"]", escape(&step.name), escape(&step.plugin))
                }
                Node::Output(output) => format!("node{number}[(\"{}\")]", escape(output.label())),
            });
            lines.extend(node.sources().iter().map(|&port| format!("{} node{number}", tails[port])));
            for &port in node.ports() {
                let caption = format!("|\"{}\"|", escape(&self.ports[port].name));
                tails[port] =
                    format!("node{number} -->{}", if let Node::Step(_) = node { &caption } else { "" });
            }
        }
        lines.join("\n    ") + "\n"
    }
}
