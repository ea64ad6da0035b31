//! Runs a plugin of this crate in its unit tests: rows in, ports out, through the real boundary.

use std::sync::OnceLock;

use jsonmill_runtime::connector::calls::Kind;
pub use jsonmill_runtime::driver::format_checks::FileRead;
use jsonmill_runtime::driver::format_checks::{self, Portions};
use jsonmill_runtime::driver::sample::{Sample, UNDECLARED_STATE};
pub use jsonmill_runtime::driver::sample_run::Ports;
use jsonmill_runtime::driver::sample_run::SampleRun;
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
    SampleRun::new(find(name, Kind::Step)?, &Sample::new(example)?).run()
}

/// As [`run`], in a job with `[state]`. The step restores `saved`, and [`Ports::saved`] gives that for the next run.
pub fn run_with_state(name: &str, options: &str, rows: &str, saved: Option<&str>) -> Result<Ports> {
    let sample = Sample::new(&Example::new("", options).input(rows))?;
    let run = SampleRun::new(find(name, Kind::Step)?, &sample);
    SampleRun { has_state: true, saved: saved.map(str::to_owned), ..run }.run()
}

/// Runs the source `name` with options in TOML, from these positions on, and gives its rows as compact JSON objects.
pub fn read(name: &str, options: &str, positions: Positions) -> Result<Vec<String>> {
    let sample = Sample::new(&Example::new("", options))?;
    Ok(connector_checks::read(find(name, Kind::Source)?, &sample.options, positions)?.rows)
}

/// Reads one file with the format `name` and options in TOML. The error is what would fail the job.
pub fn read_format(name: &str, options: &str, file: impl AsRef<[u8]>) -> Result<FileRead> {
    let sample = Sample::new(&Example::new("", options))?;
    format_checks::read(find(name, Kind::Format)?, &sample.options, file.as_ref(), Portions::LARGE)
}

/// Writes the input rows of an example with the format `name` and the example's options, and gives the file.
pub fn write_format(name: &str, example: &Example) -> Result<Vec<u8>> {
    format_checks::write(find(name, Kind::Format)?, &Sample::new(example)?)
}

fn find(name: &str, kind: Kind) -> Result<&'static Plugin> {
    let plugins = linked_plugins()?.iter().filter(|plugin| plugin.kind == kind);
    plugins.clone().find(|plugin| plugin.description.name == name).ok_or_else(|| {
        let known = plugins.map(|plugin| &plugin.description.name);
        Error::fail(format!("no plugin `{name}` is registered{}", did_you_mean(name, known)))
    })
}

/// Runs every declared example of every plugin in this crate: its rows together, and then one by one,
/// each on a new clone unless the plan declares state. A step that saves its state is also restarted after each row,
/// and a source or sink meets a crash before and after a commit. A format also gets its file empty, and cut.
///
/// # Panics
/// If one fails, or if there is none.
#[track_caller]
pub fn examples() {
    let plugins = linked_plugins().unwrap_or_else(|error| panic!("{error}"));
    let has_example = plugins.iter().any(|plugin| !plugin.description.examples.is_empty());
    assert!(has_example, "no plugin here declares an example");
    for plugin in plugins {
        for example in &plugin.description.examples {
            if let Err(error) = check_example(plugin, example) {
                panic!("{}, example `{}`: {error}", plugin.description.name, example.title());
            }
        }
    }
}

fn check_example(plugin: &Plugin, example: &Example) -> Result<()> {
    let sample = Sample::new(example)?;
    for (what, check) in connector_checks::for_kind(plugin.kind) {
        check(plugin, &sample).map_err(|error| error.context(what))?;
    }
    if plugin.kind != Kind::Step {
        return Ok(());
    }
    let together = SampleRun::new(plugin, &sample);
    together.check()?;
    let one_by_one = SampleRun { batch_rows: 1, ..together.clone() };
    one_by_one.check().map_err(|error| Error::fail(format!("{error}\n{UNDECLARED_STATE}")))?;
    together.check_restarts()
}

fn linked_plugins() -> Result<&'static [Plugin]> {
    static PLUGINS: OnceLock<Result<Vec<Plugin>>> = OnceLock::new();
    PLUGINS.get_or_init(|| Plugin::list(linked_library())).as_deref().map_err(Error::clone)
}
