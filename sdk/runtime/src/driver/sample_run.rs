//! The smallest host: it runs one step on the rows of an example, for the test kit and the plugin's manual.

use super::sample::{Sample, write_rows};
use super::{Assembled, Downstream, Part, Plugin, Rejected, Rows};
use crate::batch::Schema;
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

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.ports.iter().map(|(name, _)| name.as_str())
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
}

/// Fails unless a run in batches of this size gives the example's rows.
pub fn check_sample(plugin: &Plugin, sample: &Sample, batch_rows: usize) -> Result<()> {
    let Ports { ports, warnings, .. } = run_sample(plugin, sample, batch_rows)?;
    let warnings: String = warnings.iter().map(|text| format!("\nwarning: {text}")).collect();
    sample.compare(&ports).map_err(|error| Error::fail(format!("{error}{warnings}")))
}

pub fn run_sample(plugin: &Plugin, sample: &Sample, batch_rows: usize) -> Result<Ports> {
    let inputs =
        sample.inputs.iter().map(|(name, schema, _)| Input { name: name.clone(), schema: schema.clone() });
    let request = Request { options: sample.options.clone(), inputs: inputs.collect(), ..Request::default() };
    let settings = Settings { shipped: sample.files.clone(), ..Settings::default() };
    let plan = plugin.plan(&request, &settings, true)?;
    let layout = plan.layout();
    let names = layout.ports.iter().map(|port| port.name.clone()).chain(["rejected".to_owned()]);
    let ports = Ports { ports: names.map(|name| (name, Vec::new())).collect(), ..Ports::default() };
    let mut inputs: Vec<_> = sample.inputs.iter().map(|(_, schema, batch)| (schema, batch)).collect();
    inputs.extend(layout.previews.then_some(inputs[0]));
    let schemas = inputs.iter().map(|(schema, _)| *schema).collect();
    let mut collector = Collector { layout, schemas, ports, failure: None };
    let is_shared = match layout.flow {
        Flow::EachRow => inputs.len() == 1,
        Flow::InOrder { .. } => false,
        Flow::EachRowSharingSides | Flow::LookingAhead { .. } | Flow::Merging { .. } => true,
    };
    let mut worker = plan.start()?;
    let mut earlier = Vec::new();
    for input in (1..inputs.len()).chain([0]) {
        let (_, all) = inputs[input];
        for rows in Vec::from_iter(0..all.rows() as u32).chunks(batch_rows) {
            if is_shared && rows[0] > 0 {
                earlier.push(std::mem::replace(&mut worker, plan.start()?));
            }
            let rows = Rows { input, batch: &all.take(rows), position: rows[0].into() };
            collector.call(|downstream| worker.process(rows, downstream))?;
        }
        if input > 0 {
            collector.call(|downstream| worker.end_input(input, downstream))?;
        }
    }
    collector.call(|downstream| worker.finish(downstream))?;
    earlier.iter_mut().chain([&mut worker]).try_for_each(|worker| worker.close())?;
    Ok(collector.ports)
}

struct Collector<'a> {
    layout: &'a Layout,
    /// By input.
    schemas: Vec<&'a Schema>,
    ports: Ports,
    failure: Option<Error>,
}

impl Collector<'_> {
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
