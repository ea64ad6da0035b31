use indexmap::IndexMap;
use jsonmill_sdk::ShortOr;
use jsonmill_sdk::prelude::*;
use schemars::JsonSchema;
use serde::Deserialize;

/// Adds columns from the matching row of another port, which is held in memory.
///
/// Keys match by their text, so the number 20 finds the key "20". Null matches nothing, and of equal
/// keys the first wins.
#[derive(Deserialize, JsonSchema)]
struct Options {
    /// The input or `step.port` to look in.
    table: String,
    /// For each key column of the row, the table's column that must match it.
    on: IndexMap<String, String>,
    /// The table's columns to add: each a name, or a table.
    #[serde(default)]
    columns: Vec<ShortOr<Added>>,
    /// What happens to a row without a match. Default: `null`.
    on_missing: Option<OnMissing>,
}

#[derive(Deserialize, JsonSchema)]
struct Added {
    /// The table's column.
    column: String,
    /// Its name in the row.
    r#as: Option<String>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum OnMissing {
    Null,
    Drop,
    Reject,
}

#[derive(Clone)]
struct Lookup {
    table: String,
    row_keys: Vec<Column>,
    table_keys: Vec<Column>,
    added: Vec<Column>,
    on_missing: OnMissing,
    key: Vec<u8>,
    /// The added values, packed.
    rows: foldhash::HashMap<Box<[u8]>, Box<[u8]>>,
    has_matched: bool,
    has_missed: bool,
    port: Port,
}

/// `None` if a part of the key is null.
fn key_of<'k>(row: &Row, columns: &[Column], key: &'k mut Vec<u8>) -> Option<&'k [u8]> {
    key.clear();
    for &column in columns {
        key.extend_from_slice(row.get(column).text()?.as_bytes());
        // No UTF-8 text holds this byte.
        key.push(0xFF);
    }
    Some(key)
}

impl Step for Lookup {
    type Options = Options;

    const SIDE_INPUTS: &[&str] = &["table"];

    fn plan(options: Options, plan: &mut Plan) -> Result<Self> {
        if options.on.is_empty() {
            return Err(Error::option("on", "`on` needs at least one pair of columns"));
        }
        let mut table = plan.side_input("table")?;
        let table_keys = options.on.values().map(|name| table.column(name)).collect::<Result<_>>()?;
        let (mut columns, mut added) = (Columns::input(), Vec::new());
        for column in &options.columns {
            let (column, name) = match column {
                ShortOr::Short(column) => (column, column),
                ShortOr::Full(added) => (&added.column, added.r#as.as_ref().unwrap_or(&added.column)),
            };
            added.push(table.column(column)?);
            columns = columns.with(name, table.field(column)?.conversion());
        }
        Ok(Lookup {
            table: options.table,
            row_keys: options.on.keys().map(|name| plan.column(name)).collect::<Result<_>>()?,
            table_keys,
            added,
            on_missing: options.on_missing.unwrap_or(OnMissing::Null),
            key: Vec::new(),
            rows: Default::default(),
            has_matched: false,
            has_missed: false,
            port: plan.port("output", columns)?,
        })
    }

    fn finish(&mut self, out: &mut Output) -> Result<()> {
        if self.has_missed && !self.has_matched {
            out.note("no row found a match; keys are compared as text, so `7` differs from `7.0` and `007`");
        }
        Ok(())
    }

    fn side_row(&mut self, _table: &str, row: &Row, _out: &mut Output) -> Result<()> {
        if let Some(key) = key_of(row, &self.table_keys, &mut self.key) {
            self.rows.entry(key.into()).or_insert_with(|| {
                let mut packed = Vec::new();
                self.added.iter().for_each(|&column| row.get(column).pack(&mut packed));
                packed.into()
            });
        }
        Ok(())
    }

    fn row(&mut self, row: &Row, out: &mut Output) -> Result<()> {
        let found = key_of(row, &self.row_keys, &mut self.key).and_then(|key| self.rows.get(key));
        self.has_matched |= found.is_some();
        self.has_missed |= found.is_none();
        match (found, self.on_missing) {
            (Some(packed), _) => {
                let mut found = out.row(self.port);
                found.push_all(Value::unpack_all(packed)).and_then(|()| found.end())
            }
            (None, OnMissing::Null) => out.emit(self.port, vec![Value::Null; self.added.len()]),
            (None, OnMissing::Drop) => {
                out.count_dropped();
                Ok(())
            }
            (None, OnMissing::Reject) => {
                let key: Vec<_> = self
                    .row_keys
                    .iter()
                    .map(|&column| row.get(column).text().unwrap_or("null".into()))
                    .collect();
                Err(Error::reject(
                    Code::NO_MATCH,
                    format!("`{}` has no row for `{}`", self.table, key.join(", ")),
                ))
            }
        }
    }
}

fn examples() -> Vec<Example> {
    let options =
        "table = 'halls'\non = { hall = 'key' }\ncolumns = [{ column = 'title', as = 'hall_name' }]";
    let example = Example::new("ids to names", options)
        .input(r#"{"hall": 20} {"hall": 30}"#)
        .side_input("table", r#"{"key": "10", "title": "Attic"} {"key": "20", "title": "Barn"}"#)
        .output("output", r#"{"hall": 20, "hall_name": "Barn"} {"hall": 30, "hall_name": null}"#);
    vec![example]
}

register!("lookup", Lookup, examples);
