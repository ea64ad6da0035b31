//! Runs a plugin of this crate in its unit tests: rows in, ports out, through the real boundary.

use std::sync::OnceLock;

use abi_stable::sabi_trait::TD_Opaque;
use abi_stable::std_types::RStr;
use jsonmill_abi::{self as abi, Delivery, HostMut, PartsRef};

use crate::host::protocol::{Input, Order, Request};
use crate::host::sample::{Sample, UNDECLARED_STATE, write_rows};
use crate::host::{Batch, Plugin, Rejected, StepPlan, linked_library};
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
    let plugins = linked_plugins()?;
    let plugin = plugins.iter().find(|plugin| plugin.description.name == name).ok_or_else(|| {
        let known = plugins.iter().map(|plugin| &plugin.description.name);
        Error::fail(format!("no plugin `{name}` is registered{}", did_you_mean(name, known)))
    })?;
    run_sample(plugin, &Sample::new(example)?, usize::MAX)
}

/// Runs every declared example of every plugin in this crate: its rows together, and then one by one,
/// each on a new clone unless the plan declares state.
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
    for (plugin, example) in all {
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

fn run_sample(plugin: &Plugin, sample: &Sample, batch_rows: usize) -> Result<Ports> {
    let inputs =
        sample.inputs.iter().map(|(name, schema, _)| Input { name: name.clone(), schema: schema.clone() });
    let mut plan = plugin
        .plan(&Request { options: sample.options.clone(), inputs: inputs.collect() }, &Settings::default())?;
    plan.thorough = true;
    let names = plan.layout.ports.iter().map(|port| port.name.clone()).chain(["rejected".to_owned()]);
    let ports = Ports { ports: names.map(|name| (name, Vec::new())).collect(), ..Ports::default() };
    let main = &sample.inputs[0].2;
    let pieces: Vec<_> =
        Vec::from_iter(0..main.rows() as u32).chunks(batch_rows).map(|rows| main.take(rows)).collect();
    let sides = sample.inputs.iter().map(|input| &input.2).enumerate().skip(1);
    let is_shared = plan.layout.order == Order::RowWise && sample.inputs.len() == 1;
    let mut host = Collector { plan: &plan, from: None, ports, failure: None };
    let mut worker = plan.start()?;
    for (call, (input, batch)) in sides.chain(pieces.iter().map(|piece| (0, piece))).enumerate() {
        if is_shared && call > 0 {
            host.call(|_| worker.close())?;
            worker = plan.start()?;
        }
        host.from = Some((input, batch));
        host.call(|host| worker.process(input as u32, &plan.select(input, batch), host))?;
        if input > 0 {
            host.call(|host| worker.end_input(input as u32, host))?;
        }
    }
    host.from = None;
    host.call(|host| worker.finish(host))?;
    host.call(|_| worker.close())?;
    Ok(host.ports)
}

struct Collector<'a> {
    plan: &'a StepPlan,
    from: Option<(usize, &'a Batch)>,
    ports: Ports,
    failure: Option<Error>,
}

impl Collector<'_> {
    fn call(&mut self, call: impl FnOnce(HostMut<'_>) -> Delivery) -> Result<()> {
        let delivery = call(HostMut::from_ptr(&mut *self, TD_Opaque));
        self.failure.take().map_or_else(|| self.collect(delivery), Err)
    }

    fn collect(&mut self, delivery: Delivery) -> Result<()> {
        let assembled = self.plan.assemble(delivery, self.from)?;
        for (port, batch) in assembled.ports {
            self.ports.ports[port].1.extend(write_rows(&self.plan.layout.ports[port].schema(), &batch));
        }
        if let (Some(rejected), Some((input, _))) = (assembled.rejected, self.from) {
            let codes = (0..rejected.rows.rows()).filter_map(|row| rejected.codes.get(row).text());
            self.ports.codes.extend(codes.map(String::from));
            let input = &self.plan.inputs[input];
            let rows = write_rows(&Rejected::schema(input), &rejected.into_batch(input));
            self.ports.ports[self.plan.layout.ports.len()].1.extend(rows);
        }
        self.ports.warnings.extend(assembled.notes.warnings.into_iter().map(|warning| warning.message));
        self.ports.notes.extend(assembled.notes.remarks);
        self.ports.dropped += assembled.notes.dropped;
        assembled.notes.failure.map_or(Ok(()), |failure| Err(Error(Box::new(failure))))
    }
}

impl abi::Host for Collector<'_> {
    fn level(&self) -> u32 {
        abi::LEVEL
    }

    fn settings(&self) -> RStr<'_> {
        self.plan.settings.as_rstr()
    }

    fn is_cancelled(&self) -> bool {
        self.failure.is_some()
    }

    fn emit(&mut self, delivery: Delivery) -> bool {
        self.collect(delivery).map_err(|error| self.failure = Some(error)).is_ok()
    }

    fn run_parts(&mut self, count: u64, parts: PartsRef<'_>) -> bool {
        let result = (0..count).try_for_each(|index| self.call(|host| parts.run(index, host)));
        result.map_err(|error| self.failure = Some(error)).is_ok()
    }
}
