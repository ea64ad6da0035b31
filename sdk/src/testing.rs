//! Runs a plugin of this crate in its unit tests: rows in, ports out, through the real boundary.

use std::sync::OnceLock;

use crate::batch::Schema;
use crate::connector::Positions;
use crate::connector::calls::Kind;
use crate::driver::sample::{Sample, UNDECLARED_STATE, write_rows};
use crate::driver::{Assembled, Downstream, Part, Plugin, Rejected, Rows, connector_checks, linked_library};
use crate::protocol::{Input, Layout, Order, Request, Sharing};
use crate::{Error, Example, Result, Settings, did_you_mean};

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

/// Runs the plugin `name` with options in TOML on rows written as for an [`Example`].
///
/// The error is a refused plan or a failed run. Rejected rows are no error: see [`Ports::rows`].
pub fn run(name: &str, options: &str, rows: &str) -> Result<Ports> {
    run_example(name, &Example::new("", options).input(rows))
}

/// As [`run`], with the options and inputs of an example. Its outputs are not compared.
pub fn run_example(name: &str, example: &Example) -> Result<Ports> {
    run_sample(find(name, Kind::Step)?, &Sample::new(example)?, usize::MAX)
}

/// Runs the source `name` with options in TOML, from these positions on, and gives its rows as compact JSON objects.
pub fn read(name: &str, options: &str, positions: Positions) -> Result<Vec<String>> {
    let sample = Sample::new(&Example::new("", options))?;
    Ok(connector_checks::read(find(name, Kind::Source)?, &sample.options, positions)?.rows)
}

fn find(name: &str, kind: Kind) -> Result<&'static Plugin> {
    let plugins = linked_plugins()?.iter().filter(|plugin| plugin.kind == kind);
    plugins.clone().find(|plugin| plugin.description.name == name).ok_or_else(|| {
        let known = plugins.map(|plugin| &plugin.description.name);
        Error::fail(format!("no plugin `{name}` is registered{}", did_you_mean(name, known)))
    })
}

/// Runs every declared example of every plugin in this crate: its rows together, and then one by one,
/// each on a new clone unless the plan declares state. A source or sink also meets a crash before and after a commit.
///
/// # Panics
/// If one fails, or if there is none.
#[track_caller]
pub fn examples() {
    let plugins = linked_plugins().unwrap_or_else(|error| panic!("{error}"));
    let all = plugins
        .iter()
        .flat_map(|plugin| plugin.description.examples.iter().map(move |example| (plugin, example)));
    assert!(all.clone().next().is_some(), "no plugin here declares an example");
    for (plugin, example) in all.clone() {
        for (what, check) in connector_checks::for_kind(plugin.kind) {
            if let Err(error) = Sample::new(example).and_then(|sample| check(plugin, &sample)) {
                panic!("{}, example `{}`: {what}: {error}", plugin.description.name, example.title);
            }
        }
    }
    for (plugin, example) in all.filter(|(plugin, _)| plugin.kind == Kind::Step) {
        for (batch_rows, hint) in [(usize::MAX, ""), (1, UNDECLARED_STATE)] {
            let result = Sample::new(example).and_then(|sample| {
                let Ports { ports, warnings, .. } = run_sample(plugin, &sample, batch_rows)?;
                let warnings: String = warnings.iter().map(|text| format!("\nwarning: {text}")).collect();
                sample.compare(&ports).map_err(|error| Error::fail(format!("{error}{warnings}")))
            });
            if let Err(error) = result {
                panic!("{}, example `{}`: {error}\n{hint}", plugin.description.name, example.title);
            }
        }
    }
}

fn linked_plugins() -> Result<&'static [Plugin]> {
    static PLUGINS: OnceLock<Result<Vec<Plugin>>> = OnceLock::new();
    PLUGINS.get_or_init(|| Plugin::list(linked_library())).as_deref().map_err(Error::clone)
}

pub(crate) fn run_sample(plugin: &Plugin, sample: &Sample, batch_rows: usize) -> Result<Ports> {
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
    let is_shared = layout.sharing != Sharing::None || (layout.order == Order::RowWise && inputs.len() == 1);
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
