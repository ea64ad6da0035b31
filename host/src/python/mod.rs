//! Steps that are Python functions. Each is an ordinary step of the SDK, which sends its batches to a process.

mod process;
mod talk;
mod wire;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use jsonmill_sdk::driver::{Plugin, rejection};
use jsonmill_sdk::prelude::*;
use jsonmill_sdk::{Field, NewRow, TypeName};
use process::Process;
use serde_json::{Value as Json, json};
use talk::{Answer, Crew, Fate, Script};
use wire::{Incoming, Wire};

use crate::parallel::lock;

/// The steps in a file. `python` runs them, unless the environment names another.
pub fn load(file: &Path, python: Option<&Path>, is_parallel: bool) -> Result<Vec<Plugin>> {
    let named = std::env::var_os("JSONMILL_PYTHON").filter(|name| !name.is_empty()).map(PathBuf::from);
    let python = named.or(python.map(Path::to_owned)).unwrap_or("python3".into());
    let script = Script::new(python, file.to_owned(), if is_parallel { 2 } else { 1 })?;
    let (process, steps) = script.start(&|| Ok(()))?;
    if steps.is_empty() {
        return Err(Error::fail("no function in it has `@jsonmill.step`"));
    }
    // The first step to be planned is spared the start of a process.
    let spare = Arc::new(Mutex::new(Some(process)));
    let plugins = steps.into_iter().map(|description| {
        let script = script.clone();
        let spare = spare.clone();
        let name = description.name.clone();
        Plugin::of_step(description, move |options, plan| {
            let spare = lock(&spare).take();
            let process = spare.map_or_else(|| script.start(&|| Ok(())).map(|(process, _)| process), Ok)?;
            let job_folder = plan.settings().job_folder().to_string_lossy();
            let choice = json!({ "name": name, "options": options, "job_folder": job_folder });
            PythonStep::new(&script, process, choice, plan)
        })
    });
    Ok(plugins.collect())
}

/// What the clones of a step share.
struct Planned {
    crew: Crew,
    /// The input's open columns come last, as one.
    reads: Vec<Column>,
    wire: Wire,
    port: Port,
}

#[derive(Clone)]
struct PythonStep {
    planned: Arc<Planned>,
}

/// The answer to a batch, while its rows are written.
struct Results {
    answer: Answer,
    columns: Incoming,
    next_row: usize,
    next_result: usize,
}

impl PythonStep {
    fn new(script: &Script, mut process: Process, choice: Json, plan: &mut Plan) -> Result<PythonStep> {
        let declared = talk::choose(&mut process, &choice)?;
        let mut columns = Columns::input();
        for (name, type_name) in &declared.adds {
            let type_name = jsonmill_sdk::read_options::<TypeName>(type_name.as_str().into()).map_err(|_| {
                Error::fail(format!(
                    "`adds` gives `{name}` the type `{type_name}`; the types are string, integer, number, bignumber, decimal(p,s), boolean, date, timestamp and json"
                ))
            })?;
            columns = columns.with(name, Conversion::declared(Some(type_name), None, None)?);
        }
        let open = if declared.reads.is_none() { plan.open_columns(&[]) } else { None };
        if declared.batch && open.is_some() {
            return Err(Error::fail(
                "the data decides its input's columns, so a batch step must name those that it `reads`",
            ));
        }
        let names = declared
            .reads
            .unwrap_or_else(|| plan.fields().iter().map(|field| field.name().to_owned()).collect());
        let mut reads = Vec::new();
        let mut fields = Vec::new();
        for name in indexmap::IndexSet::<String>::from_iter(names) {
            reads.push(plan.column(&name)?);
            fields.push(plan.field(&name)?.renamed(name));
        }
        let told = json!({ "columns": fields, "open": open.is_some() });
        reads.extend(open);
        fields.extend(open.map(|_| Field::new("", None)));
        let port = plan.port("output", columns)?;
        let crew = Crew::new(script.clone(), choice, told, process)?;
        let wire = Wire::new(&fields, declared.batch);
        Ok(PythonStep { planned: Arc::new(Planned { crew, reads, wire, port }) })
    }

    /// Sends so many rows, whose values `column` gives. The inner error says why Python can't hold one of them.
    fn ask<'a, V: Iterator<Item = Value<'a>>>(
        &self,
        rows: usize,
        column: impl Fn(Column) -> V,
        out: &Output,
    ) -> Result<Result<Results, String>> {
        let Planned { crew, reads, wire, .. } = &*self.planned;
        let message = wire.message(rows, reads, column)?;
        let mut answer = crew.ask(&message, &|| out.check_cancelled()).map_err(|error| match rows {
            1 => error,
            _ => error.context(format!("in the {rows} rows from here on")),
        })?;
        if let Some(why) = answer.unreadable {
            return Ok(Err(why));
        }
        let columns = wire.read_answer(std::mem::take(&mut answer.parts))?;
        Ok(Ok(Results { answer, columns, next_row: 0, next_result: 0 }))
    }
}

impl Results {
    fn write_all(mut self, rows: &Rows, port: Port, out: &mut Output) -> Result<()> {
        let is_one_for_one = self.answer.fates.is_empty() && self.answer.unfit.is_empty();
        if is_one_for_one
            && let Some(columns) = self.columns.columns(&mut Vec::new())
            && out.emit_columns(port, rows, &Vec::from_iter(columns.iter().map(AsRef::as_ref)))?
        {
            return Ok(());
        }
        rows.for_each(out, |_, out| self.write_next(port, out))
    }

    fn write_next(&mut self, port: Port, out: &mut Output) -> Result<()> {
        let fate = self.answer.fates.pop_front_if(|(row, _)| *row == self.next_row);
        self.next_row += 1;
        let count = match fate.map(|(_, fate)| fate) {
            None => 1,
            Some(Fate::Gives(count)) => count,
            Some(Fate::Rejected { code, message }) => return Err(rejection(code, message)),
            Some(Fate::Failed(traceback)) => return Err(Error::fail(traceback)),
        };
        let own = self.next_result..self.next_result + count;
        self.next_result = own.end;
        match count {
            0 => out.count_dropped(),
            1 => self.write(own.start, out.row(port))?,
            // A row gives all of its results, or is rejected.
            _ => {
                for result in own.clone() {
                    let mut trial = out.row(port);
                    self.fill(result, &mut trial)?;
                    trial.discard();
                }
                own.into_iter().try_for_each(|result| self.write(result, out.row(port)))?;
            }
        }
        Ok(())
    }

    fn write(&self, result: usize, mut row: NewRow) -> Result<()> {
        self.fill(result, &mut row)?;
        row.end()
    }

    fn fill(&self, result: usize, row: &mut NewRow) -> Result<()> {
        if !self.answer.unfit.is_empty()
            && let Some(why) = self.answer.unfit.get(&result)
        {
            return Err(Error::reject(Code::BAD_VALUE, why));
        }
        self.columns.write(result, row)
    }
}

impl Step for PythonStep {
    type Options = Json;

    fn plan(_: Json, _: &mut Plan) -> Result<Self> {
        Err(Error::fail("a Python step is planned from its file"))
    }

    fn rows(&mut self, rows: &Rows, out: &mut Output) -> Result<()> {
        match self.ask(rows.count(), |column| rows.values(column).iter(), out)? {
            Ok(results) => results.write_all(rows, self.planned.port, out),
            // One by one, to find the row at fault.
            Err(_) => rows.for_each(out, |row, out| self.row(row, out)),
        }
    }

    fn row(&mut self, row: &Row, out: &mut Output) -> Result<()> {
        match self.ask(1, |column| std::iter::once(row.get(column)), out)? {
            Ok(mut results) => results.write_next(self.planned.port, out),
            Err(why) => Err(Error::reject(Code::BAD_VALUE, format!("Python can't hold a value: {why}"))),
        }
    }

    fn finish(&mut self, _out: &mut Output) -> Result<()> {
        self.planned.crew.dismiss()
    }
}
