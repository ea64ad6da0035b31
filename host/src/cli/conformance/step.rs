//! Tries a step on one of its examples, in the real engine.

use std::sync::mpsc::channel;

use jsonmill_runtime::batch::{Array, Batch, Builder};
use jsonmill_runtime::driver::Plugin;
use jsonmill_runtime::driver::sample::{Sample, UNDECLARED_STATE, write_rows};
use jsonmill_runtime::driver::sample_run::SampleRun;
use jsonmill_sdk::{Type, Value};
use serde_json::json;

use super::checklist::Checklist;
use crate::{Error, Feed, Job, JobOptions, Plan, Result, RunOptions, Tap, TapAt, Wiring};

/// Each port's name, with its rows as JSON.
type PortRows = Vec<(String, Vec<String>)>;

/// How the rows are divided.
#[derive(Clone, Copy)]
struct Division {
    threads: usize,
    batch_rows: usize,
}

const ALL_AT_ONCE: Division = Division { threads: 1, batch_rows: 1000 };
const ONE_BY_ONE: Division = Division { threads: 1, batch_rows: 1 };
const SCATTERED: Division = Division { threads: 4, batch_rows: 1 };
const IN_PAIRS: Division = Division { threads: 2, batch_rows: 2 };

/// Text that is cut short, is empty, has more after its end, or is no container.
const BROKEN_DOCUMENTS: [&str; 4] = ["{\"a\":", "", "[1,]x", "7"];

pub struct StepTrial<'a> {
    pub options: &'a JobOptions,
    pub plugin: &'a Plugin,
    pub sample: &'a Sample,
}

impl StepTrial<'_> {
    pub fn run_checks(&self, runs_effects: bool, checklist: &mut Checklist) -> Result<()> {
        let title = |what: &str| format!("{}: {}: {what}", self.plugin.description.name, self.sample.title);
        let sample_run = SampleRun::new(self.plugin, self.sample);
        let layout = match sample_run.plan() {
            Ok(planned) => planned.layout().clone(),
            Err(error) => return checklist.run(&title("gives its rows"), &|| Err(Error::run(&error))),
        };
        if layout.has_effects && !runs_effects {
            return checklist.pass(&title("is planned; it has effects, so only --effects runs it"));
        }

        checklist.run(&title("gives its rows"), &|| self.gives_its_rows())?;
        if layout.saves_state {
            let check = || sample_run.check_restarts().map_err(Error::run);
            checklist.run(&title("goes on from what it has saved"), &check)?;
        }
        // This gives each row hundreds of times, which is too many requests for anyone's server.
        if !layout.has_effects {
            checklist.run(&title("gives the same on any threads"), &|| self.is_steady())?;
        }
        checklist.run(&title("takes no rows"), &|| self.run(&self.rows().take(&[]), IN_PAIRS).map(drop))?;
        checklist.run(&title("takes nulls"), &|| self.takes_nulls())?;
        checklist.run(&title("takes broken JSON"), &|| self.takes_broken_json())
    }

    /// Those of the main input.
    fn rows(&self) -> &Batch {
        &self.sample.inputs[0].2
    }

    fn gives_its_rows(&self) -> Result<()> {
        for division in [ALL_AT_ONCE, ONE_BY_ONE, SCATTERED, IN_PAIRS] {
            self.sample.compare(&self.run(self.rows(), division)?).map_err(Error::run)?;
        }
        Ok(())
    }

    /// A step that keeps state without saying so shows it once several instances share the rows.
    fn is_steady(&self) -> Result<()> {
        // Enough that the first thread can't have done all before the others start.
        const COPIES: usize = 400;
        let copies = Vec::from_iter((0..self.rows().rows() as u32).flat_map(|row| [row; COPIES]));
        let many = self.rows().take(&copies);
        if self.run(&many, ALL_AT_ONCE)? != self.run(&many, Division { threads: 4, batch_rows: 3 })? {
            return Err(Error::run(UNDECLARED_STATE));
        }
        Ok(())
    }

    fn takes_nulls(&self) -> Result<()> {
        for (index, column) in self.rows().columns.iter().enumerate() {
            self.survives(index, Array::nulls(column.column_type(), self.rows().rows()))?;
        }
        Ok(())
    }

    fn takes_broken_json(&self) -> Result<()> {
        for (index, column) in self.rows().columns.iter().enumerate() {
            if !matches!(column.column_type(), Type::Json | Type::String) {
                continue;
            }
            for text in BROKEN_DOCUMENTS {
                let mut builder = Builder::new(column.column_type()).unchecked();
                for _ in 0..self.rows().rows() {
                    builder.push(Value::String(text));
                }
                self.survives(index, builder.finish())?;
            }
        }
        Ok(())
    }

    /// Runs the step with one column replaced. Rejecting such rows is fine, but failing the job is not.
    fn survives(&self, index: usize, column: Array) -> Result<()> {
        let mut rows = self.rows().clone();
        rows.columns[index] = column;
        self.run(&rows, IN_PAIRS)?;
        Ok(())
    }

    fn run(&self, rows: &Batch, division: Division) -> Result<PortRows> {
        // The first plan only tells which ports there are to tap.
        let untapped = self.plan(rows, division, Vec::new())?;
        let mut taps = Vec::new();
        let mut receivers = Vec::new();
        for &port in untapped.steps().flat_map(|step| &step.ports) {
            let port = &untapped.ports[port];
            let (sender, batches) = channel();
            let receive = Box::new(move |batch| sender.send(batch).is_ok());
            taps.push(Tap { at: TapAt::Port(Some(port.label.clone())), columns: None, receive });
            receivers.push((port, batches));
        }
        let options = RunOptions { threads: division.threads, ..RunOptions::default() };
        if let Some(error) = crate::run(self.plan(rows, division, taps)?, &options).error {
            return Err(error);
        }
        let mut given = PortRows::new();
        for (port, batches) in receivers {
            let rows = batches.try_iter().flat_map(|batch| write_rows(&port.schema, &batch));
            given.push((port.name.clone(), rows.collect()));
        }
        Ok(given)
    }

    /// Plans a job of the step alone, whose inputs are fed from the example.
    fn plan(&self, main_rows: &Batch, division: Division, taps: Vec<Tap>) -> Result<Plan> {
        let mut step = self.sample.options.clone();
        step["name"] = "step".into();
        step["use"] = self.plugin.description.name.as_str().into();
        let mut inputs = Vec::new();
        let mut feeds = Vec::new();
        for (number, (option, schema, own_rows)) in self.sample.inputs.iter().enumerate() {
            let is_main = number == 0;
            let name = format!("input{number}");
            step[if is_main { "from" } else { option.as_str() }] = name.as_str().into();
            inputs.push(json!({ "name": name }));

            let rows = if is_main { main_rows } else { own_rows };
            let numbers = Vec::from_iter(0..rows.rows() as u32);
            let batches =
                Vec::from_iter(numbers.chunks(division.batch_rows).map(|chunk| Ok(rows.take(chunk))));
            feeds.push(Feed::Rows(schema.clone(), Box::new(batches.into_iter())));
        }
        let job = Job::from_json(json!({ "input": inputs, "step": [step], "rejects": {} }), self.options)?;
        job.plan(Wiring { feeds, taps, thorough: true, ..Wiring::default() })
    }
}
