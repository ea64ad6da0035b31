//! The step `lookup`, a join. The other port's rows come first and fill a table, which all clones then share.

use std::ops::{ControlFlow, Range};

use indexmap::IndexMap;
use jsonmill_sdk::json::text;
use jsonmill_sdk::prelude::*;
use jsonmill_sdk::spill::{Budget, Table, TableBuilder};
use jsonmill_sdk::{ShortOr, SideInput};
use schemars::JsonSchema;
use serde::Deserialize;

/// The table is told so many keys ahead, so that their entries come from memory together and stay in the cache.
const WARM_ROWS: usize = 64;

/// Adds columns from the matching rows of another port, which spills to disk past the memory budget.
///
/// Keys match by their text, so the number 20 finds the key "20", or by value if both are typed as numbers.
/// Null matches nothing.
#[derive(Deserialize, JsonSchema)]
struct Options {
    /// The input or `step.port` to look in.
    table: String,
    /// For each key column of the row, the table's column that must match it.
    on: IndexMap<String, String>,
    /// The table's columns to add: each a name, or a table. Default: none, or with `nest` all but the keys.
    columns: Option<Vec<ShortOr<Added>>>,
    /// What happens to a row without a match. Default: `null`.
    on_missing: Option<OnMissing>,
    /// What happens to a row with several matches. Default: `first`.
    matches: Option<Matches>,
    /// Adds one column of this name, with an array of all matches as objects.
    nest: Option<String>,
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

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Matches {
    /// It takes the first in the table.
    First,
    /// It gives a row for each, in the table's order.
    All,
    /// It is rejected as `bad_key`.
    One,
}

/// How a row of the table becomes an object.
#[derive(Clone)]
struct Nesting {
    /// For each added column, its key in quotes.
    keys: Vec<String>,
    open: Option<Column>,
    /// A buffer: for one object while the table is filled, and later for a row's array.
    text: String,
}

#[derive(Clone)]
struct Lookup {
    table_name: String,
    row_keys: Vec<KeyPart>,
    table_keys: Vec<KeyPart>,
    added: Vec<Column>,
    on_missing: OnMissing,
    matches: Matches,
    nesting: Option<Nesting>,
    key: Vec<u8>,
    packed: Vec<u8>,
    builder: TableBuilder,
    /// The added values, packed. `None` until the builder is frozen.
    table: Option<Table>,
    matched: u64,
    missed: u64,
    port: Port,
}

/// One column of a key.
#[derive(Clone, Copy)]
struct KeyPart {
    column: Column,
    /// Both sides are typed as numbers, and may spell one value in several ways.
    is_by_value: bool,
}

/// The row's key columns, and the table's.
fn key_parts(on: &IndexMap<String, String>, plan: &mut Plan) -> Result<[Vec<KeyPart>; 2]> {
    let is_numeric = |of| matches!(of, Type::Integer | Type::Number | Type::BigNumber);
    let mut row_keys = Vec::new();
    let mut table_keys = Vec::new();
    for (row_name, table_name) in on {
        let mut table = plan.side_input("table")?;
        let table_type = table.field(table_name)?.column_type();
        let table_column = table.column(table_name)?;
        let types = [plan.field(row_name)?.column_type(), table_type];
        // Two integers are equal just if their text is, and that is quicker.
        let is_by_value = types.into_iter().all(is_numeric) && types != [Type::Integer; 2];
        row_keys.push(KeyPart { column: plan.column(row_name)?, is_by_value });
        table_keys.push(KeyPart { column: table_column, is_by_value });
    }
    Ok([row_keys, table_keys])
}

/// Appends a key, and gives whether it is one: no part of it is null.
#[inline(always)]
fn write_key<'a>(parts: &[KeyPart], value_of: impl Fn(Column) -> Value<'a>, key: &mut Vec<u8>) -> bool {
    for part in parts {
        let value = value_of(part.column);
        match value {
            Value::Null => return false,
            _ if part.is_by_value => Value::BigNumber(&value.text().unwrap_or_default()).write_key(key),
            Value::String(text) => key.extend_from_slice(text.as_bytes()),
            Value::Integer(integer) => key.extend_from_slice(itoa::Buffer::new().format(integer).as_bytes()),
            _ => key.extend_from_slice(value.text().unwrap_or_default().as_bytes()),
        }
        // No UTF-8 text holds this byte.
        key.push(0xFF);
    }
    true
}

#[inline]
fn key_of<'k>(row: &Row, parts: &[KeyPart], key: &'k mut Vec<u8>) -> Option<&'k [u8]> {
    key.clear();
    if write_key(parts, |column| row.get(column), key) { Some(key) } else { None }
}

/// Each of the table's columns to add, and its new name.
fn chosen(options: &Options, table: &SideInput) -> Result<Vec<(String, String)>> {
    if options.columns.is_none() && options.nest.is_some() {
        let keys = options.on.values().map(|name| table.field(name)).collect::<Result<Vec<_>>>()?;
        let others = table.fields().iter().filter(|field| !keys.contains(field));
        return Ok(others.map(|field| (field.name().to_owned(), field.name().to_owned())).collect());
    }
    let named = |column: &ShortOr<Added>| match column {
        ShortOr::Short(column) => (column.clone(), column.clone()),
        ShortOr::Full(added) => (added.column.clone(), added.r#as.as_ref().unwrap_or(&added.column).clone()),
    };
    Ok(options.columns.iter().flatten().map(named).collect())
}

impl Step for Lookup {
    type Options = Options;
    const SIDE_INPUTS: &[&str] = &["table"];

    fn plan(options: Options, plan: &mut Plan) -> Result<Self> {
        if options.on.is_empty() {
            return Err(Error::option("on", "`on` needs at least one pair of columns"));
        } else if options.nest.is_some() && options.matches.is_some() {
            return Err(Error::option(
                "matches",
                "`nest` takes all matches; give either `nest` or `matches`",
            ));
        }
        plan.in_parallel();
        let [row_keys, table_keys] = key_parts(&options.on, plan)?;
        let mut table = plan.side_input("table")?;
        let chosen = chosen(&options, &table)?;
        let added = chosen.iter().map(|(column, _)| table.column(column)).collect::<Result<_>>()?;
        let mut columns = Columns::input();
        let mut nesting = None;
        if let Some(nest) = &options.nest {
            let keys: Vec<_> = chosen.iter().map(|(_, name)| text::quote(name)).collect();
            if let Some(at) = (0..keys.len()).find(|&at| keys[..at].contains(&keys[at])) {
                return Err(Error::option("columns", format!("two members would be named {}", keys[at])));
            }
            let is_open = |name: &&str| table.field(name).is_ok_and(|field| !table.fields().contains(&field));
            let open_keys: Vec<_> = options.on.values().map(String::as_str).filter(is_open).collect();
            let open = if options.columns.is_none() { table.open_columns(&open_keys) } else { None };
            columns = columns.with(nest, Type::Json);
            nesting = Some(Nesting { keys, open, text: String::new() });
        } else {
            for (column, name) in &chosen {
                columns = columns.with(name, table.field(column)?.conversion());
            }
        }
        Ok(Lookup {
            table_name: options.table,
            row_keys,
            table_keys,
            added,
            on_missing: options.on_missing.unwrap_or(OnMissing::Null),
            matches: options.matches.unwrap_or(Matches::First),
            nesting,
            key: Vec::new(),
            packed: Vec::new(),
            builder: TableBuilder::new(Budget::new(plan.settings())),
            table: None,
            matched: 0,
            missed: 0,
            port: plan.port("output", columns)?,
        })
    }

    fn side_row(&mut self, _table: &str, row: &Row, _out: &mut Output) -> Result<()> {
        let Some(key) = key_of(row, &self.table_keys, &mut self.key) else { return Ok(()) };
        self.packed.clear();
        match &mut self.nesting {
            Some(nesting) => Value::String(nesting.object(row, &self.added)).pack(&mut self.packed),
            None => self.added.iter().for_each(|&column| row.get(column).pack(&mut self.packed)),
        }
        self.builder.insert(key, row.position(), &self.packed)
    }

    fn merge(&mut self, other: Self) -> Result<()> {
        self.matched += other.matched;
        self.missed += other.missed;
        self.builder.absorb(other.builder)
    }

    fn freeze(&mut self) -> Result<()> {
        self.table = Some(self.builder.freeze()?);
        Ok(())
    }

    fn rows(&mut self, rows: &Rows, out: &mut Output) -> Result<()> {
        rows.for_each(out, |row, out| {
            if row.index().is_multiple_of(WARM_ROWS) {
                self.warm(rows, row.index());
            }
            self.row(row, out)
        })
    }

    fn row(&mut self, row: &Row, out: &mut Output) -> Result<()> {
        let found = self.emit_matches(row, out)?;
        if found == 0 {
            self.missed += 1;
        } else {
            self.matched += 1;
        }
        let refuse = |code, has| {
            let key = self.row_keys.iter().map(|part| row.get(part.column).text().unwrap_or("null".into()));
            Err(Error::reject(
                code,
                format!("`{}` has {has} for `{}`", self.table_name, Vec::from_iter(key).join(", ")),
            ))
        };
        if found > 1 && self.matches == Matches::One {
            return refuse(Code::BAD_KEY, "several rows");
        }
        if found > 0 {
            return Ok(());
        }
        match self.on_missing {
            OnMissing::Null if self.nesting.is_some() => out.emit(self.port, [JsonText::trusted("[]")]),
            OnMissing::Null => out.emit(self.port, vec![Value::Null; self.added.len()]),
            OnMissing::Drop => {
                out.count_dropped();
                Ok(())
            }
            OnMissing::Reject => refuse(Code::NO_MATCH, "no row"),
        }
    }

    fn finish(&mut self, out: &mut Output) -> Result<()> {
        out.count("matched", self.matched);
        out.count("missed", self.missed);
        if self.missed > 0 && self.matched == 0 {
            out.note("no row found a match; unless both keys are typed as numbers they are compared as text, so `7` differs from `7.0` and `007`");
        }
        Ok(())
    }
}

fn emit_packed(mut packed: &[u8], port: Port, out: &mut Output) -> Result<()> {
    let mut row = out.row(port);
    while let Some(value) = Value::unpack(&mut packed) {
        row.push(value)?;
    }
    row.end()
}

impl Lookup {
    /// Tells the table the keys of the next rows.
    fn warm(&mut self, rows: &Rows, first: usize) {
        // Long keys would push each other out of the cache.
        const MOST_BYTES: usize = 64 << 10;
        let mut keys: Vec<Range<usize>> = Vec::with_capacity(WARM_ROWS);
        self.key.clear();
        for index in (first..rows.count()).take(WARM_ROWS) {
            let start = self.key.len();
            let value_of = |column| rows.values(column).get(index);
            if start < MOST_BYTES && write_key(&self.row_keys, value_of, &mut self.key) {
                keys.push(start..self.key.len());
            }
        }
        if let Some(table) = &self.table {
            table.warm(keys.drain(..).map(|key| &self.key[key]));
        }
    }

    /// Gives how many matches it came to see. It writes nothing for none, or for too many.
    fn emit_matches(&mut self, row: &Row, out: &mut Output) -> Result<usize> {
        let Some(key) = key_of(row, &self.row_keys, &mut self.key) else { return Ok(0) };
        let Some(table) = &mut self.table else { return Ok(0) };
        let mut found = 0;
        table.find(key, |packed| {
            found += 1;
            match (&mut self.nesting, self.matches) {
                (Some(Nesting { text, .. }), _) => {
                    if found == 1 {
                        text.clear();
                    }
                    text.push(if found == 1 { '[' } else { ',' });
                    Value::unpack_all(packed).for_each(|object| object.write_text(text));
                    out.settings().check_size(text.len() as u64)?;
                }
                (None, Matches::First) => return emit_packed(packed, self.port, out).map(ControlFlow::Break),
                (None, Matches::All) => emit_packed(packed, self.port, out)?,
                // It is written only once it is known to be the only one.
                (None, Matches::One) if found == 1 => packed.clone_into(&mut self.packed),
                (None, Matches::One) => return Ok(ControlFlow::Break(())),
            }
            Ok(ControlFlow::Continue(()))
        })?;
        match &mut self.nesting {
            Some(Nesting { text, .. }) if found > 0 => {
                text.push(']');
                out.emit(self.port, [JsonText::trusted(text)])?;
            }
            None if self.matches == Matches::One && found == 1 => emit_packed(&self.packed, self.port, out)?,
            _ => {}
        }
        Ok(found)
    }
}

impl Nesting {
    fn object(&mut self, row: &Row, columns: &[Column]) -> &str {
        let object = &mut self.text;
        object.clear();
        object.push('{');
        for (key, &column) in self.keys.iter().zip(columns) {
            object.extend([key, ":"]);
            row.get(column).write_json(object);
            object.push(',');
        }
        if let Some(Value::Json(members)) = self.open.map(|column| row.get(column)) {
            object.push_str(text::inside_quotes(members.as_str()));
        }
        object.truncate(object.trim_end_matches(',').len());
        object.push('}');
        object
    }
}

fn examples() -> Vec<Example> {
    let options =
        "table = 'halls'\non = { hall = 'key' }\ncolumns = [{ column = 'title', as = 'hall_name' }]";
    let names = Example::new("ids to names", options)
        .input(r#"{"hall": 20} {"hall": 30}"#)
        .side_input("table", r#"{"key": "10", "title": "Attic"} {"key": "20", "title": "Barn"}"#)
        .output("output", r#"{"hall": 20, "hall_name": "Barn"} {"hall": 30, "hall_name": null}"#);
    let nested =
        Example::new("children as an array", "table = 'lines'\non = { id = 'order' }\nnest = 'lines'")
            .input(r#"{"id": 1} {"id": 2}"#)
            .side_input("table", r#"{"order": 1, "sku": "rope"} {"order": 1, "sku": "nail"}"#)
            .output(
                "output",
                r#"{"id": 1, "lines": [{"sku": "rope"}, {"sku": "nail"}]} {"id": 2, "lines": []}"#,
            );
    vec![names, nested]
}

register!("lookup", Lookup, examples);
