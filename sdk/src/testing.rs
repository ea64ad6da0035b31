//! Runs a plugin of this crate in its unit tests: rows in, ports out, through the real boundary.

use std::sync::OnceLock;

use jsonmill_runtime::connector::calls::Kind;
use jsonmill_runtime::driver::sample::{Sample, UNDECLARED_STATE};
pub use jsonmill_runtime::driver::sample_run::Ports;
use jsonmill_runtime::driver::sample_run::{check_sample, run_sample};
use jsonmill_runtime::driver::{Plugin, connector_checks, linked_library};

use crate::connector::Positions;
use crate::{Error, Example, Result, did_you_mean};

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
                panic!("{}, example `{}`: {what}: {error}", plugin.description.name, example.title());
            }
        }
    }
    for (plugin, example) in all.filter(|(plugin, _)| plugin.kind == Kind::Step) {
        for (batch_rows, hint) in [(usize::MAX, ""), (1, UNDECLARED_STATE)] {
            let result = Sample::new(example).and_then(|sample| check_sample(plugin, &sample, batch_rows));
            if let Err(error) = result {
                panic!("{}, example `{}`: {error}\n{hint}", plugin.description.name, example.title());
            }
        }
    }
}

fn linked_plugins() -> Result<&'static [Plugin]> {
    static PLUGINS: OnceLock<Result<Vec<Plugin>>> = OnceLock::new();
    PLUGINS.get_or_init(|| Plugin::list(linked_library())).as_deref().map_err(Error::clone)
}
