//! The step `unwrap`: what a database has wrapped round its values, taken off.

mod wrappers;

use jsonmill_sdk::prelude::*;
use schemars::JsonSchema;
use serde::Deserialize;
pub use wrappers::Wrappers;

/// Turns the type wrappers of a MongoDB or DynamoDB export into plain JSON, with their digits.
#[derive(Deserialize, JsonSchema)]
struct Options {
    /// Whose wrappers they are.
    format: Wrappers,
    /// The column that holds the JSON. Default: `json`.
    column: Option<String>,
    /// Makes a wrapped NaN or infinity null. Default: whether an input of the job has `repair`.
    repair: Option<bool>,
}

#[derive(Clone)]
struct Unwrap {
    wrappers: Wrappers,
    repairs: bool,
    column: DocumentColumn,
    plain: String,
    port: Port,
}

impl Step for Unwrap {
    type Options = Options;

    fn plan(options: Options, plan: &mut Plan) -> Result<Self> {
        let field = plan.field(options.column.as_deref().unwrap_or("json"))?;
        let port = plan.port(
            "output",
            Columns::input()
                .with(field.name(), Conversion::new(field.declared_type().map(|_| Type::Json), None)?),
        )?;
        Ok(Unwrap {
            wrappers: options.format,
            repairs: options.repair.unwrap_or(plan.settings().repairs),
            column: plan.document(field.name())?,
            plain: String::new(),
            port,
        })
    }

    fn row(&mut self, row: &Row, out: &mut Output) -> Result<()> {
        self.plain.clear();
        let repaired =
            self.wrappers.unwrap(row.document(self.column)?.node()?, self.repairs, &mut self.plain)?;
        if repaired > 0 {
            out.count("NaN and infinities made null", repaired);
        }
        out.emit(self.port, [JsonText::trusted(&self.plain)])
    }
}

fn examples() -> Vec<Example> {
    let mongodb = Example::new("a MongoDB export", "format = 'mongodb'")
        .input(r#"{"json": {"n": {"$numberLong": "9007199254740993"}, "at": {"$date": {"$numberLong": "500"}}}}"#)
        .output("output", r#"{"json": {"n": 9007199254740993, "at": "1970-01-01T00:00:00.5Z"}}"#);
    let dynamodb = Example::new("a DynamoDB export", "format = 'dynamodb'")
        .input(r#"{"json": {"Item": {"price": {"N": "1.10"}, "size": {"M": {"S": {"NULL": true}}}, "tags": {"L": [{"S": "a"}]}}}}"#)
        .output("output", r#"{"json": {"Item": {"price": 1.10, "size": {"S": null}, "tags": ["a"]}}}"#);
    vec![mongodb, dynamodb]
}

register!("unwrap", Unwrap, examples);
