//! The smallest host: it runs one step on the rows of an example, for the test kit and the plugin's manual.

use super::sample::{Sample, write_rows};
use super::{Assembled, Downstream, Part, Planned, Plugin, Rejected, Rows, Worker};
use crate::batch::{Batch, Schema};
use crate::protocol::{Flow, Input, Layout, Request};
use crate::{Error, Result, Settings, did_you_mean};

/// What a run gave.
#[derive(Clone, Debug, Default)]
pub struct Ports {
    ports: Vec<(String, Vec<String>)>,
    codes: Vec<String>,
    warnings: Vec<String>,
    notes: Vec<String>,
    dropped: u64,
    saved: Option<String>,
}

impl Ports {
    /// The rows that left by a port, `rejected` too, each as a compact JSON object.
    ///
    /// # Panics
    /// If the step has no such port.
    #[track_caller]
    pub fn rows(&self, port: &str) -> &[String] {
        match self.ports.iter().find(|known| known.0 == port) {
            Some(known) => &known.1,
            None => {
                panic!("unknown port `{port}`{}", did_you_mean(port, self.ports.iter().map(|known| &known.0)))
            }
        }
    }

    /// The `error_code` of each rejected row.
    pub fn reject_codes(&self) -> &[String] {
        &self.codes
    }

    /// The warnings' messages.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The notes' messages.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// How many rows were counted as dropped.
    pub fn dropped(&self) -> u64 {
        self.dropped
    }

    /// The JSON that the step has saved, if it ran as in a job with `[state]`.
    pub fn saved(&self) -> Option<&str> {
        self.saved.as_deref()
    }
}

/// How often a row is tried again, as in a job that doesn't say. Nothing waits between the tries.
const RETRIES: u32 = 5;

/// How a step is run on the rows of an example.
#[derive(Clone)]
pub struct SampleRun<'a> {
    pub plugin: &'a Plugin,
    pub sample: &'a Sample,
    pub batch_rows: usize,
    /// Runs it as in a job with `[state]`, so that it saves at the end.
    pub has_state: bool,
    /// What it restores.
    pub saved: Option<String>,
}

impl<'a> SampleRun<'a> {
    /// All rows in one batch, in a job without `[state]`.
    pub fn new(plugin: &'a Plugin, sample: &'a Sample) -> Self {
        SampleRun { plugin, sample, batch_rows: usize::MAX, has_state: false, saved: None }
    }

    pub fn plan(&self) -> Result<Box<dyn Planned>> {
        let mut request = Request {
            options: self.sample.options.clone(),
            has_state: self.has_state,
            saved: self.saved.clone(),
            ..Request::default()
        };
        for (name, schema, _) in &self.sample.inputs {
            request.inputs.push(Input { name: name.clone(), schema: schema.clone() });
        }
        let settings = Settings { shipped: self.sample.files.clone(), ..Settings::default() };
        self.plugin.plan(&request, &settings, true)
    }

    pub fn run(&self) -> Result<Ports> {
        self.run_on(self.main_rows(), Ending::Finish)
    }

    /// Fails unless it gives the example's rows.
    pub fn check(&self) -> Result<()> {
        self.compare(&self.run()?)
    }

    /// Fails unless a step that saves its state gives the example's rows, though it is killed after each row's
    /// commit and goes on from what it has saved.
    pub fn check_restarts(&self) -> Result<()> {
        if !self.plan()?.layout().saves_state {
            return Ok(());
        }
        let rows = self.main_rows();
        let mut next = SampleRun { has_state: true, ..self.clone() };
        let mut runs = Vec::new();
        for row in 0..rows.rows() as u32 {
            let given = next.run_on(&rows.take(&[row]), Ending::Kill)?;
            if given.saved.is_none() {
                // A job would warn that the step starts afresh, so there is no promise to check.
                return Ok(());
            }
            next.saved.clone_from(&given.saved);
            runs.push(given);
        }
        // The example also lists what the step writes when its input ends for good.
        next.has_state = false;
        runs.push(next.run_on(&rows.take(&[]), Ending::Finish)?);

        let mut all = runs.remove(0);
        for run in runs {
            for ((_, rows), (_, more)) in all.ports.iter_mut().zip(run.ports) {
                rows.extend(more);
            }
        }
        self.compare(&all).map_err(|error| Error::fail(format!("{error}\n{INCOMPLETE_SAVE}")))
    }

    fn main_rows(&self) -> &'a Batch {
        &self.sample.inputs[0].2
    }

    fn compare(&self, given: &Ports) -> Result<()> {
        let Err(difference) = self.sample.compare(&given.ports) else { return Ok(()) };
        let mut message = difference.to_string();
        for warning in &given.warnings {
            message += &format!("\nwarning: {warning}");
        }
        Err(Error::fail(message))
    }

    fn run_on(&self, main_rows: &Batch, ending: Ending) -> Result<Ports> {
        let plan = self.plan()?;
        let layout = plan.layout();
        let mut inputs = Vec::from_iter(self.sample.inputs.iter().map(|(_, schema, batch)| (schema, batch)));
        inputs[0].1 = main_rows;
        if layout.previews {
            inputs.push(inputs[0]);
        }
        let mut collector = Collector::new(layout, inputs.iter().map(|(schema, _)| *schema).collect());
        // Each batch then gets a new clone, which shows any state that the plan has left undeclared.
        let is_shared = match layout.flow {
            Flow::EachRow => inputs.len() == 1,
            Flow::InOrder { .. } => false,
            Flow::EachRowSharingSides | Flow::LookingAhead { .. } | Flow::Merging { .. } => true,
        };
        let mut worker = plan.start()?;
        let mut earlier_workers = Vec::new();
        // The main input, which is number 0, flows last.
        for input in (1..inputs.len()).chain([0]) {
            let (_, all) = inputs[input];
            for rows in Vec::from_iter(0..all.rows() as u32).chunks(self.batch_rows) {
                if is_shared && rows[0] > 0 {
                    earlier_workers.push(std::mem::replace(&mut worker, plan.start()?));
                }
                let rows = Rows { input, batch: &all.take(rows), position: rows[0].into() };
                collector.process(&mut *worker, rows)?;
            }
            if input > 0 {
                collector.call(|downstream| worker.end_input(input, downstream))?;
            }
        }
        if ending == Ending::Finish {
            collector.call(|downstream| worker.finish(downstream))?;
        }
        if self.has_state && layout.saves_state {
            collector.ports.saved = worker.save()?;
        }
        for worker in earlier_workers.iter_mut().chain([&mut worker]) {
            worker.close()?;
        }
        Ok(collector.ports)
    }
}

const INCOMPLETE_SAVE: &str = "the rows differ once the step is restarted after each of them; its `save` must \
    give all that it remembers, and its `plan` must start from `plan.restored()`";

#[derive(Clone, Copy, PartialEq)]
enum Ending {
    /// The input ends.
    Finish,
    /// The run is killed just after a commit.
    Kill,
}

/// Stands in for the rest of the job, and writes down what the step gives.
struct Collector<'a> {
    layout: &'a Layout,
    /// By input.
    schemas: Vec<&'a Schema>,
    ports: Ports,
    failure: Option<Error>,
}

impl<'a> Collector<'a> {
    fn new(layout: &'a Layout, schemas: Vec<&'a Schema>) -> Self {
        let names = layout.ports.iter().map(|port| port.name.as_str()).chain(["rejected"]);
        let ports =
            Ports { ports: names.map(|name| (name.to_owned(), Vec::new())).collect(), ..Ports::default() };
        Collector { layout, schemas, ports, failure: None }
    }

    /// Gives the step some rows, and again those that meet a fault which may pass.
    fn process(&mut self, worker: &mut dyn Worker, rows: Rows<'_>) -> Result<()> {
        let mut rows_done = 0;
        let mut retries = 0;
        loop {
            let batch = &rows.batch.skip(rows_done);
            let rest = Rows { batch, position: rows.position + rows_done as u64, ..rows };
            let mut retry = None;
            self.call(|downstream| {
                let mut given = worker.process(rest, downstream)?;
                retry = given.take_retry();
                Ok(given)
            })?;
            let Some(retry) = retry else { return Ok(()) };
            if retry.row > 0 || retry.error.0.has_progressed {
                retries = 0;
            }
            if retries == RETRIES {
                return Err(retry.error);
            }
            retries += 1;
            rows_done += retry.row;
        }
    }

    fn call(&mut self, call: impl FnOnce(&mut dyn Downstream) -> Result<Assembled>) -> Result<()> {
        let given = call(self);
        self.failure.take().map_or_else(|| self.collect(given?), Err)
    }

    fn collect(&mut self, assembled: Assembled) -> Result<()> {
        for (port, batch) in assembled.ports {
            self.ports.ports[port].1.extend(write_rows(&self.layout.ports[port].schema(), &batch));
        }
        if let Some(rejected) = assembled.rejected {
            let codes = (0..rejected.rows.rows()).filter_map(|row| rejected.codes.get(row).text());
            self.ports.codes.extend(codes.map(String::from));
            let input = self.schemas[rejected.input];
            let rows = write_rows(&Rejected::schema(input), &rejected.into_batch(input));
            self.ports.ports[self.layout.ports.len()].1.extend(rows);
        }
        self.ports.warnings.extend(assembled.notes.warnings.into_iter().map(|warning| warning.message));
        self.ports.notes.extend(assembled.notes.remarks);
        self.ports.dropped += assembled.notes.dropped;
        assembled.notes.failure.map_or(Ok(()), |failure| Err(Error(Box::new(failure))))
    }
}

impl Downstream for Collector<'_> {
    fn is_cancelled(&self) -> bool {
        self.failure.is_some()
    }

    fn emit(&mut self, rows: Result<Assembled>) -> bool {
        rows.and_then(|rows| self.collect(rows)).map_err(|error| self.failure = Some(error)).is_ok()
    }

    fn run_parts(&mut self, count: u64, part: Part<'_>) -> bool {
        let result = (0..count).try_for_each(|index| self.call(|downstream| part(index, downstream)));
        result.map_err(|error| self.failure = Some(error)).is_ok()
    }
}
