//! The step `sort`. The SDK's sorter does the work, on rows and keys as bytes.

use jsonmill_sdk::ShortOr;
use jsonmill_sdk::prelude::*;
use jsonmill_sdk::spill::{Budget, Sorter};
use jsonmill_sorting::{By, RowPacker, SortKey};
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

#[derive(Clone)]
struct Sort {
    by: Vec<SortKey>,
    packer: RowPacker,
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
        let packer = RowPacker::plan(plan)?;
        let mut columns = packer.empty_port();
        for field in packer.fields() {
            columns = columns.with(field.name(), field.conversion());
        }
        let port = plan.port("output", columns)?;
        let sorter = Sorter::new(Budget::new(plan.settings()));
        Ok(Sort { by, packer, key: Vec::new(), packed: Vec::new(), sorter, port })
    }

    fn row(&mut self, row: &Row, _out: &mut Output) -> Result<()> {
        self.key.clear();
        for by in &self.by {
            by.write(row, &mut self.key);
        }
        self.packed.clear();
        self.packer.pack(row, &mut self.packed);
        self.sorter.push(&self.key, &self.packed)
    }

    fn finish(&mut self, out: &mut Output) -> Result<()> {
        self.sorter.drain(|_, packed| {
            let (origin, mut values) = RowPacker::unpack(packed)?;
            let mut row = out.held_row(self.port, origin);
            row.push_all(values.by_ref().take(self.packer.fields().len()))?;
            if let Some(open_columns) = values.next() {
                row.members(open_columns)?;
            }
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
