//! The step `unwrap`: what a database has wrapped round its values, taken off.

pub mod debezium;
mod wrappers;

use debezium::Message;
use jsonmill_sdk::prelude::*;
use schemars::JsonSchema;
use serde::Deserialize;
pub use wrappers::Wrappers;

const NO_SCHEMA: &str = "change events without a `schema` keep their values as they come; in JSON, a decimal is then \
    base64 and a date is a number, unless the converter has `schemas.enable=true`";

/// Turns a MongoDB or DynamoDB export into plain JSON with its digits, and a change event into its row.
#[derive(Deserialize, JsonSchema)]
struct Options {
    /// What has wrapped the values.
    format: UnwrapFormat,
    /// The column that holds the JSON. Default: `json`.
    column: Option<String>,
    /// Makes a wrapped NaN or infinity null. Default: whether an input of the job has `repair`.
    repair: Option<bool>,
    /// debezium: the members that tell rows apart. A delete then has the placeholder in all others.
    key: Option<Vec<String>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum UnwrapFormat {
    /// Extended JSON, canonical or relaxed.
    MongoDb,
    /// Attribute values, such as `{"N": "7"}`.
    DynamoDb,
    /// Change events, with or without their schema.
    Debezium,
}

impl UnwrapFormat {
    /// `None` for change events.
    pub fn wrappers(self) -> Option<Wrappers> {
        match self {
            UnwrapFormat::MongoDb => Some(Wrappers::MongoDb),
            UnwrapFormat::DynamoDb => Some(Wrappers::DynamoDb),
            UnwrapFormat::Debezium => None,
        }
    }
}

#[derive(Clone)]
struct Unwrap {
    format: UnwrapFormat,
    repairs: bool,
    key: Vec<String>,
    column: DocumentColumn,
    plain: String,
    port: Port,
}

impl Step for Unwrap {
    type Options = Options;

    fn plan(options: Options, plan: &mut Plan) -> Result<Self> {
        if options.key.is_some() && options.format != UnwrapFormat::Debezium {
            return Err(Error::option("key", "`key` is for `format = \"debezium\"`"));
        }
        let field = plan.field(options.column.as_deref().unwrap_or("json"))?;
        // A column without a declared type stays so.
        let conversion =
            if field.declared_type().is_some() { Type::Json.into() } else { Conversion::untyped() };
        let port = plan.port("output", Columns::input().with(field.name(), conversion))?;
        Ok(Unwrap {
            format: options.format,
            repairs: options.repair.unwrap_or(plan.settings().repairs),
            key: options.key.unwrap_or_default(),
            column: plan.document(field.name())?,
            plain: String::new(),
            port,
        })
    }

    fn row(&mut self, row: &Row, out: &mut Output) -> Result<()> {
        self.plain.clear();
        let Some(wrappers) = self.format.wrappers() else { return self.change_event(row, out) };
        let repaired = wrappers.unwrap(row.document(self.column)?.node()?, self.repairs, &mut self.plain)?;
        if repaired > 0 {
            out.count("NaN and infinities made null", repaired);
        }
        out.emit(self.port, [JsonText::trusted(&self.plain)])
    }
}

impl Unwrap {
    fn change_event(&mut self, row: &Row, out: &mut Output) -> Result<()> {
        let message = match row.document(self.column) {
            Ok(document) => Message::read(document.node()?)?,
            Err(error) if error.code() == Some(Code::MISSING_JSON) => Message::TOMBSTONE,
            Err(error) => return Err(error),
        };
        match message {
            Message::Change(event) => {
                event.write_row(&self.key, out.settings().depth, &mut self.plain)?;
                if !event.has_schema() {
                    out.note(NO_SCHEMA);
                }
                out.emit(self.port, [JsonText::trusted(&self.plain)])
            }
            Message::WithoutRow { kind } => {
                out.count_dropped();
                out.count(kind, 1);
                Ok(())
            }
        }
    }
}

fn examples() -> Vec<Example> {
    let mongodb = Example::new("a MongoDB export", "format = 'mongodb'")
        .input(r#"{"json": {"n": {"$numberLong": "9007199254740993"}, "at": {"$date": {"$numberLong": "500"}}}}"#)
        .output("output", r#"{"json": {"n": 9007199254740993, "at": "1970-01-01T00:00:00.5Z"}}"#);
    let dynamodb = Example::new("a DynamoDB export", "format = 'dynamodb'")
        .input(r#"{"json": {"Item": {"price": {"N": "1.10"}, "size": {"M": {"S": {"NULL": true}}}, "tags": {"L": [{"S": "a"}]}}}}"#)
        .output("output", r#"{"json": {"Item": {"price": 1.10, "size": {"S": null}, "tags": ["a"]}}}"#);
    let debezium = Example::new("change events", "format = 'debezium'")
        .input(r#"{"json": {"op": "d", "before": {"id": 7}, "after": null, "source": {"table": "people"}}} {"json": null}"#)
        .output("output", r#"{"json": {"id": 7, "__deleted": true, "__table": "people"}}"#);
    vec![mongodb, dynamodb, debezium]
}

register!("unwrap", Unwrap, examples);
