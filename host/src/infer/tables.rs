//! From a shape to linked tables, and their .hen file.

use std::collections::HashSet;

use jsonmill_json::text::quote;
use jsonmill_json::{Key, Kind};
use jsonmill_sdk::Type;

use super::shape::Shape;

pub struct Tables {
    name: String,
    tables: Vec<Table>,
    names: Names,
    name_length: usize,
}

#[derive(Clone, Default)]
struct Table {
    name: String,
    driver: String,
    parent: Option<String>,
    /// The fields that make its key come first.
    fields: Vec<Field>,
    key_length: usize,
}

#[derive(Clone)]
struct Field {
    name: String,
    path: String,
    field_type: Type,
}

/// Names that differ by more than case, as SQLite, Excel and some file systems need.
#[derive(Default)]
struct Names(HashSet<String>);

impl Names {
    fn claim(&mut self, wanted: &str, most: usize) -> String {
        let suffixes = std::iter::once(String::new()).chain((2..).map(|number| format!("_{number}")));
        let mut candidates = suffixes
            .map(|suffix| wanted[..wanted.floor_char_boundary(most - suffix.len())].to_owned() + &suffix);
        candidates.find(|name| self.0.insert(name.to_lowercase())).unwrap_or_default()
    }
}

fn segment(key: &str) -> String {
    let is_plain = key.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_plain { format!(".{key}") } else { Key::Name(&quote(key)).to_string() }
}

fn joined(stem: &str, key: &str) -> String {
    let key = if key.trim().is_empty() { "_".to_owned() } else { key.replace(char::is_control, "_") };
    if stem.is_empty() { key } else { format!("{stem}_{key}") }
}

/// An array or map that a table leaves to a child table.
struct Nested<'a> {
    shape: &'a Shape,
    path: String,
    name: String,
}

impl Tables {
    pub fn of(root: &Shape, name: &str, has_many_records: bool, name_length: usize) -> Tables {
        let reserved = Names(["rejected", "history"].map(str::to_owned).into());
        let mut tables = Tables { name: name.to_owned(), tables: Vec::new(), names: reserved, name_length };
        let record =
            Field { name: "_record".to_owned(), path: "record()".to_owned(), field_type: Type::Integer };
        let key: Vec<_> = has_many_records.then_some(record).into_iter().collect();
        let mut table = Table {
            name: String::new(),
            driver: "$".to_owned(),
            parent: None,
            key_length: key.len(),
            fields: key,
        };
        let nested = table.add_fields(root);
        if table.fields.len() > table.key_length || (has_many_records && root.items.is_none()) {
            table.name = tables.claim(name);
            tables.tables.push(table.clone());
        }
        for Nested { shape, path, name: own } in nested {
            let is_root = own.is_empty();
            tables.add_child(
                &table,
                Nested { shape, path, name: if is_root { name.to_owned() } else { own } },
                is_root,
            );
        }
        tables
    }

    fn claim(&mut self, wanted: &str) -> String {
        let safe = wanted.replace(|c: char| !c.is_alphanumeric() && c != '-', "_");
        let safe = match safe.trim_matches('_') {
            "" => "items".to_owned(),
            reserved if reserved.to_lowercase().starts_with("sqlite") => format!("_{reserved}"),
            safe => safe.to_owned(),
        };
        self.names.claim(&safe, self.name_length)
    }

    /// The children of the records' own table need not repeat its name.
    fn add_child(&mut self, parent: &Table, nested: Nested, holds_records: bool) {
        let (Some(items), is_map) = (&nested.shape.items, nested.shape.kinds() == [Kind::Object]) else {
            return;
        };
        let (name, driver) = (self.claim(&nested.name), format!("{}{}[*]", parent.driver, nested.path));
        let mut fields = parent.fields[..parent.key_length].to_vec();
        let (suffix, field_type) = if is_map { ("key", Type::String) } else { ("index", Type::Integer) };
        fields.push(Field { name: format!("{name}_{suffix}"), path: format!("{driver}~"), field_type });
        let parent = Some(parent.name.clone()).filter(|name| !name.is_empty() && parent.key_length > 0);
        let mut table = Table { name, driver, parent, key_length: fields.len(), fields };
        let children = table.add_fields(items);
        let stem = if holds_records { String::new() } else { table.name.clone() };
        let at = self.tables.len();
        self.tables.push(table.clone());
        for child in children {
            let own = if child.name.is_empty() { "items" } else { &child.name };
            self.add_child(&table, Nested { name: joined(&stem, own), ..child }, false);
        }
        // A key that repeats within its object can't identify a row.
        if is_map && nested.shape.repeats_keys {
            self.tables[at..].iter_mut().for_each(|table| (table.key_length, table.parent) = (0, None));
        }
    }

    /// The records' own table, if they have one.
    pub fn root(&self) -> Option<String> {
        self.tables.first().filter(|table| table.driver == "$").map(|table| table.name.clone())
    }

    pub fn to_hen(&self) -> String {
        let table = |table: &Table| {
            let mut lines = vec![
                format!(r#""tableName": {}"#, quote(&table.name)),
                format!(r#""tableDriverSpecification": {}"#, quote(&table.driver)),
            ];
            let key: Vec<_> =
                table.fields[..table.key_length].iter().map(|field| quote(&field.name)).collect();
            lines.extend((!key.is_empty()).then(|| format!(r#""primaryKey": [{}]"#, key.join(", "))));
            lines.extend(table.parent.as_ref().map(|parent| format!(r#""parentTable": {}"#, quote(parent))));
            let fields = table.fields.iter().map(|Field { name, path, field_type }| {
                let (name, path, field_type) = (quote(name), quote(path), field_type.name());
                format!(r#"        {{"fieldName": {name}, "fieldSpecificationString": {path}, "fieldType": "{field_type}"}}"#)
            });
            lines.push(format!("\"fieldDefinitions\": [\n{}\n      ]", Vec::from_iter(fields).join(",\n")));
            format!("    {{\n      {}\n    }}", lines.join(",\n      "))
        };
        let (name, tables) = (quote(&self.name), Vec::from_iter(self.tables.iter().map(table)).join(",\n"));
        format!(
            "{{\n  \"datasetName\": {name},\n  \"jsonDatasetOrganization\": \"SINGLETON_JSON_VALUE\",\n  \"tableDefinitions\": [\n{tables}\n  ]\n}}\n"
        )
    }
}

impl Table {
    /// Adds a column for each leaf of `shape`, and gives the arrays and maps on the way.
    fn add_fields<'a>(&mut self, shape: &'a Shape) -> Vec<Nested<'a>> {
        let mut names = Names(self.fields.iter().map(|field| field.name.to_lowercase()).collect());
        let (mut pending, mut nested, mut leaves) =
            (vec![(Nested { shape, path: String::new(), name: String::new() }, 0)], Vec::new(), Vec::new());
        while let Some((place, depth)) = pending.pop() {
            if place.shape.items.is_some() {
                nested.push(place);
            } else if place.shape.members.is_empty() {
                leaves.push((depth, self.fields.len()));
                let name = if place.name.is_empty() { "value".to_owned() } else { place.name };
                self.fields.push(Field {
                    name,
                    path: format!("@{}", place.path),
                    field_type: place.shape.column_type(),
                });
            } else {
                let member = |(key, shape): (&String, &'a Shape)| {
                    (
                        Nested {
                            shape,
                            path: place.path.clone() + &segment(key),
                            name: joined(&place.name, key),
                        },
                        depth + 1,
                    )
                };
                pending.extend(place.shape.members.iter().rev().map(member));
            }
        }
        // Where `a_b` and `a.b` meet, the one that is really named so keeps the name.
        leaves.sort();
        leaves
            .into_iter()
            .for_each(|(_, field)| self.fields[field].name = names.claim(&self.fields[field].name, 1000));
        nested
    }
}
