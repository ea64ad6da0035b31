//! The `object-builder` step: columns to JSON objects.

mod mapping;
mod members;

use jsonmill_builder::Builder;
use jsonmill_sdk::ShortOr;
use jsonmill_sdk::prelude::*;
use mapping::{Mapping, MappingOptions};
use members::Members;
use schemars::JsonSchema;
use serde::Deserialize;

/// Builds a JSON object from each row, or from each group of rows.
///
/// A repeated key keeps its first place and its last value. Inserting merges the members into the
/// object at the pointer.
#[derive(Deserialize, JsonSchema)]
struct Options {
    /// The members, in order: each the name of a column, or a table.
    mappings: Vec<ShortOr<MappingOptions>>,
    #[serde(flatten)]
    shared: jsonmill_builder::Options,
}

#[derive(Clone)]
struct ObjectBuilder(Builder<Members>);

impl Step for ObjectBuilder {
    type Options = Options;

    fn plan(options: Options, plan: &mut Plan) -> Result<Self> {
        let mappings = options
            .mappings
            .into_iter()
            .map(|mapping| Mapping::plan(mapping, plan))
            .collect::<Result<_>>()?;
        let members = Members::new(mappings, !options.shared.group_by.is_empty());
        Builder::plan(members, options.shared, "json", false, plan).map(ObjectBuilder)
    }

    fn row(&mut self, row: &Row, out: &mut Output) -> Result<()> {
        self.0.row(row, out)
    }

    fn finish(&mut self, out: &mut Output) -> Result<()> {
        self.0.finish(out)
    }
}

fn examples() -> Vec<Example> {
    let typed = r#"mappings = ["code", { key = "price", column = "cost", type = "bignumber" }]"#;
    let grouped = "group_by = ['id']\nmappings = [{ key_column = 'k', column = 'v' }]";
    vec![
        Example::new("an object from each row", typed)
            .input(r#"{"code": "007", "cost": "4.50"}"#)
            .output("output", r#"{"code": "007", "cost": "4.50", "json": {"code": "007", "price": 4.50}}"#),
        Example::new("keys from a column", grouped)
            .input(r#"{"id": 1, "k": "colour", "v": "red"}"#)
            .input(r#"{"id": 1, "k": "size", "v": "s"}"#)
            .output("output", r#"{"id": 1, "json": {"colour": "red", "size": "s"}}"#),
    ]
}

register!("object-builder", ObjectBuilder, examples);

#[cfg(test)]
mod tests {
    use jsonmill_sdk::testing::{examples, run};

    #[test]
    fn examples_hold() {
        examples();
    }

    #[test]
    fn a_rejected_row_leaves_no_trace_in_its_group() {
        let options = "group_by = ['g']\nmappings = [{ key = 'last', column = 'v' }, { key_column = 'k', column = 'v' }]";
        let ports = run("object-builder", options, r#"{"g":1,"k":"a","v":1} {"g":1,"k":"","v":2}"#).unwrap();
        assert_eq!(ports.rows("output"), [r#"{"g":1,"json":{"last":1,"a":1}}"#]);
        assert_eq!(ports.reject_codes(), ["bad_key"]);
    }

    #[test]
    fn inserting_keeps_the_base_as_it_is_spelled() {
        let options = "mode = 'insert'\nmappings = [{ key = 'b', value = [1] }, { key = 'c', value = 2 }]";
        let ports =
            run("object-builder", options, r#"{"json":{"\u0061":1.0,"b":0,"a":2}} {"json":[]}"#).unwrap();
        assert_eq!(ports.rows("output"), [r#"{"json":{"\u0061":1.0,"b":[1],"a":2,"c":2}}"#]);
        assert_eq!(ports.reject_codes(), ["bad_target"]);
    }

    #[test]
    fn a_literal_of_the_wrong_type_is_refused_before_the_run() {
        let error = run("object-builder", "mappings = [{ key = 'n', value = 'x', type = 'integer' }]", "")
            .unwrap_err();
        assert!(error.to_string().contains("not a whole number"), "{error}");
    }
}
