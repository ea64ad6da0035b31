//! The step `json-schema`, which passes the documents that meet a JSON Schema.
//!
//! While the job is planned, `resources` reads the schema's files and resolves references, and `compile` makes a
//! flat list of `schema::Subschema`s. For each row, `validate` walks the scanned document, and `mismatch` words what failed.
//!
//! The `jsonschema` crate would do this on `serde_json` values. Their numbers are floats, unless a feature is on that
//! changes `serde_json` for every crate in the build. Here a number is compared by its digits, and no tree is built.

mod compile;
mod draft;
mod ignored;
mod mismatch;
mod number;
mod pattern;
mod resources;
mod schema;
mod validate;

use std::sync::Arc;

use jsonmill_sdk::json::Scanned;
use jsonmill_sdk::prelude::*;
use schemars::JsonSchema;
use serde::Deserialize;

/// Passes the documents that meet a JSON Schema, and rejects the others as `no_match`.
///
/// It knows drafts 4, 6, 7, 2019-09 and 2020-12, and compares numbers exactly.
#[derive(Deserialize, JsonSchema)]
struct Options {
    /// The schema's file. Its `$ref` reaches the files in that folder and below it, and never the network.
    schema: String,
    /// The column that holds the documents. Default: `json`.
    column: Option<String>,
}

#[derive(Clone)]
struct SchemaCheck {
    schema: Arc<schema::Schema>,
    documents: DocumentColumn,
    /// The same column if it holds text, in which blank must be told from null.
    text: Option<Column>,
    null: Arc<Scanned>,
    port: Port,
}

impl Step for SchemaCheck {
    type Options = Options;

    fn plan(options: Options, plan: &mut Plan) -> Result<Self> {
        let name = options.column.as_deref().unwrap_or("json");
        let documents = plan.document(name)?;
        let is_text = plan.field(name)?.column_type() == Type::String;
        let text = if is_text { Some(plan.column(name)?) } else { None };
        let schema =
            compile::compile(&options.schema, plan).map_err(|error| Error::option("schema", error))?;
        Ok(SchemaCheck {
            schema: Arc::new(schema),
            documents,
            text,
            null: Arc::new(Scanned::parse("null").map_err(Error::fail)?),
            port: plan.port("output", Columns::input())?,
        })
    }

    fn row(&mut self, row: &Row, out: &mut Output) -> Result<()> {
        let document = match row.document(self.documents) {
            Ok(document) => document.node()?,
            Err(error) if error.code() == Some(Code::MISSING_JSON) && !self.is_blank(row) => self.null.root(),
            Err(error) => return Err(error),
        };
        validate::validate(&self.schema, document)?;
        out.pass(self.port)
    }

    fn finish(&mut self, out: &mut Output) -> Result<()> {
        if self.schema.has_formats {
            out.note("the schema's `format`s only describe values, and were not checked; a `pattern` is");
        }
        for ignored in self.schema.ignored_keywords.values() {
            if ignored.is_likely_mistake {
                out.warn(&ignored.message);
            } else {
                out.note(&ignored.message);
            }
        }
        Ok(())
    }
}

impl SchemaCheck {
    fn is_blank(&self, row: &Row) -> bool {
        self.text
            .is_some_and(|column| matches!(row.get(column), Value::String(text) if text.trim().is_empty()))
    }
}

fn examples() -> Vec<Example> {
    let schema =
        r#"{"required": ["price"], "properties": {"price": {"type": "number", "multipleOf": 0.01}}}"#;
    let example = Example::new("prices in whole cents", "schema = 'order.json'")
        .file("order.json", schema)
        .input(r#"{"json": {"price": 19.99}} {"json": {"price": 0.07}}"#)
        .output("output", r#"{"json": {"price": 19.99}} {"json": {"price": 0.07}}"#);
    vec![example]
}

register!("json-schema", SchemaCheck, examples);

#[test]
fn examples_hold() {
    jsonmill_sdk::testing::examples();
}
