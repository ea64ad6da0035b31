//! A Python function or class as a step. `_jsonmill_rows.py` and `_jsonmill_batches.py` are the other end.

mod columns;
mod pool;
mod results;
mod shared;

use std::sync::Arc;

use columns::Encoding;
use indexmap::IndexSet;
use jsonmill_sdk::prelude::*;
use jsonmill_sdk::{Field, Saved, TypeName};
use pool::ProcessPool;
use results::Results;
use serde_json::Value as Json;

use super::process::never_cancelled;
use super::protocol::{Declaration, Setup, rows_request};
use super::script::Launcher;

/// The rows in one call of a batch step that has `host = {..}`. Any other step then gets one row at a time.
const ROWS_PER_BATCH_CALL: usize = 1000;

/// All clones share one plan, and its processes.
#[derive(Clone)]
pub struct PythonStep(Arc<StepPlan>);

struct StepPlan {
    processes: ProcessPool,
    /// The input's open columns come last, as one.
    reads: Vec<Column>,
    encoding: Encoding,
    ports: Vec<Port>,
}

/// What comes of sending rows to Python.
enum Outcome<'a> {
    Called(Results<'a>),
    /// Python can't hold one of the values, for this reason.
    Unreadable(String),
}

impl PythonStep {
    pub fn new(launcher: Launcher, plan: &mut Plan) -> Result<PythonStep> {
        let declared = &launcher.declaration;
        let mut setup = Setup::default();
        let reads = plan_reads(declared, plan, &mut setup)?;
        let ports = plan_ports(declared, plan)?;
        if declared.effects {
            plan.has_effects();
        }
        if declared.batch {
            plan.batch_rows(ROWS_PER_BATCH_CALL);
        }
        if declared.in_order {
            plan.in_order();
            setup.state = plan.restored_json();
        } else {
            setup.concurrency = plan.concurrency();
        }
        let encoding = if declared.batch { Encoding::arrow(&setup.fields) } else { Encoding::Lists };
        let processes = ProcessPool::new(launcher, setup);
        Ok(PythonStep(Arc::new(StepPlan { processes, reads, encoding, ports })))
    }

    /// Sends so many rows. `values_of` gives a column's values in them.
    fn call<'v, V: Iterator<Item = Value<'v>>>(
        &self,
        count: usize,
        values_of: impl Fn(Column) -> V,
        out: &Output,
    ) -> Result<Outcome<'_>> {
        let plan = &*self.0;
        let mut request = rows_request(count);
        request.extend(plan.encoding.encode(count, &plan.reads, values_of)?);
        let mut answer = match plan.processes.ask(request, &|| out.check_cancelled()) {
            Ok(answer) => answer,
            // The host will name the first row, which need not be the one at fault.
            Err(error) if count > 1 => return Err(error.context(format!("in the {count} rows from here on"))),
            Err(error) => return Err(error),
        };
        if let Some(why) = answer.unreadable {
            return Ok(Outcome::Unreadable(why));
        }
        let columns = plan.encoding.decode(std::mem::take(&mut answer.parts))?;
        Ok(Outcome::Called(Results::new(answer, columns, &plan.ports)))
    }

    fn take_alone(&self, row: &Row, out: &mut Output) -> Result<()> {
        match self.call(1, |column| std::iter::once(row.get(column)), out)? {
            Outcome::Called(mut results) => results.write_next_row(out),
            Outcome::Unreadable(why) => {
                Err(Error::reject(Code::BAD_VALUE, format!("Python can't hold a value: {why}")))
            }
        }
    }
}

/// Asks for the columns that the step gets, and describes them in `setup`.
fn plan_reads(declared: &Declaration, plan: &mut Plan, setup: &mut Setup) -> Result<Vec<Column>> {
    let mut open_columns = None;
    let names: IndexSet<String> = match &declared.reads {
        Some(names) => names.iter().cloned().collect(),
        None => {
            open_columns = plan.open_columns(&[]);
            plan.fields().iter().map(Field::name).map(str::to_owned).collect()
        }
    };
    if declared.batch && open_columns.is_some() {
        return Err(Error::fail(
            "the data decides its input's columns, so a batch step must name those that it `reads`",
        ));
    }
    let mut reads = Vec::new();
    for name in names {
        reads.push(plan.column(&name)?);
        // The step finds it under its own spelling, which may differ from the input's in case.
        setup.fields.push(plan.field(&name)?.renamed(name));
    }
    reads.extend(open_columns);
    setup.is_open = open_columns.is_some();
    Ok(reads)
}

fn plan_ports(declared: &Declaration, plan: &mut Plan) -> Result<Vec<Port>> {
    let mut ports = Vec::new();
    for port in &declared.ports {
        let mut columns = Columns::input();
        for (name, type_name) in &declared.adds {
            columns = columns.with(name, added_type(name, type_name)?);
        }
        ports.push(plan.port(port, columns)?);
    }
    Ok(ports)
}

fn added_type(column: &str, type_name: &str) -> Result<Conversion> {
    let Ok(parsed) = TypeName::try_from(type_name.to_owned()) else {
        return Err(Error::fail(format!(
            "`adds` gives `{column}` the type `{type_name}`; the types are string, integer, number, bignumber, \
             decimal(p,s), boolean, date, timestamp and json"
        )));
    };
    Conversion::declared(Some(parsed), None, None)
}

impl Step for PythonStep {
    type Options = Json;

    fn plan(_: Json, _: &mut Plan) -> Result<Self> {
        Err(Error::fail("a Python step is planned from its file"))
    }

    fn rows(&mut self, rows: &Rows, out: &mut Output) -> Result<()> {
        match self.call(rows.count(), |column| rows.values(column).iter(), out)? {
            Outcome::Called(mut results) => {
                if results.try_write_columns(rows, out)? {
                    return Ok(());
                }
                // It stops at a row that has raised, as Python did. After `Retry` the host gives the rest again.
                rows.for_each(out, |_, out| results.write_next_row(out))
            }
            // One by one, to find the row at fault.
            Outcome::Unreadable(_) => rows.for_each(out, |row, out| self.take_alone(row, out)),
        }
    }

    fn row(&mut self, row: &Row, out: &mut Output) -> Result<()> {
        self.take_alone(row, out)
    }

    fn save(&mut self) -> Result<Saved> {
        match self.0.processes.save(&never_cancelled)? {
            Some(json) => Saved::from_json(json),
            None => Ok(Saved::nothing()),
        }
    }

    fn finish(&mut self, out: &mut Output) -> Result<()> {
        self.0.processes.finish(&|| out.check_cancelled())
    }
}
