//! Reads a .hen file in either of its forms. Both become the same JSON, with a line for each value.

use std::collections::HashMap;

use jsonmill_sdk::json::{Key, Scanned, text};
use jsonmill_sdk::prelude::*;
use jsonmill_sdk::{did_you_mean, read_options};
use serde_json::{Value as Json, json};

use crate::spec::{DefinitionLine, FieldDefinition, Spec};

const TABLES: &str = "tableDefinitions";
const FIELDS: &str = "fieldDefinitions";
/// The directives of the line form, by what they describe.
const OF_FILE: [&str; 6] =
    ["datasetName", "jsonRecordStructure", "jsonDatasetOrganization", "cascade", "onUnmapped", "leftOut"];
const OF_TABLE: [&str; 8] = [
    "tableName",
    "tableDriverSpecification",
    "outer",
    "primaryKey",
    "parentTable",
    "parentKey",
    "oneOrMany",
    "keep",
];
const OF_FIELD: [&str; 9] = [
    "fieldName",
    "fieldSpecificationString",
    "fieldType",
    "fieldFormat",
    "fieldZone",
    "fieldExpression",
    "required",
    "truncate",
    "inferred",
];

/// The line of each value, by its JSON Pointer.
type Lines = HashMap<String, usize>;
/// The error is a line and what is wrong there.
type Parsed<T> = Result<T, (usize, String)>;

/// A valid .hen file of either form, as the JSON form. `file` is for messages.
pub fn hen_as_json(file: &str, text: &str) -> Result<Json> {
    read(file, text).map(|(_, json)| json)
}

/// Gives the definitions, and the JSON form that they were read from.
pub fn read(file: &str, text: &str) -> Result<(Spec, Json)> {
    let place = |line| DefinitionLine(Some((file.to_owned(), line)));
    let text = text.replace("\r\n", "\n");
    // Comments become empty lines, so that the others keep their numbers.
    let lines =
        text.split(['\n', '\r']).map(|line| if line.trim_start().starts_with('#') { "" } else { line });
    let text = lines.collect::<Vec<_>>().join("\n");
    let parsed = if text.trim_start().starts_with('{') {
        read_json(&with_plain_spaces(&text))
    } else {
        read_lines(&text)
    };
    let (json, lines) = parsed.map_err(|(line, problem)| place(line).mark(Error::fail(problem)))?;
    let line_of = |pointer: String| place(lines.get(&pointer).copied().unwrap_or(1));
    let mut spec: Spec = read_options(json.clone()).map_err(|error| {
        line_of(error.option_path().iter().flat_map(|key| ["/", key]).collect()).mark(error)
    })?;
    for (number, table) in spec.table_definitions.iter_mut().enumerate() {
        table.place = line_of(format!("/{TABLES}/{number}/tableDriverSpecification"));
        for (position, field) in table.field_definitions.iter_mut().enumerate() {
            let source = match field {
                FieldDefinition { field_expression: Some(_), .. } => "/fieldExpression",
                FieldDefinition { field_specification_string: Some(_), .. } => "/fieldSpecificationString",
                _ => "",
            };
            field.place = line_of(format!("/{TABLES}/{number}/{FIELDS}/{position}{source}"));
        }
    }
    Ok((spec, json))
}

/// Web pages indent with no-break spaces. Those inside strings stay.
fn with_plain_spaces(json: &str) -> String {
    let mut plain = String::new();
    let mut rest = json;
    while !rest.is_empty() {
        let start = rest.find('"').unwrap_or(rest.len());
        let end = text::string_end(rest.as_bytes(), start).unwrap_or(rest.len());
        plain += &rest[..start].replace(|space: char| space.is_whitespace() && !space.is_ascii(), " ");
        plain += &rest[start..end];
        rest = &rest[end..];
    }
    plain
}

fn read_json(text: &str) -> Parsed<(Json, Lines)> {
    let scanned = Scanned::parse(text).map_err(|error| {
        let (line, column) = error.position(text.as_bytes());
        (line, format!("invalid JSON at column {column}: {}", error.fault))
    })?;
    let json = text.parse().map_err(|error: serde_json::Error| (error.line(), error.to_string()))?;
    let mut lines = Lines::new();
    let mut line = 1;
    let mut counted = 0;
    for node in scanned.root().descendants() {
        line += text[counted..node.span().start].matches('\n').count();
        counted = node.span().start;
        let keys =
            std::iter::successors(Some(node), |node| node.parent()).filter_map(Node::key).map(Key::to_json);
        let pointer = keys.fold(String::new(), |inner, key| format!("/{}{inner}", key.trim_matches('"')));
        if lines.insert(pointer, line).is_some() {
            return Err((line, format!("`{}` is given twice", node.name().unwrap_or_default())));
        }
    }
    Ok((json, lines))
}

fn read_lines(text: &str) -> Parsed<(Json, Lines)> {
    let mut file = LineForm { json: json!({ TABLES: [] }), lines: Lines::new(), table: None, field: None };
    for (line, number) in text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()) {
        file.take_line(line, number).map_err(|problem| (number, problem))?;
    }
    Ok((file.json, file.lines))
}

/// A name may hold spaces if its path starts with `$` or `@`.
fn split_field(line: &str) -> Result<(&str, &str), String> {
    let spaces = || line.match_indices(char::is_whitespace);
    let before_path = spaces().find(|(at, space)| line[at + space.len()..].starts_with(['$', '@']));
    let at = before_path.or(spaces().next()).map(|(at, _)| at);
    let at = at.ok_or_else(|| format!("expected `directive: value` or `name path`, but found `{line}`"))?;
    Ok((line[..at].trim(), line[at..].trim()))
}

/// Builds the JSON form from a file of lines.
struct LineForm {
    json: Json,
    lines: Lines,
    /// Pointers to the definitions being read.
    table: Option<String>,
    field: Option<String>,
}

impl LineForm {
    /// A line is `directive: value`, or `name path` for a field.
    fn take_line(&mut self, line: &str, number: usize) -> Result<(), String> {
        if let Some((name, value)) = line.split_once(':') {
            let name = name.trim();
            let known = || OF_FILE.into_iter().chain(OF_TABLE).chain(OF_FIELD);
            if let Some(key) = known().find(|known| known.eq_ignore_ascii_case(name)) {
                return self.set(key, value.trim(), number);
            }
            // The names of the JSON form's lists may stand as headings.
            if [TABLES, FIELDS].contains(&name) && value.trim().is_empty() {
                return Ok(());
            }
            // A field's name or path may hold a colon too, but not with a space after its first word.
            if !name.contains(char::is_whitespace) && value.starts_with(char::is_whitespace) {
                return Err(format!("unknown directive `{name}`{}", did_you_mean(name, known())));
            }
        }
        let (name, path) = split_field(line.trim())?;
        self.set("fieldName", name, number)?;
        self.set("fieldSpecificationString", path, number)
    }

    /// Adds an item to the array at the pointer `list`, and gives the item's pointer.
    fn append(&mut self, list: String, item: Json, line: usize) -> Option<String> {
        let items = self.json.pointer_mut(&list)?.as_array_mut()?;
        items.push(item);
        let pointer = format!("{list}/{}", items.len() - 1);
        self.lines.insert(pointer.clone(), line);
        Some(pointer)
    }

    fn set(&mut self, key: &str, value: &str, line: usize) -> Result<(), String> {
        if key == "tableName" {
            self.table = self.append(format!("/{TABLES}"), json!({ FIELDS: [] }), line);
            self.field = None;
        } else if key == "fieldName" {
            let table = self
                .table
                .as_ref()
                .ok_or("expected a directive such as `tableName:`; a title needs a `#` before it")?;
            self.field = self.append(format!("{table}/{FIELDS}"), json!({}), line);
        }
        let owner = match key {
            _ if OF_FILE.contains(&key) => "",
            _ if OF_TABLE.contains(&key) => {
                self.table.as_ref().ok_or(format!("`{key}` must follow a `tableName:`"))?
            }
            _ => self.field.as_ref().ok_or(format!("`{key}` must follow a field"))?,
        };
        if self.lines.insert(format!("{owner}/{key}"), line).is_some() {
            return Err(format!("`{key}` is given twice"));
        }
        if let Some(owner) = self.json.pointer_mut(owner) {
            owner[key] = match key {
                "primaryKey" | "parentKey" | "keep" | "leftOut" => value.split(',').map(str::trim).collect(),
                "outer" | "required" | "cascade" | "oneOrMany" | "truncate" | "inferred" => {
                    value.to_lowercase().into()
                }
                _ => value.into(),
            };
        }
        Ok(())
    }
}
