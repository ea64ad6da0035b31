//! The `hen` step: nested JSON to related tables.
//!
//! A table's *driver* is the path with one match for each of its rows. `spec` and `spec_file` read the tables'
//! definitions, `tree` joins all drivers into one tree while the step is planned, and `walk` takes each record
//! along that tree and writes the rows.

mod computed;
mod coverage;
mod driver;
mod field;
mod frame;
mod inferred;
mod level;
mod lineage;
mod reach;
mod spec;
mod spec_file;
mod tree;
mod unchanged;
mod walk;
mod watch;

use std::sync::Arc;

use indexmap::IndexMap;
use jsonmill_sdk::json::{Ending, Scanned, Segment};
use jsonmill_sdk::prelude::*;
use schemars::JsonSchema;
use serde::Deserialize;
use spec::{InlineTable, OnUnmapped, Organization, Spec, Structure};
pub use spec_file::hen_as_json;
use tree::Tree;
use watch::Watch;

/// Turns nested JSON into related tables: a port for each table, a row for each match of its driver.
///
/// In a field's path, `$` is the record and `@` the driver's match. The segments that a field shares
/// with the driver stand for the current match, so `$.orders[*].id` is this row's own order.
#[derive(Deserialize, JsonSchema)]
struct Options {
    /// A .hen file that defines the tables.
    spec: Option<String>,
    /// The tables by name, in place of `spec`.
    tables: Option<IndexMap<String, InlineTable>>,
    /// Input columns to put before the fields of every table.
    #[serde(default)]
    keep: Vec<String>,
    /// The column that holds the JSON. Default: `json`.
    column: Option<String>,
    /// A rejected row takes its descendants' rows with it.
    cascade: Option<bool>,
    /// What happens if a record has a value that no field covers. Default: `ignore`.
    on_unmapped: Option<OnUnmapped>,
    /// `false` drops the warning about a driver or field that matched nothing, for runs that see few records.
    warn_unmatched: Option<bool>,
    /// The types were inferred from earlier data, so a value of another kind is rejected, not converted.
    #[serde(default)]
    inferred: bool,
    /// A document that is null is a record without values, and no `missing_json`.
    #[serde(default)]
    allow_null: bool,
}

#[derive(Clone)]
struct Hen {
    column: DocumentColumn,
    structure: Option<Structure>,
    on_unmapped: OnUnmapped,
    warns_unmatched: bool,
    allows_null: bool,
    /// The path to the records, if the document is not one itself.
    records: Option<Path>,
    tree: Arc<Tree>,
    /// Whether any clone has had a row. Without one, no path is to blame for matching nothing.
    input: Arc<Watch>,
}

impl Step for Hen {
    type Options = Options;

    fn plan(options: Options, plan: &mut Plan) -> Result<Self> {
        let mut spec = match (&options.spec, options.tables) {
            (Some(path), None) => {
                let (spec, _json) = spec_file::read(path, &plan.read_file(path)?)?;
                spec
            }
            (None, Some(tables)) => Spec::from(tables),
            _ => return Err(Error::option("spec", "give either `spec` or `tables`")),
        };
        spec.cascade = options.cascade.or(spec.cascade);
        for field in spec.table_definitions.iter_mut().flat_map(|table| &mut table.field_definitions) {
            field.inferred.get_or_insert(options.inferred);
        }
        let in_array = spec.json_dataset_organization == Some(Organization::ArrayOfJsonValues);
        let records = if in_array { Some(Path::new(vec![Segment::wildcard()], Ending::Value)) } else { None };
        Ok(Hen {
            column: plan.document(options.column.as_deref().unwrap_or("json"))?,
            structure: spec.json_record_structure,
            warns_unmatched: options.warn_unmatched != Some(false),
            allows_null: options.allow_null,
            on_unmapped: options.on_unmapped.or(spec.on_unmapped).unwrap_or(OnUnmapped::Ignore),
            records,
            tree: Arc::new(Tree::new(&spec, &options.keep, plan)?),
            input: Arc::new(Watch::new(String::new())),
        })
    }

    fn row(&mut self, row: &Row, out: &mut Output) -> Result<()> {
        self.input.see();
        let number = row.origin().record();
        match row.document(self.column) {
            Err(error) if self.allows_null && error.code() == Some(Code::MISSING_JSON) => {
                let null = Scanned::parse("null").map_err(Error::fail)?;
                self.take_document(null.root().into(), number, out)
            }
            document => self.take_document(document?, number, out),
        }
    }

    fn finish(&mut self, out: &mut Output) -> Result<()> {
        if self.warns_unmatched && self.input.is_seen() {
            for warning in self.tree.warnings().iter() {
                out.warn(warning);
            }
        }
        self.tree.root.note_mixed_branches(out);
        Ok(())
    }
}

impl Hen {
    #[inline]
    fn take_document(&self, document: Document, number: u64, out: &mut Output) -> Result<()> {
        let take = |record: Document, out: &mut Output| match self.structure {
            Some(wanted) if record.kind() != wanted.kind() => {
                let wanted = wanted.kind().name();
                let found = record.kind().name();
                let message = format!(
                    "`jsonRecordStructure` asks for a JSON {wanted}, but the record is of type {found}"
                );
                out.reject_part(Error::reject(Code::BAD_STRUCTURE, message), record)
            }
            _ if self.on_unmapped == OnUnmapped::Ignore => self.tree.walk(record, number, out),
            _ => self.walk_if_covered(record, number, out),
        };
        match &self.records {
            None => take(document, out),
            Some(records) if document.kind() == Kind::Array => {
                document.for_each(records, out, take).map(drop)
            }
            Some(_) => {
                let message = format!(
                    "ARRAY_OF_JSON_VALUES needs an array, but the document is of type {}",
                    document.kind().name()
                );
                Err(Error::reject(Code::BAD_STRUCTURE, message))
            }
        }
    }

    fn walk_if_covered(&self, record: Document, number: u64, out: &mut Output) -> Result<()> {
        let paths = match self.tree.coverage.unmapped(record) {
            Ok(paths) => paths,
            Err(error) => return out.reject_part(error, record),
        };
        if self.on_unmapped == OnUnmapped::Reject && !paths.is_empty() {
            let message = format!("no field covers {}", paths.join(", "));
            return out.reject_part(Error::reject(Code::BAD_STRUCTURE, message), record);
        }
        for path in &paths {
            out.warn(&format!("no field covers {path}"));
        }
        self.tree.walk(record, number, out)
    }
}

fn examples() -> Vec<Example> {
    let options = r#"
        [tables.tags]
        each = "$.store[*].tags[*]"
        fields = { ticket = "$.store[*].id", position = "@~", tag = "@" }"#;
    let example = Example::new("a child table with its parent's id", options)
        .input(r#"{"json": {"store": [{"id": 7, "tags": ["hall", "light"]}]}}"#)
        .output(
            "tags",
            r#"{"ticket": 7, "position": 0, "tag": "hall"} {"ticket": 7, "position": 1, "tag": "light"}"#,
        );
    vec![example]
}

register!("hen", Hen, examples);

#[cfg(test)]
mod tests {
    use jsonmill_sdk::testing::{examples, run};

    fn table(options: &str, json: &str) -> jsonmill_sdk::testing::Ports {
        run("hen", &format!("[tables.t]\n{options}"), &format!(r#"{{"json":{json}}}"#)).unwrap()
    }

    #[test]
    fn examples_hold() {
        examples();
    }

    #[test]
    fn outer_keeps_the_fields_above_the_last_wildcard() {
        let options =
            "each = '$.a[*].b.c[*]'\nouter = true\nfields = { id = '$.a[*].b.id', at = '@~', c = '@' }";
        let ports = table(options, r#"{"a":[{"b":{"id":1,"c":null}},{},{"b":{"id":3,"c":[9]}}]}"#);
        let wanted = [
            r#"{"id":1,"at":null,"c":null}"#,
            r#"{"id":null,"at":null,"c":null}"#,
            r#"{"id":3,"at":0,"c":9}"#,
        ];
        assert_eq!(ports.rows("t"), wanted);
    }

    #[test]
    fn shared_segments_bind_however_they_are_spelled() {
        let options = r#"each = "$['a'][1:]..c"
            fields = { id = "a.*.id", c = "$.a[*]..c", all = "$.a[*].b.*", record = "record()" }"#;
        let ports = table(options, r#"{"a":[{"id":1,"c":0},{"id":2,"b":{"c":5}}]}"#);
        assert_eq!(ports.rows("t"), [r#"{"id":2,"c":5,"all":[5],"record":1}"#]);
    }

    #[test]
    fn a_field_that_never_matches_gets_a_warning_with_the_fix() {
        let ports = table("each = '$.a[*]'\nfields = { id = '$.id' }", r#"{"a":[{"id":1}]}"#);
        assert_eq!(
            ports.warnings(),
            ["table `t`: the field `id` (`$.id`) matched nothing; did you mean `@.id`?"]
        );
    }
}
