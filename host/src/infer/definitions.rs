//! The tables of a .hen file, as JSON, so that whatever an older file says stays as it is.

use jsonmill_json::{Ending, Path, Segment};
use jsonmill_sdk::Type;
use serde_json::{Map, Value as Json, json};

use super::shape::Shape;
use crate::{Error, Result};

const TABLES: &str = "tableDefinitions";
const FIELDS: &str = "fieldDefinitions";
pub const PATH: &str = "fieldSpecificationString";

#[derive(Clone)]
pub struct Definitions {
    head: Map<String, Json>,
    pub tables: Vec<Table>,
}

#[derive(Clone, Default)]
pub struct Table {
    pub name: String,
    pub driver: String,
    pub key: Vec<String>,
    pub parent: Option<String>,
    pub parent_key: Vec<String>,
    pub one_or_many: bool,
    pub fields: Vec<Json>,
    /// The members that only a person writes.
    pub others: Map<String, Json>,
}

pub fn field(name: &str, path: &str, field_type: Type) -> Json {
    json!({ "fieldName": name, PATH: path, "fieldType": field_type.name() })
}

pub fn name_of(field: &Json) -> &str {
    field["fieldName"].as_str().unwrap_or_default()
}

pub fn segments(path: &str) -> Vec<Segment> {
    Path::parse(path).map(|path| path.segments().to_vec()).unwrap_or_default()
}

/// On one line, with a space after each comma and colon.
fn spaced(json: &Json) -> String {
    match json {
        Json::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(spaced)).join(", ")),
        Json::Object(members) => {
            format!("{{{}}}", Vec::from_iter(members.iter().map(spaced_member)).join(", "))
        }
        scalar => scalar.to_string(),
    }
}

fn spaced_member((name, value): (&String, &Json)) -> String {
    format!("{}: {}", jsonmill_json::text::quote(name), spaced(value))
}

impl Definitions {
    pub fn new(name: &str) -> Definitions {
        let head = [("datasetName", name), ("jsonDatasetOrganization", "SINGLETON_JSON_VALUE")];
        Definitions {
            head: head.into_iter().map(|(key, value)| (key.to_owned(), value.into())).collect(),
            tables: Vec::new(),
        }
    }

    /// `file` is for messages.
    pub fn parse(file: &str, text: &str) -> Result<Definitions> {
        let json =
            jsonmill_hen::hen_as_json(file, text.trim_start_matches('\u{FEFF}')).map_err(Error::job)?;
        let mut head = json.as_object().cloned().unwrap_or_default();
        let tables = head.shift_remove(TABLES).unwrap_or_default();
        Ok(Definitions { head, tables: tables.as_array().into_iter().flatten().map(Table::of).collect() })
    }

    /// Each element of a document is a record, and `$` stands for that.
    pub fn reads_arrays(&self) -> bool {
        self.head
            .get("jsonDatasetOrganization")
            .and_then(Json::as_str)
            .is_some_and(|name| name.eq_ignore_ascii_case("ARRAY_OF_JSON_VALUES"))
    }

    pub fn find(&self, driver: &str) -> Option<usize> {
        let wanted = segments(driver);
        self.tables.iter().position(|table| segments(&table.driver) == wanted)
    }

    pub fn to_hen(&self) -> String {
        let head =
            String::from_iter(self.head.iter().map(|member| format!("  {},\n", spaced_member(member))));
        format!(
            "{{\n{head}  \"{TABLES}\": [\n{}\n  ]\n}}\n",
            Vec::from_iter(self.tables.iter().map(Table::to_hen)).join(",\n")
        )
    }

    /// Marks in the shape of the matches of `root` what the tables know of it.
    pub fn mark(&self, root: &str, shape: &mut Shape) {
        let (root, mut tables) = (
            segments(root),
            Vec::from_iter(self.tables.iter().map(|table| (segments(&table.driver), table))),
        );
        tables.sort_by_key(|(driver, _)| driver.len());
        for (driver, table) in &tables {
            let Some(below) = driver.strip_prefix(&root[..]) else { continue };
            shape.follow_known(below, table.one_or_many);
            let paths = table.fields.iter().flat_map(|field| {
                field[PATH].as_array().map_or(std::slice::from_ref(&field[PATH]), Vec::as_slice)
            });
            for path in paths
                .filter_map(|path| Path::parse(path.as_str()?).ok())
                .filter(|path| path.ending() == Ending::Value)
            {
                let whole = [if path.is_relative() { &driver[..] } else { &[] }, path.segments()].concat();
                if let Some(place) =
                    whole.strip_prefix(&root[..]).and_then(|below| shape.follow_known(below, false))
                {
                    place.is_covered = true;
                }
            }
        }
    }
}

impl Shape {
    /// Makes each place on the way what the segments take it for, unless an earlier way has decided that.
    fn follow_known(&mut self, segments: &[Segment], one_or_many: bool) -> Option<&mut Shape> {
        let Some((first, rest)) = segments.split_first() else { return Some(self) };
        let is_decided = self.items().is_some_and(|items| items.is_reached);
        self.is_known = true;
        if let Some(name) = first.as_name() {
            return self.members.get_mut(name)?.follow_known(rest, one_or_many);
        } else if !first.is_wildcard() {
            return None;
        } else if one_or_many && !is_decided {
            self.wrap();
        } else if !self.members.is_empty() {
            self.make_map("");
        }
        let items = self.elements.as_mut().or(self.entries.as_mut())?;
        items.is_reached = true;
        items.follow_known(rest, one_or_many)
    }
}

impl Table {
    fn of(json: &Json) -> Table {
        let mut others = json.as_object().cloned().unwrap_or_default();
        let mut take = |key: &str| others.shift_remove(key).unwrap_or_default();
        let (text, texts) = (
            |json: Json| json.as_str().map(str::to_owned),
            |json| serde_json::from_value(json).unwrap_or_default(),
        );
        Table {
            name: text(take("tableName")).unwrap_or_default(),
            driver: text(take("tableDriverSpecification")).unwrap_or_default(),
            key: texts(take("primaryKey")),
            parent: text(take("parentTable")),
            parent_key: texts(take("parentKey")),
            one_or_many: [json!(true), json!("true")].contains(&take("oneOrMany")),
            fields: take(FIELDS).as_array().cloned().unwrap_or_default(),
            others,
        }
    }

    fn to_hen(&self) -> String {
        let own = json!({
            "tableName": self.name,
            "tableDriverSpecification": self.driver,
            "oneOrMany": self.one_or_many,
            "primaryKey": self.key,
            "parentTable": self.parent,
            "parentKey": self.parent_key,
        });
        let said = own
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, value)| ![json!(null), json!(false), json!([])].contains(value));
        let mut lines = Vec::from_iter(said.chain(&self.others).map(spaced_member));
        let fields = Vec::from_iter(self.fields.iter().map(|field| format!("        {}", spaced(field))));
        lines.push(format!("\"{FIELDS}\": [\n{}\n      ]", fields.join(",\n")));
        format!("    {{\n      {}\n    }}", lines.join(",\n      "))
    }

    /// The fields by which a child's rows name this table's, with paths that hold from below.
    pub fn carried(&self) -> Vec<Json> {
        let is_place =
            |field: &Json| field[PATH].as_str().is_some_and(|path| path == "record()" || path.ends_with('~'));
        let mut fields = match &self.key[..] {
            [] => Vec::from_iter(
                self.fields
                    .iter()
                    .filter(|field| {
                        is_place(field) || self.parent_key.iter().any(|name| name == name_of(field))
                    })
                    .cloned(),
            ),
            key => key
                .iter()
                .filter_map(|name| self.fields.iter().find(|field| name_of(field) == name))
                .cloned()
                .collect(),
        };
        for field in &mut fields {
            if self.parent.is_none() && !is_place(field) {
                field["fieldName"] = format!("{}_{}", self.name, name_of(field)).into();
            }
            if let Some(rest) = field[PATH].as_str().and_then(|path| path.trim().strip_prefix('@')) {
                field[PATH] = format!("{}{rest}", self.driver).into();
            }
        }
        fields
    }
}
