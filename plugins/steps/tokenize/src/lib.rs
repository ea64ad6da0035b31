//! The `tokenize` step: one row for each element at a path.

use jsonmill_sdk::json::{Ending, Segment};
use jsonmill_sdk::prelude::*;
use schemars::JsonSchema;
use serde::Deserialize;

/// Gives one row for each element at a path.
///
/// A path of names and indexes gives the elements of the array that it finds, or else the one value.
/// Any other path gives its matches, unsplit. Finding nothing, null or `[]` counts as missing.
#[derive(Deserialize, JsonSchema)]
struct Options {
    /// A JSONPath.
    path: Option<String>,
    /// The column that holds each row's own path, in place of `path`.
    path_column: Option<String>,
    /// The column that holds the JSON. Default: `json`.
    column: Option<String>,
    /// The column to write. Default: `jsonElement`.
    output: Option<String>,
    /// Its type. Without one, the element stays JSON.
    r#type: Option<jsonmill_sdk::TypeName>,
    /// How a date or timestamp is spelled: strftime, `unix`, `unix_ms`, `unix_us` or `unix_ns`.
    format: Option<String>,
    /// The time zone of a timestamp's text that has no offset, such as `Europe/London`. Default: UTC.
    zone: Option<String>,
    /// Cut what is finer than a microsecond off a timestamp.
    truncate: Option<bool>,
    /// Keep the document's column in the rows.
    #[serde(default)]
    keep_source: bool,
    /// Drop a row whose attribute is missing; `false` passes it on with null. Default: true.
    fail_on_missing_attribute: Option<bool>,
    /// Also accept JSON5 text, such as `{name:'Ada'}`. Default: true.
    lenient: Option<bool>,
}

#[derive(Clone)]
struct Tokenize {
    column: DocumentColumn,
    path_column: Option<Column>,
    /// The fixed path, or the last row's.
    path: Path,
    /// Rows mostly repeat their path, which then needs no parsing.
    path_text: String,
    /// `[*]`, made once.
    elements: [Segment; 1],
    drops_missing: bool,
    port: Port,
}

impl Step for Tokenize {
    type Options = Options;

    fn plan(options: Options, plan: &mut Plan) -> Result<Self> {
        if options.path.is_some() == options.path_column.is_some() {
            return Err(Error::option("path", "give either `path` or `path_column`"));
        }
        let path_column = options.path_column.as_ref().map(|name| plan.column(name)).transpose()?;
        // With `path_column`, any valid path will do until the first row brings its own.
        let path_text = options.path.unwrap_or_else(|| "$".to_owned());
        let source = options.column.as_deref().unwrap_or("json");
        let output = options.output.as_deref().unwrap_or("jsonElement");
        let column = if options.lenient == Some(false) {
            plan.document(source)
        } else {
            plan.lenient_document(source)
        }?;
        // An output of the source's name takes its place among the columns.
        let kept = options.keep_source || plan.field(source)?.name() == output;
        let columns = if kept { Columns::input() } else { Columns::input().without(source) };
        let conversion = Conversion::declared(options.r#type, options.format.as_deref(), options.truncate)?
            .in_zone(options.zone.as_deref())?;
        Ok(Tokenize {
            column,
            path_column,
            path: parse_path(&path_text)?,
            path_text,
            elements: [Segment::wildcard()],
            drops_missing: options.fail_on_missing_attribute.unwrap_or(true),
            port: plan.port("output", columns.with(output, conversion))?,
        })
    }

    fn row(&mut self, row: &Row, out: &mut Output) -> Result<()> {
        let document = row.document(self.column)?;
        if let Some(text) = self.path_column.map(|column| row.get(column).text().unwrap_or_default())
            && text != self.path_text
        {
            if text.is_empty() {
                return Err(Error::reject(Code::INVALID_PATH, "the row's path is null or empty"));
            }
            self.path = parse_path(&text).map_err(|error| Error::reject(Code::INVALID_PATH, error))?;
            self.path_text = text.into_owned();
        }
        let path = &self.path;
        let emit = |found: Document, out: &mut Output| {
            let written = match path.ending() {
                Ending::Value => out.emit(self.port, (found,)),
                ending => out.emit(self.port, [found.ended(ending)]),
            };
            written.or_else(|error| out.reject_part(error, found))
        };
        let count = if path.is_singular() {
            match (document.follow(path.segments())?, path.ending()) {
                (Some(found), Ending::Value) if found.kind() == Kind::Array => {
                    found.for_each_from(&self.elements, document, out, emit)?
                }
                (Some(found), Ending::Value) if found.kind() == Kind::Null => 0,
                (Some(found), ending) if found.ended(ending).is_match() => emit(found, out).map(|()| 1)?,
                _ => 0,
            }
        } else {
            document.for_each(path, out, emit)?
        };
        match count {
            0 if self.drops_missing => out.count_dropped(),
            0 => out.emit(self.port, [Value::Null])?,
            _ => {}
        }
        Ok(())
    }
}

fn examples() -> Vec<Example> {
    let example = Example::new("one row for each phone number", "path = '$.phones'\noutput = 'phone'")
        .input(r#"{"id": 1, "json": {"phones": ["555-0101", "555-0102"]}}"#)
        .input(r#"{"id": 2, "json": {"phones": []}}"#)
        .output("output", r#"{"id": 1, "phone": "555-0101"} {"id": 1, "phone": "555-0102"}"#);
    vec![example]
}

register!("tokenize", Tokenize, examples);

#[cfg(test)]
mod tests {
    use jsonmill_sdk::testing::{examples, run};

    #[test]
    fn examples_hold() {
        examples();
    }

    #[test]
    fn bad_rows_leave_with_their_codes() {
        let rows = r#"{"json":"{a:[1,'x',3]}","p":"a"} {"json":"{","p":"a"} {"json":" ","p":"a"} {"json":"1","p":"$["}"#;
        let ports = run("tokenize", "path_column = 'p'\ntype = 'integer'", rows).unwrap();
        assert_eq!(ports.rows("output"), [r#"{"p":"a","jsonElement":1}"#, r#"{"p":"a","jsonElement":3}"#]);
        assert_eq!(ports.reject_codes(), ["bad_value", "invalid_json", "missing_json", "invalid_path"]);
    }

    #[test]
    fn a_lone_false_is_a_row_and_null_is_dropped() {
        let ports = run("tokenize", "path = 'a'", r#"{"json":{"a":false}} {"json":{"a":null}}"#).unwrap();
        assert_eq!(
            (ports.rows("output"), ports.dropped()),
            (&[r#"{"jsonElement":false}"#.to_owned()][..], 1)
        );
    }
}
