//! The tables of a .hen file, held as JSON, so that whatever a person has written there stays as it is.

use jsonmill_json::{Ending, Path, Segment};
use jsonmill_sdk::{Type, TypeName};
use serde_json::{Map, Value as Json, json};

use crate::{Error, Result};

const TABLES: &str = "tableDefinitions";
const FIELDS: &str = "fieldDefinitions";
const LEFT_OUT: &str = "leftOut";
pub const NAME: &str = "fieldName";
pub const PATH: &str = "fieldSpecificationString";
pub const TYPE: &str = "fieldType";
/// Of a table that is kept current from change events: the full name of the table that it copies.
pub const SOURCE_TABLE: &str = "sourceTable";

#[derive(Clone)]
pub struct Definitions {
    /// The keys that apply to the whole file, but for those below.
    pub head: Map<String, Json>,
    /// The paths that inference leaves alone, if the file speaks of them.
    pub left_out: Option<Vec<String>>,
    pub tables: Vec<TableDefinition>,
}

#[derive(Clone, Default)]
pub struct TableDefinition {
    pub name: String,
    pub driver: String,
    pub key: Vec<String>,
    pub parent: Option<String>,
    pub parent_key: Vec<String>,
    pub one_or_many: bool,
    /// The input's columns that stand before the fields.
    pub keep: Vec<String>,
    pub fields: Vec<Json>,
    /// The members that only a person writes.
    pub others: Map<String, Json>,
}

pub fn field(name: &str, path: &str, field_type: Type) -> Json {
    json!({ NAME: name, PATH: path, TYPE: field_type.name() })
}

pub fn name_of(field: &Json) -> &str {
    field[NAME].as_str().unwrap_or_default()
}

pub fn type_of(field: &Json) -> Option<TypeName> {
    TypeName::try_from(field[TYPE].as_str()?.to_lowercase()).ok()
}

/// A field has one path, several, or none if it is computed.
pub fn paths_of(field: &Json) -> Vec<&str> {
    match &field[PATH] {
        Json::String(path) => vec![path],
        Json::Array(paths) => paths.iter().filter_map(Json::as_str).collect(),
        _ => Vec::new(),
    }
}

pub fn segments(path: &str) -> Vec<Segment> {
    Path::parse(path).map(|path| path.segments().to_vec()).unwrap_or_default()
}

/// The start of a path's text that spells this many of its segments.
pub fn start_of(path: &str, count: usize) -> &str {
    let all = segments(path);
    let spells = |start: &&str| {
        Path::parse(start)
            .is_ok_and(|own| own.ending() == Ending::Value && Some(own.segments()) == all.get(..count))
    };
    (1..=path.len()).filter_map(|end| path.get(..end)).find(spells).unwrap_or(path)
}

/// The line form of a .hen file gives its switches as text.
pub fn is_true(json: &Json) -> bool {
    *json == true || *json == "true"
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

fn texts(json: Option<Json>) -> Vec<String> {
    match json {
        Some(Json::String(text)) => vec![text],
        list => serde_json::from_value(list.unwrap_or_default()).unwrap_or_default(),
    }
}

impl Definitions {
    pub fn new(name: &str) -> Definitions {
        let mut head = Map::new();
        head.insert("datasetName".to_owned(), name.into());
        head.insert("jsonDatasetOrganization".to_owned(), "SINGLETON_JSON_VALUE".into());
        Definitions { head, left_out: None, tables: Vec::new() }
    }

    pub fn read(file: &str) -> Result<Definitions> {
        let text = std::fs::read_to_string(file).map_err(|error| Error::job(Error::reading(file, error)))?;
        Definitions::parse(file, &text)
    }

    /// `file` is for messages.
    pub fn parse(file: &str, text: &str) -> Result<Definitions> {
        let json =
            jsonmill_hen::hen_as_json(file, text.trim_start_matches('\u{FEFF}')).map_err(Error::job)?;
        let mut head = json.as_object().cloned().unwrap_or_default();
        let left_out = head.shift_remove(LEFT_OUT).map(|paths| texts(Some(paths)));
        let tables = head.shift_remove(TABLES).unwrap_or_default();
        let tables = tables.as_array().into_iter().flatten().map(TableDefinition::of).collect();
        Ok(Definitions { head, left_out, tables })
    }

    /// Each element of a document is a record, and `$` stands for that.
    pub fn reads_arrays(&self) -> bool {
        self.head
            .get("jsonDatasetOrganization")
            .and_then(Json::as_str)
            .is_some_and(|name| name.eq_ignore_ascii_case("ARRAY_OF_JSON_VALUES"))
    }

    /// The place of the table with this driver, however that is spelled.
    pub fn find(&self, driver: &str) -> Option<usize> {
        let wanted = segments(driver);
        self.tables.iter().position(|table| segments(&table.driver) == wanted)
    }

    pub fn named(&self, name: &str) -> Option<&TableDefinition> {
        self.tables.iter().find(|table| table.name == name)
    }

    /// The table without a parent from which this one descends, which may be itself.
    pub fn root_of<'d>(&'d self, table: &'d TableDefinition) -> &'d TableDefinition {
        let lineage = std::iter::successors(Some(table), |table| self.named(table.parent.as_ref()?));
        // A file may have a circle of parents, which only planning the step refuses.
        lineage.take(self.tables.len()).last().unwrap_or(table)
    }

    /// The columns of a child that name its parent's row, and those of the parent that they stand for.
    pub fn link_of(&self, table: &TableDefinition) -> Option<(Vec<String>, Vec<String>)> {
        let parent = self.named(table.parent.as_ref()?)?;
        // A parent without a key is known by what ties it to its own parent.
        let parents = if parent.key.is_empty() { &parent.parent_key } else { &parent.key };
        let own = if table.parent_key.is_empty() { parents } else { &table.parent_key };
        Some((own.clone(), parents.clone()))
    }

    /// Has each table without a parent take these columns of the input.
    pub fn keep_columns(&mut self, columns: &[String]) -> Result<()> {
        for table in self.tables.iter_mut().filter(|table| table.parent.is_none()) {
            if let Some(lacking) = table.keep.iter().find(|kept| !columns.contains(kept)) {
                return Err(Error::job(format!(
                    "`{}` has the input's column `{lacking}`; give the --input-option that adds it, such as file_column={lacking}",
                    table.name
                )));
            }
            let new = Vec::from_iter(columns.iter().filter(|column| !table.keep.contains(column)).cloned());
            table.keep.extend(new);
        }
        Ok(())
    }

    /// Takes over the data sets of older definitions of which these have no table.
    pub fn keep_other_data_sets(&mut self, older: &Definitions) {
        let is_replaced = |root: &TableDefinition| {
            let mut members = older.tables.iter().filter(|table| older.root_of(table).name == root.name);
            self.find(&root.driver).is_some() || members.any(|table| self.named(&table.name).is_some())
        };
        let kept =
            Vec::from_iter(older.tables.iter().filter(|table| !is_replaced(older.root_of(table))).cloned());
        self.tables.extend(kept);
    }

    pub fn to_hen(&self) -> String {
        let mut head = self.head.clone();
        if let Some(paths) = self.left_out.clone().filter(|paths| !paths.is_empty()) {
            head.insert(LEFT_OUT.to_owned(), paths.into());
        }
        let head = String::from_iter(head.iter().map(|member| format!("  {},\n", spaced_member(member))));
        let tables = Vec::from_iter(self.tables.iter().map(TableDefinition::to_hen)).join(",\n");
        format!("{{\n{head}  \"{TABLES}\": [\n{tables}\n  ]\n}}\n")
    }
}

impl TableDefinition {
    fn of(json: &Json) -> TableDefinition {
        let mut others = json.as_object().cloned().unwrap_or_default();
        let mut take = |key: &str| others.shift_remove(key);
        TableDefinition {
            name: texts(take("tableName")).concat(),
            driver: texts(take("tableDriverSpecification")).concat(),
            key: texts(take("primaryKey")),
            parent: texts(take("parentTable")).pop(),
            parent_key: texts(take("parentKey")),
            one_or_many: take("oneOrMany").as_ref().is_some_and(is_true),
            keep: texts(take("keep")),
            fields: take(FIELDS).as_ref().and_then(Json::as_array).cloned().unwrap_or_default(),
            others,
        }
    }

    pub fn field(&self, name: &str) -> Option<&Json> {
        self.fields.iter().find(|field| name_of(field) == name)
    }

    /// Its keys in a .hen file but for the fields, without those that have their default.
    pub fn members(&self) -> Map<String, Json> {
        let own = json!({
            "tableName": self.name,
            "tableDriverSpecification": self.driver,
            "oneOrMany": self.one_or_many,
            "primaryKey": self.key,
            "parentTable": self.parent,
            "parentKey": self.parent_key,
            "keep": self.keep,
        });
        let mut members = own.as_object().cloned().unwrap_or_default();
        members.retain(|_, value| ![json!(null), json!(false), json!([])].contains(value));
        members.extend(self.others.clone());
        members
    }

    fn to_hen(&self) -> String {
        let mut lines = Vec::from_iter(self.members().iter().map(spaced_member));
        let fields = Vec::from_iter(self.fields.iter().map(|field| format!("        {}", spaced(field))));
        lines.push(format!("\"{FIELDS}\": [\n{}\n      ]", fields.join(",\n")));
        format!("    {{\n      {}\n    }}", lines.join(",\n      "))
    }
}
