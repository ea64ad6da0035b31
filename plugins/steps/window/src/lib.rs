//! The step `window`: SQL's window functions, in fixed memory.
//!
//! 1. As a row arrives, `calls` computes the operands that it gives to the functions. If one is bad, it counts nowhere.
//! 2. The SDK's sorter orders the rows by `group_by` and `order_by`, each with its operands.
//! 3. `sweep` goes through them once. A row waits there until the later rows that it needs have been seen.
//! 4. `results` makes its columns of what the functions give, or rejects it.

mod calls;
mod results;
mod sweep;

use calls::Calls;
use indexmap::IndexMap;
use jsonmill_expr::{Compiler, Evaluator};
use jsonmill_sdk::ShortOr;
use jsonmill_sdk::prelude::*;
use jsonmill_sdk::spill::{Budget, Sorter, pack_number, unpack_number};
use jsonmill_sorting::{By, RowPacker, SortKey, damaged_file};
use results::Results;
use schemars::JsonSchema;
use serde::Deserialize;
use sweep::Sweep;

/// Adds ranks, running totals and the values of neighbouring rows. Rows leave sorted by `group_by` and `order_by`.
///
/// An aggregate function covers the group's rows up to this one, or without `order_by` all of them.
#[derive(Deserialize, JsonSchema)]
struct Options {
    /// The columns whose values make a group. Without them all rows are one group.
    #[serde(default)]
    group_by: Vec<String>,
    /// The order within a group, as `by` of `sort`. Equal rows keep the order of the input.
    #[serde(default)]
    order_by: Vec<ShortOr<By>>,
    /// The columns to add, such as `{ place = "rank()", running = "sum(net)" }`.
    columns: IndexMap<String, String>,
}

#[derive(Clone)]
struct Window {
    group_by: Vec<SortKey>,
    order_by: Vec<SortKey>,
    calls: Calls,
    packer: RowPacker,
    results: Results,
    evaluator: Evaluator,
    sorter: Sorter,
    key: Vec<u8>,
    /// The length of the key's part from `group_by`, then the row's operands, then the row.
    record: Vec<u8>,
}

impl Step for Window {
    type Options = Options;

    fn plan(options: Options, plan: &mut Plan) -> Result<Self> {
        if options.columns.is_empty() {
            return Err(Error::option("columns", "`columns` is empty"));
        }
        let mut group_fields = Vec::new();
        let mut group_by = Vec::new();
        for name in &options.group_by {
            group_fields.push(plan.field(name)?);
            group_by.push(SortKey::ascending(name, plan)?);
        }
        plan.hold_groups(&group_fields);
        let order_by: Vec<_> =
            options.order_by.iter().map(|by| SortKey::plan(by, plan)).collect::<Result<_>>()?;

        let mut compiler = Compiler::default();
        let mut calls = Calls::new(!order_by.is_empty());
        let mut columns = Vec::new();
        for (name, source) in &options.columns {
            let compiled = compiler.compile_for_window(source, plan)?;
            calls.add(name, compiled.calls);
            let local = compiler.define_for_group(name, &compiled.expression.conversion());
            columns.push(results::ComputedColumn {
                name: name.clone(),
                expression: compiled.expression,
                local,
            });
        }
        let packer = RowPacker::plan(plan)?;
        Ok(Window {
            group_by,
            order_by,
            calls,
            results: Results::plan(columns, &packer, plan)?,
            packer,
            evaluator: compiler.finish(),
            sorter: Sorter::new(Budget::new(plan.settings())),
            key: Vec::new(),
            record: Vec::new(),
        })
    }

    fn row(&mut self, row: &Row, _out: &mut Output) -> Result<()> {
        self.key.clear();
        self.record.clear();
        for by in &self.group_by {
            by.write(row, &mut self.key);
        }
        pack_number(self.key.len() as u64, &mut self.record);
        for by in &self.order_by {
            by.write(row, &mut self.key);
        }
        self.calls.pack_operands(&self.evaluator.enter(row)?, &mut self.record)?;
        self.packer.pack(row, &mut self.record);
        self.sorter.push(&self.key, &self.record)
    }

    fn finish(&mut self, out: &mut Output) -> Result<()> {
        let mut sweep = Sweep::new(&self.calls, &self.results, &mut self.evaluator, out.settings());
        self.sorter.drain(|key, mut record| {
            let group_length = unpack_number(&mut record).ok_or_else(damaged_file)?;
            let (group_key, order_key) =
                key.split_at_checked(group_length as usize).ok_or_else(damaged_file)?;
            sweep.take(group_key, order_key, record, out)
        })?;
        sweep.end_group(out)
    }
}

fn examples() -> Vec<Example> {
    let options = r#"group_by = ["shop"]
        order_by = [{ column = "net", descending = true }]
        columns = { place = "rank()", running = "sum(net)" }"#;
    let ranked = Example::new("ranks and running totals by shop", options)
        .input(r#"{"shop": "south", "net": 7} {"shop": "north", "net": 5} {"shop": "north", "net": 20}"#)
        .output(
            "output",
            r#"{"shop": "north", "net": 20, "place": 1, "running": 20}
            {"shop": "north", "net": 5, "place": 2, "running": 25}
            {"shop": "south", "net": 7, "place": 1, "running": 7}"#,
        );
    let shares = Example::new("each row's share of the whole", "columns = { share = 'net / sum(net)' }")
        .input(r#"{"net": 30} {"net": 10}"#)
        .output("output", r#"{"net": 30, "share": 0.75} {"net": 10, "share": 0.25}"#);
    vec![ranked, shares]
}

register!("window", Window, examples);

#[test]
fn examples_hold() {
    jsonmill_sdk::testing::examples();
}
