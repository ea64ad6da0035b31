//! Table definitions, as a .hen file and as a job file spell them.

use indexmap::IndexMap;
use jsonmill_sdk::prelude::*;
use jsonmill_sdk::{ShortOr, TypeName};
use schemars::JsonSchema;
use serde::Deserialize;

// The members of this and the next types are named as a .hen file spells them.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    #[allow(dead_code, reason = "a label for people")]
    dataset_name: Option<String>,
    pub json_record_structure: Option<Structure>,
    pub json_dataset_organization: Option<Organization>,
    pub cascade: Option<bool>,
    pub on_unmapped: Option<OnUnmapped>,
    /// Paths that no table takes, on purpose.
    #[serde(default)]
    pub left_out: Vec<String>,
    pub table_definitions: Vec<TableDefinition>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnUnmapped {
    Ignore,
    Warn,
    Reject,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Structure {
    JsonObject,
    JsonArray,
}

impl Structure {
    pub fn kind(self) -> Kind {
        match self {
            Structure::JsonObject => Kind::Object,
            Structure::JsonArray => Kind::Array,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Organization {
    SingletonJsonValue,
    ArrayOfJsonValues,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TableDefinition {
    pub table_name: String,
    pub table_driver_specification: String,
    pub field_definitions: Vec<FieldDefinition>,
    #[serde(default)]
    pub outer: bool,
    #[serde(default)]
    pub primary_key: Vec<String>,
    #[serde(default)]
    pub one_or_many: bool,
    pub parent_table: Option<String>,
    #[serde(default)]
    pub parent_key: Vec<String>,
    #[serde(default)]
    pub keep: Vec<String>,
    #[allow(dead_code, reason = "`tabulate` keeps it there for its next run")]
    source_table: Option<String>,
    #[serde(skip)]
    pub place: DefinitionLine,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FieldDefinition {
    pub field_name: String,
    pub field_specification_string: Option<ShortOr<Vec<String>>>,
    pub field_expression: Option<String>,
    pub field_type: Option<TypeName>,
    pub field_format: Option<String>,
    pub field_zone: Option<String>,
    pub truncate: Option<bool>,
    #[serde(default)]
    pub required: bool,
    pub inferred: Option<bool>,
    #[serde(skip)]
    pub place: DefinitionLine,
}

/// The file and line of a definition. An inline one has none: the host finds it in the job file.
#[derive(Default)]
pub struct DefinitionLine(pub Option<(String, usize)>);

impl DefinitionLine {
    /// Has an error name the line, if there is one.
    pub fn mark(&self, error: Error) -> Error {
        match &self.0 {
            Some((file, line)) => Error::option("spec", format!("{file}, line {line}: {error}")),
            None => error,
        }
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct InlineTable {
    /// The driver: a path with one match for each row.
    each: String,
    /// The columns in order, each a path or a table. The path `record()` gives the record's number.
    fields: IndexMap<String, ShortOr<InlineField>>,
    /// Give one row for a parent under which the driver's last wildcard finds nothing.
    #[serde(default)]
    outer: bool,
    /// Each `[*]` of the driver takes a value that is neither array nor null as an array of one.
    #[serde(default)]
    one_or_many: bool,
    /// The fields that tell the rows apart. SQLite declares them as the primary key.
    #[serde(default)]
    primary_key: Vec<String>,
    /// The table whose key fields this one has too. SQLite declares that as a foreign key.
    parent_table: Option<String>,
    /// The fields that hold the parent's key, where their names differ from it.
    #[serde(default)]
    parent_key: Vec<String>,
    /// Input columns to put before the fields of this table alone.
    #[serde(default)]
    keep: Vec<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
struct InlineField {
    /// Where the value lies. Of a list, the first that isn't null.
    path: Option<ShortOr<Vec<String>>>,
    /// An SQL expression over the table's earlier fields, in place of `path`.
    expr: Option<String>,
    /// The column's type. Without one, the value stays JSON.
    r#type: Option<TypeName>,
    /// How a date or timestamp is spelled: strftime, `unix`, `unix_ms`, `unix_us` or `unix_ns`.
    format: Option<String>,
    /// The time zone of a timestamp's text that has no offset, such as `Europe/London`. Default: UTC.
    zone: Option<String>,
    /// Cut what is finer than a microsecond off a timestamp.
    truncate: Option<bool>,
    /// Reject the row if the value is null.
    #[serde(default)]
    required: bool,
    /// In place of the step's `inferred`.
    inferred: Option<bool>,
}

impl From<IndexMap<String, InlineTable>> for Spec {
    fn from(tables: IndexMap<String, InlineTable>) -> Spec {
        let field = |(field_name, field)| {
            let InlineField { path, expr, r#type, format, zone, truncate, required, inferred } = match field {
                ShortOr::Short(path) => {
                    InlineField { path: Some(ShortOr::Short(path)), ..InlineField::default() }
                }
                ShortOr::Full(field) => field,
            };
            let place = DefinitionLine::default();
            FieldDefinition {
                field_name,
                field_specification_string: path,
                field_expression: expr,
                field_type: r#type,
                field_format: format,
                field_zone: zone,
                truncate,
                required,
                inferred,
                place,
            }
        };
        let table = |(table_name, table): (String, InlineTable)| TableDefinition {
            table_name,
            table_driver_specification: table.each,
            field_definitions: table.fields.into_iter().map(field).collect(),
            outer: table.outer,
            one_or_many: table.one_or_many,
            primary_key: table.primary_key,
            parent_table: table.parent_table,
            parent_key: table.parent_key,
            keep: table.keep,
            source_table: None,
            place: DefinitionLine::default(),
        };
        Spec { table_definitions: tables.into_iter().map(table).collect(), ..Spec::default() }
    }
}

impl FieldDefinition {
    pub fn paths(&self) -> &[String] {
        match &self.field_specification_string {
            Some(ShortOr::Short(path)) => std::slice::from_ref(path),
            Some(ShortOr::Full(paths)) => paths,
            None => &[],
        }
    }

    /// To this type, by the field's own `format`, `zone` and `truncate`.
    pub fn conversion(&self, to: Option<TypeName>) -> Result<Conversion> {
        Conversion::declared(to, self.field_format.as_deref(), self.truncate)?
            .in_zone(self.field_zone.as_deref())
    }
}
