//! From shapes to linked tables.

use jsonmill_json::Key;
use jsonmill_json::text::quote;
use jsonmill_sdk::{Type, did_you_mean};
use serde_json::Value as Json;

use super::Wishes;
use super::naming::{Names, Neighbours, TableNames};
use super::shape::Shape;
use crate::hen_file::{Definitions, NAME, PATH, TableDefinition, field, name_of, segments, start_of};
use crate::{Error, Result};

pub struct Tables<'a> {
    pub definitions: Definitions,
    pub notes: Vec<String>,
    pub names: TableNames<'a>,
    wishes: &'a Wishes,
}

/// The records of one table, before it has columns.
pub struct Root<'a> {
    /// The value of `--split-by` that names their table, if one does.
    pub kind: Option<&'a str>,
    pub driver: String,
    pub shape: &'a Shape,
    pub is_lenient: bool,
    /// The `[*]` of `--each` takes a lone value for an array of one.
    pub takes_lone_elements: bool,
    /// Whether records need their document's number to be told apart, and their place in a top-level array.
    pub is_numbered: bool,
    pub has_arrays: bool,
    /// Its children's names start with its own.
    pub is_one_of_many: bool,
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

fn names_of(fields: &[Json]) -> Vec<String> {
    fields.iter().map(|field| name_of(field).to_owned()).collect()
}

/// An array or map that a table leaves to a child table.
struct Nested<'a> {
    shape: &'a Shape,
    path: String,
    name: String,
}

impl<'a> Tables<'a> {
    pub fn new(wishes: &'a Wishes, neighbours: Option<&'a dyn Neighbours>) -> Tables<'a> {
        let mut definitions = wishes.old.clone().unwrap_or_else(|| Definitions::new(&wishes.name));
        if wishes.one_or_many {
            definitions.allow_one_or_many();
        }
        Tables { definitions, notes: Vec::new(), names: TableNames::new(wishes, neighbours), wishes }
    }

    pub fn add_root(&mut self, root: Root) -> Result<()> {
        let known = self.definitions.find(&root.driver);
        let mut table = match known {
            Some(known) => self.definitions.tables[known].clone(),
            None => TableDefinition {
                driver: root.driver.clone(),
                one_or_many: root.is_lenient || root.takes_lone_elements,
                ..TableDefinition::default()
            },
        };
        if known.is_none() && self.wishes.key.is_empty() {
            table.number_rows(&root)?;
        }
        // A document gets a table, and a name, only if it has something to put there.
        let is_document = root.driver == "$" && self.wishes.key.is_empty();
        if known.is_none() && !is_document {
            table.name = match root.kind {
                // Under another name, it would take updates that are meant for the table of this one.
                Some(source_table) if self.wishes.has_change_events() => {
                    self.names.claim_as_given(source_table)
                }
                Some(kind) => self.names.claim(kind, &root.driver, &[], |_| table.key.clone())?,
                None => self.names.claim_given(),
            };
        }
        let width = table.fields.len();
        let nested = table.add_fields(root.shape, self.wishes, &mut self.notes);
        if !self.wishes.key.is_empty() {
            table.take_key(&self.wishes.key, known.is_some())?;
        }
        if let Some(known) = known {
            self.definitions.tables[known] = table.clone();
        } else if !is_document
            || table.fields.len() > width
            || (root.is_numbered && root.shape.items().is_none())
        {
            if is_document {
                table.name = self.names.claim_given();
            }
            self.definitions.tables.push(table.clone());
        }
        for Nested { shape, path, name } in nested {
            let holds_records = name.is_empty() && is_document;
            let stem = if root.is_one_of_many { &table.name } else { "" };
            let name = joined(stem, if name.is_empty() { "items" } else { &name });
            self.add_child(&table, Nested { shape, path, name }, holds_records)?;
        }
        Ok(())
    }

    /// The elements of a document that is an array hold the records. They get the records' name, which their children
    /// need not repeat.
    fn add_child(&mut self, parent: &TableDefinition, nested: Nested, holds_records: bool) -> Result<()> {
        let Some(items) = nested.shape.items() else { return Ok(()) };
        let driver = format!("{}{}[*]", parent.driver, nested.path);
        let at = self.definitions.find(&driver).unwrap_or(self.definitions.tables.len());
        if at == self.definitions.tables.len() {
            let table = self.new_child(parent, &nested, driver, holds_records)?;
            self.definitions.tables.push(table);
        }
        let children = self.definitions.tables[at].add_fields(items, self.wishes, &mut self.notes);
        let table = self.definitions.tables[at].clone();
        for child in children {
            let own = if child.name.is_empty() { "items" } else { &child.name };
            let name = joined(if holds_records { "" } else { &table.name }, own);
            self.add_child(&table, Nested { name, ..child }, false)?;
        }
        Ok(())
    }

    fn new_child(
        &mut self,
        parent: &TableDefinition,
        nested: &Nested,
        driver: String,
        holds_records: bool,
    ) -> Result<TableDefinition> {
        let is_map = nested.shape.elements.is_none();
        let mut fields = parent.carried();
        let carried = names_of(&fields);
        let mut inputs = parent.inputs_of(&fields);
        let (suffix, field_type) = if is_map { ("key", Type::String) } else { ("index", Type::Integer) };
        let position = |table: &str| Names::besides(&carried).claim_column(&format!("{table}_{suffix}"));
        let name = if holds_records && parent.name.is_empty() {
            self.names.claim_given()
        } else {
            let wanted = if holds_records { &self.wishes.name } else { &nested.name };
            self.names.claim(wanted, &driver, &carried, |table| vec![position(table)])?
        };
        if is_map && !nested.shape.map_reason.is_empty() {
            let path = driver.strip_suffix("[*]").unwrap_or(&driver);
            let reason = nested.shape.map_reason;
            self.notes.push(format!("took `{path}` for a map, as {reason}: `{name}` has a row for each key"));
        }
        fields.push(field(&position(&name), &format!("{driver}~"), field_type));
        // A key that repeats within its object can't identify a row, nor those below it.
        let is_unique =
            !(is_map && nested.shape.repeats_keys) && (!parent.key.is_empty() || carried.is_empty());
        let needs_parent = !self.wishes.key.is_empty()
            || self.wishes.one_or_many
            || parent.one_or_many
            || parent.parent.is_some() && parent.key.is_empty();
        let is_linked = !parent.name.is_empty() && (needs_parent || is_unique && !parent.key.is_empty());
        let is_renamed = is_linked && !parent.key.is_empty() && carried != parent.key;
        let key = if is_unique { names_of(&fields) } else { Vec::new() };
        // A carried field may be an input itself, and must then stand before what is computed from it.
        fields.retain(|field| inputs.iter().all(|input| name_of(input) != name_of(field)));
        inputs.append(&mut fields);
        Ok(TableDefinition {
            name,
            driver,
            key,
            parent: is_linked.then(|| parent.name.clone()),
            parent_key: if is_renamed {
                carried
            } else if parent.key.is_empty() && is_linked {
                parent.parent_key.clone()
            } else {
                Vec::new()
            },
            one_or_many: self.wishes.one_or_many && !is_map,
            fields: inputs,
            ..TableDefinition::default()
        })
    }
}

impl TableDefinition {
    /// Makes a key of the places at which the records stand.
    fn number_rows(&mut self, root: &Root) -> Result<()> {
        let all = segments(&self.driver);
        if all.iter().any(|segment| segment.descends()) {
            return Err(Error::job("nothing numbers the matches of `..`, so that --each needs --key"));
        }
        let has_position = |&at: &usize| !all[at].is_singular() && (root.has_arrays || !root.is_lenient);
        let positions = Vec::from_iter((0..all.len()).filter(has_position));
        if root.is_numbered || (positions.is_empty() && !all.is_empty()) {
            self.fields.push(field("_record", "record()", Type::Integer));
        }
        for (number, &at) in positions.iter().enumerate() {
            let name =
                if positions.len() == 1 { "_index".to_owned() } else { format!("_index_{}", number + 1) };
            // Untyped, since a position may be an index or a map's key.
            self.fields.push(
                serde_json::json!({ NAME: name, PATH: format!("{}~", start_of(&self.driver, at + 1)) }),
            );
        }
        self.key = names_of(&self.fields);
        Ok(())
    }

    fn take_key(&mut self, wanted: &[String], is_known: bool) -> Result<()> {
        let mut key = Vec::new();
        for name in wanted {
            let by_path = |field: &&Json| {
                field[PATH]
                    .as_str()
                    .is_some_and(|path| !segments(name).is_empty() && segments(path) == segments(name))
            };
            // Its column may have had to take another name.
            let by_member = |field: &&Json| field[PATH] == format!("@{}", segment(name));
            let found = self
                .fields
                .iter()
                .find(by_path)
                .or(self.fields.iter().find(|field| name_of(field).eq_ignore_ascii_case(name)))
                .or(self.fields.iter().find(by_member));
            let near = || did_you_mean(name, self.fields.iter().map(name_of));
            let lacking = || {
                Error::run(format!(
                    "no record of `{}` has a value for the key `{name}`{}\n  if the records lie deeper, name them with --each",
                    self.name,
                    near()
                ))
            };
            key.push(name_of(found.ok_or_else(lacking)?).to_owned());
        }
        if is_known && key != self.key {
            return Err(Error::job(format!(
                "the key of `{}` is ({}), and can't change\n  to start afresh with another, run once with --replace in place of --merge",
                self.name,
                self.key.join(", ")
            )));
        } else if !is_known {
            self.fields.sort_by_key(|field| {
                key.iter().position(|name| name == name_of(field)).unwrap_or(usize::MAX)
            });
        }
        self.key = key;
        Ok(())
    }

    /// Adds a column for each leaf of `shape`, and gives the arrays and maps on the way.
    fn add_fields<'a>(
        &mut self,
        shape: &'a Shape,
        wishes: &Wishes,
        notes: &mut Vec<String>,
    ) -> Vec<Nested<'a>> {
        let foreign = wishes.foreign_columns.get(&self.name).map_or(&[][..], Vec::as_slice);
        let mut names =
            Names::besides(self.fields.iter().map(name_of).chain(foreign.iter().map(String::as_str)));
        if self.parent.is_none() {
            wishes.keep.iter().for_each(|column| _ = names.claim_column(column));
        }
        let mut pending = vec![(Nested { shape, path: String::new(), name: String::new() }, 0)];
        let mut nested = Vec::new();
        let mut leaves = Vec::new();
        while let Some((place, depth)) = pending.pop() {
            if place.shape.items().is_some() {
                nested.push(place);
            } else if !place.shape.members.is_empty() {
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
            } else if !wishes.is_growing || place.shape.is_leaf() && !place.shape.is_covered {
                leaves.push((depth, self.fields.len()));
                let name = if place.name.is_empty() { "value" } else { &place.name };
                self.fields.push(field(name, &format!("@{}", place.path), place.shape.column_type()));
            }
        }
        // Where `a_b` and `a.b` meet, the one that is really named so keeps the name.
        // So does `a_b` where `a b` must become that.
        let is_forbidden = |character: char| wishes.forbidden_in_names.contains(character);
        leaves.sort_by_cached_key(|&(depth, leaf)| {
            (name_of(&self.fields[leaf]).contains(is_forbidden), depth, leaf)
        });
        for (_, leaf) in leaves {
            let wanted = name_of(&self.fields[leaf]).replace(is_forbidden, "_");
            let mut name = names.claim_column(&wanted);
            let is_reserved = wishes.reserved_columns.contains(&name) || name.starts_with("_jsonmill_");
            if is_reserved {
                name = names.claim_column(name.trim_start_matches('_'));
            }
            if is_reserved || foreign.iter().any(|column| column.eq_ignore_ascii_case(&wanted)) {
                notes.push(format!(
                    "the name `{wanted}` is taken in `{}`, so the new column is `{name}`",
                    self.name
                ));
            }
            self.fields[leaf][NAME] = name.into();
        }
        nested
    }
}
