//! Tables as a Mermaid `erDiagram`.

use std::fmt::Write;

use crate::hen_file::{Definitions, TableDefinition, name_of, type_of};

/// For a place between double quotes, where Mermaid takes no quote, backslash, percent sign or line break.
fn label(text: &str) -> String {
    text.replace(|c: char| c.is_control() || "\"\\%".contains(c), "_")
}

/// Mermaid takes only a word for a column's name.
fn word(name: &str) -> String {
    let word = name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '-', "_");
    let is_keyword = ["PK", "FK", "UK"].iter().any(|keyword| word.eq_ignore_ascii_case(keyword));
    if is_keyword || !word.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') {
        format!("_{word}")
    } else {
        word
    }
}

fn write_table(out: &mut String, table: &TableDefinition, links: &[String]) -> std::fmt::Result {
    writeln!(out, "  \"{}\" {{", label(&table.name))?;
    for field in &table.fields {
        let name = name_of(field);
        let column_type = type_of(field).map_or("json", |name| name.column_type.name());
        write!(out, "    {column_type} {}", word(name))?;
        let is_key = table.key.iter().any(|key| key == name);
        let is_link = links.iter().any(|link| link == name);
        if is_key {
            out.push_str(" PK");
        }
        if is_link {
            out.push_str(if is_key { ", FK" } else { " FK" });
        }
        if word(name) != name {
            write!(out, " \"{}\"", label(name))?;
        }
        out.push('\n');
    }
    writeln!(out, "  }}")
}

pub fn graph(definitions: &Definitions) -> String {
    let mut out = "erDiagram\n".to_owned();
    for table in &definitions.tables {
        let links = definitions.link_of(table).map(|(own, _)| own).unwrap_or_default();
        // Writing to a string can't fail.
        let _ = write_table(&mut out, table, &links);
        if let Some(parent) = &table.parent {
            out += &format!(
                "  \"{}\" ||--o{{ \"{}\" : \"{}\"\n",
                label(parent),
                label(&table.name),
                label(&links.join(", "))
            );
        }
    }
    out
}
