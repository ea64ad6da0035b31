//! Plugins in Python. Each is an ordinary step, source or sink of the SDK, which has Python processes do its work.
//!
//! From the bottom up: a `channel` carries messages, a `process` owns an interpreter, the `protocol` says what the
//! messages mean, and a `script` starts the processes that run one file. `step`, `source` and `sink` stand on these.
//! The other end is the Python files in this folder, which are built into the binary, so that users need no package.
//!
//! Processes are used in place of an embedded interpreter so that any Python will do, threads don't wait for its
//! lock, and a plugin that crashes or hangs can be ended.

mod channel;
mod listing;
mod process;
mod protocol;
mod script;
mod sink;
mod source;
mod step;
mod time_limit;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use jsonmill_runtime::connector::calls::Kind;
use jsonmill_runtime::driver::Plugin;
use jsonmill_runtime::protocol::Description;
use jsonmill_sdk::{Error, Result};
pub use listing::remove as forget_installed;
use script::{Launcher, Script};
use sink::PythonSink;
use source::PythonSource;
use step::PythonStep;
use time_limit::TimeLimit;

/// The plugins in a file. `python` runs them, unless the environment names another.
pub fn load(file: &Path, python: Option<&Path>, is_parallel: bool) -> Result<Vec<Plugin>> {
    let script = Script::read(interpreter(python), file)?;
    let descriptions = script.describe(is_parallel)?;
    plugins(script, descriptions)
}

/// As [`load`], for a file that every job sees and few use. It is run only once one of its plugins is planned.
pub fn load_installed(file: &Path, python: Option<&Path>) -> Result<Vec<Plugin>> {
    let script = Script::read(interpreter(python), file)?;
    if let Some(descriptions) = listing::read(file, script.source()) {
        return plugins(script, descriptions);
    }
    let descriptions = script.describe(false)?;
    listing::write(file, script.source(), &descriptions);
    plugins(script, descriptions)
}

fn plugins(script: Script, descriptions: Vec<Description>) -> Result<Vec<Plugin>> {
    if descriptions.is_empty() {
        return Err(Error::fail(
            "no function in it has `@jsonmill.step`, `@jsonmill.source` or `@jsonmill.sink`",
        ));
    }
    let script = Arc::new(script);
    Ok(descriptions.into_iter().map(|description| plugin(script.clone(), description)).collect())
}

fn interpreter(callers: Option<&Path>) -> PathBuf {
    if let Some(named) = std::env::var_os("JSONMILL_PYTHON")
        && !named.is_empty()
    {
        return named.into();
    }
    match callers {
        Some(python) => python.to_owned(),
        None => python_of_wheel().unwrap_or_else(|| "python3".into()),
    }
}

/// The Python of the environment that the wheel has put this command in. That need not be on the `PATH`: cron and
/// systemd name the command by its path, and pipx and uv link to it.
fn python_of_wheel() -> Option<PathBuf> {
    let command = std::env::current_exe().ok()?.canonicalize().ok()?;
    let python = command.with_file_name("python3");
    if !python.is_file() {
        return None;
    }
    // A command that was only copied beside a Python, as to /usr/bin, has no package there.
    let environment = command.parent()?.parent()?;
    for folder in std::fs::read_dir(environment.join("lib")).ok()?.flatten() {
        if folder.path().join("site-packages/jsonmill").is_dir() {
            return Some(python);
        }
    }
    None
}

fn plugin(script: Arc<Script>, mut description: Description) -> Plugin {
    let kind = description.kind.clone();
    let name = description.name.clone();
    let launcher =
        move |options, job_folder: &Path| Launcher::new(script.clone(), &kind, &name, options, job_folder);
    match Kind::named(&description.kind) {
        Some(Kind::Source) => {
            TimeLimit::offer_in(&mut description.options);
            Plugin::of_source(description, move |mut options, plan| {
                let time_limit = TimeLimit::take_from(&mut options)?;
                PythonSource::new(launcher(options, plan.settings().job_folder())?, time_limit, plan)
            })
        }
        Some(Kind::Sink) => {
            TimeLimit::offer_in(&mut description.options);
            Plugin::of_sink(description, move |mut options, plan| {
                let time_limit = TimeLimit::take_from(&mut options)?;
                PythonSink::new(launcher(options, plan.settings().job_folder())?, time_limit, plan)
            })
        }
        _ => Plugin::of_step(description, move |options, plan| {
            PythonStep::new(launcher(options, plan.settings().job_folder())?, plan)
        }),
    }
}
