//! The `array-builder` step: rows to JSON arrays.

use jsonmill_builder::{Builder, Content, ValueOptions, ValueWriter};
use jsonmill_sdk::json::{Key, Scanner, text};
use jsonmill_sdk::prelude::*;
use schemars::JsonSchema;
use serde::Deserialize;

/// Collects rows into a JSON array: one for each group, or one for all rows.
///
/// The skip options drop elements, or the members of an element that is a row.
#[derive(Deserialize, JsonSchema)]
struct Options {
    /// The column whose values are the elements. Without it, each row is an element, as an object.
    column: Option<String>,
    /// The columns of such an object. Default: all.
    columns: Option<Vec<String>>,
    #[serde(flatten)]
    value: ValueOptions,
    #[serde(flatten)]
    shared: jsonmill_builder::Options,
}

#[derive(Clone)]
struct ArrayBuilder(Builder<Elements>);

#[derive(Clone)]
struct Elements {
    element: Element,
    writer: ValueWriter,
    scanner: Scanner,
    /// The array so far, with a comma after each element.
    text: String,
}

#[derive(Clone)]
enum Element {
    /// A column's name, for messages, and the column.
    Value(String, Column),
    /// Each key in quotes and with its colon; then the columns that the data decides.
    Row(Vec<(String, Column)>, Option<Column>),
}

impl Step for ArrayBuilder {
    type Options = Options;

    fn plan(options: Options, plan: &mut Plan) -> Result<Self> {
        let writer = ValueWriter::new(&options.value, plan)?;
        let element = match (options.column, options.columns) {
            (Some(_), Some(_)) => return Err(Error::option("columns", "give either `column` or `columns`")),
            (Some(name), None) => Element::Value(name.clone(), plan.column(&name)?),
            (None, _) if writer.converts() => return Err(Error::option("type", "`type` needs `column`")),
            (None, listed) => {
                let open = if listed.is_none() { plan.open_columns(&[]) } else { None };
                let names = listed
                    .unwrap_or_else(|| plan.fields().iter().map(|field| field.name().to_owned()).collect());
                let members = names.iter().map(|name| Ok((text::quote(name) + ":", plan.column(name)?)));
                Element::Row(members.collect::<Result<_>>()?, open)
            }
        };
        if options.shared.inserts() && options.shared.pointer.as_deref().is_none_or(str::is_empty) {
            return Err(Error::option("pointer", "inserting an array needs a `pointer`, such as \"/items\""));
        }
        let elements =
            Elements { element, writer, scanner: Scanner::new().with_depth(usize::MAX), text: String::new() };
        Builder::plan(elements, options.shared, "array", true, plan).map(ArrayBuilder)
    }

    fn row(&mut self, row: &Row, out: &mut Output) -> Result<()> {
        self.0.row(row, out)
    }

    fn finish(&mut self, out: &mut Output) -> Result<()> {
        self.0.finish(out)
    }
}

fn examples() -> Vec<Example> {
    let example =
        Example::new("an array for each group", "group_by = ['shelf']\ncolumn = 'fruit'\noutput = 'fruit'")
            .input(r#"{"shelf": "top", "fruit": "fig"}"#)
            .input(r#"{"shelf": "top", "fruit": "plum"}"#)
            .input(r#"{"shelf": "low", "fruit": "lime"}"#)
            .output(
                "output",
                r#"{"shelf": "top", "fruit": ["fig", "plum"]} {"shelf": "low", "fruit": ["lime"]}"#,
            );
    vec![example]
}

register!("array-builder", ArrayBuilder, examples);

/// Appends `key`, the value and a comma, or nothing if the value is skipped or refused.
#[inline]
fn append(text: &mut String, key: &[&str], value: Value, writer: &ValueWriter) -> Result<()> {
    let start = text.len();
    text.extend(key.iter().copied());
    let kept = writer.write(value, text);
    if matches!(kept, Ok(true)) {
        text.push(',')
    } else {
        text.truncate(start)
    }
    kept.map(drop)
}

/// Puts the bracket in place of the last comma.
fn close(text: &mut String, bracket: char) {
    text.truncate(text.strip_suffix(',').unwrap_or(text).len());
    text.push(bracket);
}

impl Content for Elements {
    fn start(&mut self, _replaced: Option<Node>) -> Result<()> {
        self.text.clear();
        self.text.push('[');
        Ok(())
    }

    #[inline]
    fn add(&mut self, row: &Row) -> Result<()> {
        let Elements { element, writer, scanner, text } = self;
        let (members, open) = match element {
            Element::Value(name, column) => {
                return append(text, &[], row.get(*column), writer)
                    .map_err(|error| error.context(format!("`{name}`")));
            }
            Element::Row(members, open) => (members, open),
        };
        text.push('{');
        members.iter().try_for_each(|(key, column)| append(text, &[key], row.get(*column), writer))?;
        if let Some(Value::Json(object)) = open.map(|column| row.get(column)) {
            for member in scanner.scan(object.as_str()).map_err(Error::fail)?.children() {
                let Some(Key::Name(key)) = member.key() else { continue };
                append(text, &[key, ":"], Value::Json(JsonText::trusted(member.source())), writer)?;
            }
        }
        close(text, '}');
        text.push(',');
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.text.len()
    }

    fn finish(&mut self) -> &str {
        close(&mut self.text, ']');
        &self.text
    }
}

#[cfg(test)]
mod tests {
    use jsonmill_sdk::testing::{examples, run};

    #[test]
    fn examples_hold() {
        examples();
    }

    #[test]
    fn a_bad_element_is_rejected_alone() {
        let rows = r#"{"v":"1"} {"v":"x"} {"v":""} {"v":"3"}"#;
        let ports = run("array-builder", "column = 'v'\ntype = 'Integer'\nskip_null = true", rows).unwrap();
        assert_eq!(ports.rows("output"), [r#"{"array":[1,3]}"#]);
        assert_eq!(ports.reject_codes(), ["bad_value"]);
    }

    #[test]
    fn a_bad_target_rejects_its_whole_group() {
        let options = "column = 'g'\ngroup_by = ['g']\nmode = 'insert'\npointer = '/a/-'";
        let rows = r#"{"g":1,"json":{"a":0}} {"g":1,"json":{"a":[]}} {"g":2,"json":{"a": [1.0]}}"#;
        let ports = run("array-builder", options, rows).unwrap();
        assert_eq!(ports.rows("output"), [r#"{"g":2,"array":{"a":[1.0,[2]]}}"#]);
        assert_eq!(ports.reject_codes(), ["bad_target", "bad_target"]);
    }
}
