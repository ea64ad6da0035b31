use jsonmill_sdk::ShortOr;
use jsonmill_sdk::prelude::*;
use jsonmill_sdk::spill::{Budget, Sorter};
use schemars::JsonSchema;
use serde::Deserialize;

/// Sorts the rows, on disk if they pass the memory budget.
///
/// Equal rows keep their order, nulls come last in both directions, and text goes by code point.
/// In a CSV column without a type, plain numbers go by value, and before other text.
#[derive(Deserialize, JsonSchema)]
struct Options {
    /// The columns to sort by: each a name, or a table.
    by: Vec<ShortOr<By>>,
}

#[derive(Deserialize, JsonSchema)]
struct By {
    /// The column.
    column: String,
    /// Put the greatest first.
    #[serde(default)]
    descending: bool,
}

#[derive(Clone)]
struct SortKey {
    column: Column,
    descending: bool,
    is_untyped_text: bool,
}

impl SortKey {
    fn plan(by: &ShortOr<By>, plan: &mut Plan) -> Result<SortKey> {
        let (name, descending) = match by {
            ShortOr::Short(name) => (name, false),
            ShortOr::Full(by) => (&by.column, by.descending),
        };
        let is_untyped_text = plan.field(name)?.is_untyped_text();
        Ok(SortKey { column: plan.column(name)?, descending, is_untyped_text })
    }

    #[inline]
    fn write(&self, row: &Row, key: &mut Vec<u8>) {
        let value = row.get(self.column);
        let start = key.len();
        if self.is_untyped_text {
            value.write_untyped_key(key);
        } else {
            value.write_key(key);
        }
        if self.descending && !value.is_null() {
            key[start..].iter_mut().for_each(|byte| *byte = !*byte);
        }
    }
}

#[derive(Clone)]
struct Sort {
    by: Vec<SortKey>,
    columns: Vec<Column>,
    open: Option<Column>,
    key: Vec<u8>,
    packed: Vec<u8>,
    sorter: Sorter,
    port: Port,
}

impl Step for Sort {
    type Options = Options;

    fn plan(options: Options, plan: &mut Plan) -> Result<Self> {
        plan.hold_rows();
        if options.by.is_empty() {
            return Err(Error::option("by", "`by` is empty"));
        }
        let by = options.by.iter().map(|by| SortKey::plan(by, plan)).collect::<Result<_>>()?;
        let fields = plan.fields().to_vec();
        let open = plan.open_columns(&[]);
        let columns = fields.iter().map(|field| plan.column(field.name())).collect::<Result<_>>()?;
        let written = fields
            .iter()
            .fold(Columns::new(), |columns, field| columns.with(field.name(), field.conversion()));
        let port = plan.port("output", if open.is_some() { written.open() } else { written })?;
        let sorter = Sorter::new(Budget::new(plan.settings()));
        Ok(Sort { by, columns, open, key: Vec::new(), packed: Vec::new(), sorter, port })
    }

    fn row(&mut self, row: &Row, _out: &mut Output) -> Result<()> {
        self.key.clear();
        for by in &self.by {
            by.write(row, &mut self.key);
        }
        self.packed.clear();
        self.packed.extend(row.origin().to_bytes());
        self.columns.iter().chain(&self.open).for_each(|&column| row.get(column).pack(&mut self.packed));
        self.sorter.push(&self.key, &self.packed)
    }

    fn finish(&mut self, out: &mut Output) -> Result<()> {
        self.sorter.drain(|_, packed| {
            let (origin, values) =
                packed.split_first_chunk().ok_or_else(|| Error::fail("a temporary file was damaged"))?;
            let mut values = Value::unpack_all(values);
            let mut row = out.held_row(self.port, Origin::from_bytes(*origin));
            row.push_all(values.by_ref().take(self.columns.len()))?;
            values.try_for_each(|open| row.members(open))?;
            row.end()
        })
    }
}

fn examples() -> Vec<Example> {
    let example = Example::new("greatest first, nulls last", "by = [{ column = 'n', descending = true }]")
        .input(r#"{"n": null} {"n": 9} {"n": 10}"#)
        .output("output", r#"{"n": 10} {"n": 9} {"n": null}"#);
    vec![example]
}

register!("sort", Sort, examples);
