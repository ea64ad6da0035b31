//! The step `aggregate`.
//!
//! A *total* is one call of an aggregate function, and a *tally* its state for one group. Rows collect in `waiting`,
//! `gather` takes them into the hash tables of `groups` on all threads, and what outgrows memory goes to `spilled`.
//! At the end `order` puts the groups in the order of their first rows.

mod gather;
mod groups;
mod order;
mod spilled;
mod waiting;

use std::sync::Arc;

use gather::{Gathered, Gatherer};
use groups::{Groups, Sighting};
use indexmap::IndexMap;
use jsonmill_expr::{Compiler, Evaluator, Expression, Local, Tally, Total};
use jsonmill_sdk::ColumnValues;
use jsonmill_sdk::prelude::*;
use jsonmill_sdk::spill::{Budget, Sorter};
use schemars::JsonSchema;
use serde::Deserialize;

/// Totals rows by group. The input needs no order, and groups leave as they first appeared, keys first.
#[derive(Deserialize, JsonSchema)]
struct Options {
    /// The columns whose values make a group. Without them there is one row, also for no input.
    #[serde(default)]
    group_by: Vec<String>,
    /// The columns to compute, such as `{ total = "sum(price * qty)" }`.
    #[serde(default)]
    columns: IndexMap<String, String>,
}

/// The groups to write are fetched from memory so many at a time, which still fit the cache.
const WARM_GROUPS: usize = 256;

#[derive(Clone)]
struct Aggregate {
    by: Vec<Column>,
    /// Equal keys may be spelled in several ways, as `1.0` and `1` are.
    has_spellings: bool,
    /// The totals whose operands are not plain.
    computed: Vec<usize>,
    gatherer: Gatherer,
    results: Results,
    port: Port,
}

/// Makes a group's row.
#[derive(Clone)]
struct Results {
    evaluator: Evaluator,
    keys: Vec<Local>,
    totals: Arc<[Total]>,
    columns: Vec<GroupColumn>,
    /// Each column is one total, so nothing is left to evaluate.
    are_bare: bool,
}

#[derive(Clone)]
struct GroupColumn {
    name: String,
    expression: Expression,
    /// Which of the totals it calls.
    totals: std::ops::Range<usize>,
    local: Local,
}

impl Step for Aggregate {
    type Options = Options;

    fn plan(options: Options, plan: &mut Plan) -> Result<Self> {
        if options.group_by.is_empty() && options.columns.is_empty() {
            return Err(Error::fail("`aggregate` needs `group_by`, `columns` or both"));
        }
        let fields = options.group_by.iter().map(|name| plan.field(name)).collect::<Result<Vec<_>>>()?;
        let mut compiler = Compiler::default();
        let mut layout = Columns::new();
        let mut by = Vec::new();
        let mut keys = Vec::new();
        let mut columns = Vec::new();
        for field in &fields {
            by.push(plan.column(field.name())?);
            keys.push(compiler.define_for_group(field.name(), &field.conversion()));
            layout = layout.with(field.name(), field.conversion());
        }
        for (name, source) in options.columns {
            let first_total = compiler.totals().len();
            let expression = compiler.compile_for_group(&source, plan)?;
            layout = layout.with(&name, expression.conversion());
            let local = compiler.define_for_group(&name, &expression.conversion());
            columns.push(GroupColumn {
                name,
                expression,
                totals: first_total..compiler.totals().len(),
                local,
            });
        }
        plan.hold_groups(&fields);
        plan.in_parallel();
        let totals: Arc<[Total]> = compiler.totals().into();
        let is_bare = |column: &GroupColumn| matches!(&totals[column.totals.clone()], [total] if total.is_all_of(&column.expression));
        let are_bare = columns.iter().all(is_bare);
        Ok(Aggregate {
            computed: (0..totals.len()).filter(|&index| totals[index].plain_operand().is_none()).collect(),
            by,
            has_spellings: fields
                .iter()
                .any(|field| matches!(field.column_type(), Type::Json | Type::BigNumber | Type::Number)),
            gatherer: Gatherer::new(totals.clone(), plan.settings()),
            results: Results { evaluator: compiler.finish(), keys, totals, columns, are_bare },
            port: plan.port("output", layout)?,
        })
    }

    /// Only its operands, which may reject it. `rows` does the rest.
    #[inline(always)]
    fn row(&mut self, row: &Row, _: &mut Output) -> Result<()> {
        self.compute_operands(row)
    }

    fn rows(&mut self, rows: &Rows, out: &mut Output) -> Result<()> {
        let by = Vec::from_iter(self.by.iter().map(|&column| rows.values(column)));
        // With only plain operands no row can be rejected, so none needs a call of its own.
        if self.computed.is_empty() {
            for index in 0..rows.count() {
                self.end_row(index, &by, rows)?;
            }
        } else {
            rows.for_each(out, |row, out| {
                self.row(row, out)?;
                self.end_row(row.index(), &by, rows)
            })?;
        }
        self.gatherer.admit(rows)
    }

    fn merge(&mut self, other: Self) -> Result<()> {
        self.gatherer.absorb(other.gatherer)
    }

    fn finish(&mut self, out: &mut Output) -> Result<()> {
        match self.gatherer.take(out.settings()).finish()? {
            Gathered::InMemory(shards) => self.emit_from_memory(&shards, out),
            Gathered::Spilled(spilled) => {
                // The groups come out by key, and must leave by their first rows. The sorter that they
                // come from has a part of the memory still.
                let mut by_position =
                    Sorter::new(Budget::of_bytes(out.settings().memory_bytes / 2, out.settings()));
                let mut packed = Vec::new();
                spilled.drain(&self.results.totals.clone(), |seen, tallies| {
                    out.check_cancelled()?;
                    packed.clear();
                    groups::pack_origin(seen.origin, &mut packed);
                    self.results.compute(seen, tallies, |value| {
                        value.pack(&mut packed);
                        Ok(())
                    })?;
                    by_position.push(&seen.position.to_be_bytes(), &packed)
                })?;
                by_position.drain(|_, mut packed| {
                    let origin = groups::unpack_origin(&mut packed).unwrap_or_default();
                    let mut row = out.held_row(self.port, origin);
                    row.push_all(Value::unpack_all(packed))?;
                    row.end()
                })
            }
        }
    }
}

impl Aggregate {
    #[inline(always)]
    fn end_row(&mut self, index: usize, by: &[ColumnValues], rows: &Rows) -> Result<()> {
        self.gatherer.waiting.end_row(index, by, self.has_spellings);
        if self.gatherer.waiting.is_full() { self.gatherer.admit(rows) } else { Ok(()) }
    }

    fn compute_operands(&mut self, row: &Row) -> Result<()> {
        let Results { evaluator, totals, columns, .. } = &mut self.results;
        let scope = evaluator.enter(row)?;
        let waiting = &mut self.gatherer.waiting;
        waiting.start_operands();
        for index in &self.computed {
            let operand = totals[*index].operand(&scope).map_err(|error| {
                let column = columns.iter().find(|column| column.totals.contains(index));
                error.context(format!("`{}`", column.map_or("", |column| &column.name)))
            })?;
            waiting.push_operand(operand);
        }
        Ok(())
    }

    fn emit_from_memory(&mut self, shards: &[Groups], out: &mut Output) -> Result<()> {
        // Totals over all rows give a row also for no input, as in SQL.
        if self.by.is_empty() && shards.iter().all(|shard| shard.len() == 0) {
            let seen = Sighting { key: &[], spelling: &[], position: 0, origin: Origin::default() };
            let tallies = vec![Tally::default(); self.results.totals.len()];
            return self.results.emit(seen, &tallies, self.port, out);
        }
        let parts = order::parts(shards);
        out.in_parts(parts.len() as u64, |part, out| {
            let mut results = self.results.clone();
            for run in parts[part as usize].sorted().chunks(WARM_GROUPS) {
                let groups = || run.iter().map(|place| place.within(shards));
                groups().for_each(|(shard, id)| shard.warm_whole(id));
                for (shard, id) in groups() {
                    results.emit(shard.sighting(id), shard.tallies(id), self.port, out)?;
                }
            }
            Ok(())
        })
    }
}

impl Results {
    fn emit(&mut self, seen: Sighting<'_>, tallies: &[Tally], port: Port, out: &mut Output) -> Result<()> {
        let mut row = out.held_row(port, seen.origin);
        self.compute(
            seen,
            tallies,
            #[inline(always)]
            |value| row.push(value),
        )?;
        row.end()
    }

    /// A group has no row that could be rejected, so whatever goes wrong here fails the job.
    #[inline(always)]
    fn compute(
        &mut self,
        seen: Sighting<'_>,
        tallies: &[Tally],
        mut write: impl FnMut(Value<'_>) -> Result<()>,
    ) -> Result<()> {
        if self.are_bare {
            for value in seen.values() {
                write(value)?;
            }
            for ((total, tally), column) in self.totals.iter().zip(tallies).zip(&self.columns) {
                let mut text = String::new();
                total
                    .result(tally, &mut text)
                    .and_then(&mut write)
                    .map_err(|error| failure(column, seen, error))?;
            }
            return Ok(());
        }
        let mut scope = self.evaluator.enter_group();
        for (&local, value) in self.keys.iter().zip(seen.values()) {
            scope.set_input(local, value);
            write(value)?;
        }
        for column in &self.columns {
            let computed = column
                .totals
                .clone()
                .try_for_each(|index| self.totals[index].finish(&tallies[index], &mut scope));
            let written = computed.and_then(|()| scope.evaluate(&column.expression)).and_then(|value| {
                scope.set(column.local, value);
                write(value)
            });
            written.map_err(|error| failure(column, seen, error))?;
        }
        Ok(())
    }
}

#[cold]
fn failure(column: &GroupColumn, seen: Sighting<'_>, error: Error) -> Error {
    let key: Vec<_> = seen.values().map(|value| value.text().unwrap_or("null".into())).collect();
    let group = if key.is_empty() {
        String::new()
    } else {
        format!(" of the group {}", Error::excerpt(&key.join(", ")))
    };
    Error::fail(format!("`{}`{group}: {error}", column.name))
}

fn examples() -> Vec<Example> {
    let options = r#"group_by = ["town"]
        columns = { orders = "count(*)", total = "sum(price)" }"#;
    let example = Example::new("orders and takings by town", options)
        .input(r#"{"town": "Oslo", "price": 0.10} {"town": "Bern", "price": 2.5} {"town": "Oslo", "price": 0.20}"#)
        .output("output", r#"{"town": "Oslo", "orders": 2, "total": 0.30} {"town": "Bern", "orders": 1, "total": 2.5}"#);
    vec![example]
}

register!("aggregate", Aggregate, examples);
