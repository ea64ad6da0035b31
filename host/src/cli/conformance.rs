//! `jsonmill plugin check`: a library's examples at several batch sizes and thread counts, and on
//! input that its author may not have thought of.

use std::path::Path;
use std::process::Command;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use jsonmill_runtime::driver::sample_run::SampleRun;
use jsonmill_sdk::batch::{Array, Batch, Builder};
use jsonmill_sdk::connector::calls::Kind;
use jsonmill_sdk::driver::connector_checks;
use jsonmill_sdk::driver::sample::{Sample, UNDECLARED_STATE, write_rows};
use jsonmill_sdk::protocol::Description;
use jsonmill_sdk::{Type, Value};
use serde_json::json;

use super::{Session, print};

use crate::{Control, Error, Feed, Job, JobOptions, Result, RunOptions, Tap, TapAt, Wiring};

/// For all checks together, and for each one.
const TIME_LIMIT: Duration = Duration::from_secs(120);
const CHECK_LIMIT: Duration = Duration::from_secs(10);
/// The child adds this to its exit status, so that a plugin's own `exit(0)` is no success.
pub const VERDICT: u8 = 70;

/// Runs the checks in a child process, so that a crash is reported rather than shared.
pub fn supervise(library: &Path, runs_effects: bool, session: &Session) -> Result<()> {
    let failed = |error| Error::run(format!("can't start the checks: {error}"));
    let mut command = Command::new(std::env::current_exe().map_err(failed)?);
    if crate::plugins::VERBOSE.load(std::sync::atomic::Ordering::Relaxed) {
        command.arg("--verbose");
    }
    command.args(["plugin", "check", "--in-process"]);
    if runs_effects {
        command.arg("--effects");
    }
    if let Some(stdout) = crate::console::moved_stdout() {
        command.stdout(stdout.try_clone().map_err(failed)?);
    }
    let mut child = command.arg("--").arg(library).spawn().map_err(failed)?;
    let started = Instant::now();
    let problem = loop {
        match child.try_wait().map_err(failed)? {
            // The child has said why already.
            Some(status) => match status.code().map(|code| code - i32::from(VERDICT)) {
                Some(0) => return Ok(()),
                Some(1) => return Err(Error::run("")),
                Some(2) => return Err(Error::job("")),
                Some(_) => break format!("ended the process ({status})"),
                None => break format!("crashed ({status})"),
            },
            None if started.elapsed() < TIME_LIMIT && !session.control.is_cancelled() => {
                std::thread::sleep(Control::POLL)
            }
            None => {
                child.kill().and_then(|()| child.wait()).map_err(failed)?;
                session.control.check()?;
                break format!("gave no answer in {} s", TIME_LIMIT.as_secs());
            }
        }
    };
    print("\n")?;
    Err(Error::run(format!("{} {problem} while loading, or in the last check above", library.display())))
}

type Ports = Vec<(String, Vec<String>)>;

struct Trial<'a> {
    options: &'a JobOptions,
    plugin: &'a Description,
    sample: &'a Sample,
}

pub fn check(library: &Path, runs_effects: bool) -> Result<()> {
    let options = JobOptions {
        plugins: vec![library.to_owned()],
        no_builtin_plugins: true,
        only_given_plugins: true,
        ..JobOptions::default()
    };
    let registry = options.registry(&[])?;
    let plugins: Vec<_> =
        registry.entries().filter(|entry| entry.library.is_some()).map(|entry| &entry.plugin).collect();
    if let Some(broken) = registry.broken.first() {
        return Err(Error::job(format!(
            "can't load the plugin {}: {}",
            broken.library.display(),
            broken.reason
        )));
    } else if plugins.is_empty() {
        let problem = match library.is_dir() {
            true => "holds no plugin library; Cargo puts it in target/debug or target/release",
            false => "registers no plugin",
        };
        return Err(Error::job(format!("{} {problem}", library.display())));
    }
    let mut passed = 0;
    let mut failed = 0;
    let mut run = |title: String, check: &dyn Fn() -> Result<()>| {
        print(&format!("{title} ... "))?;
        let result = within_limit(&title, check);
        *if result.is_ok() { &mut passed } else { &mut failed } += 1;
        print(&result.map_or_else(|error| format!("FAILED\n  {error}\n"), |()| "ok\n".to_owned()))
    };
    for connector in plugins.iter().filter(|plugin| plugin.kind != Kind::Step) {
        let Description { name, kind, examples, .. } = &connector.description;
        // One that needs a server has no example that would run anywhere.
        if examples.is_empty() {
            run(format!("{name} ({kind}): loads; it has no example to run"), &|| Ok(()))?;
        }
        for example in examples {
            let sample = Sample::new(example)
                .map_err(|error| Error::run(format!("{name}: a malformed example: {error}")))?;
            for (what, check) in connector_checks::for_kind(connector.kind) {
                run(format!("{name}: {}: {what}", sample.title), &|| {
                    check(connector, &sample).map_err(Error::run)
                })?;
            }
        }
    }
    for step in plugins.iter().filter(|plugin| plugin.kind == Kind::Step) {
        let plugin = &step.description;
        let has_examples = || {
            (!plugin.examples.is_empty())
                .then_some(())
                .ok_or_else(|| Error::run("pass some to `register!`: the checks start from them"))
        };
        match plugin.examples.is_empty() && crate::plugins::is_python(library) {
            true => run(format!("{}: loads; it has no example to run", plugin.name), &|| Ok(()))?,
            false => run(format!("{}: declares examples", plugin.name), &has_examples)?,
        }
        for example in &plugin.examples {
            let sample = Sample::new(example)
                .map_err(|error| Error::run(format!("{}: a malformed example: {error}", plugin.name)))?;
            let options = JobOptions { shipped: sample.files.clone(), ..options.clone() };
            let trial = Trial { options: &options, plugin, sample: &sample };
            let rows = &sample.inputs[0].2;
            let mut run = |what: &str, check: &dyn Fn() -> Result<()>| {
                run(format!("{}: {}: {what}", plugin.name, sample.title), check)
            };
            let sample_run = SampleRun::new(step, &sample);
            // An example that can't be planned fails the first of the checks below.
            let layout = sample_run.plan().map(|planned| planned.layout().clone()).unwrap_or_default();
            if layout.has_effects && !runs_effects {
                run("is planned; it has effects, so only --effects runs it", &|| Ok(()))?;
                continue;
            }
            run("gives its rows", &|| {
                [(1, 1000), (1, 1), (4, 1), (2, 2)]
                    .iter()
                    .try_for_each(|&work| sample.compare(&trial.run(rows, work)?).map_err(Error::run))
            })?;
            if layout.saves_state {
                run("goes on from what it has saved", &|| sample_run.check_restarts().map_err(Error::run))?;
            }
            // This gives each row 400 times, which is too many requests for anyone's server.
            if !layout.has_effects {
                run("gives the same on any threads", &|| trial.is_steady(rows))?;
            }
            run("takes no rows", &|| trial.run(&rows.take(&[]), (2, 1)).map(drop))?;
            run("takes nulls", &|| {
                trial.survives(rows, |column| Some(Array::nulls(column.column_type(), rows.rows())))
            })?;
            run("takes broken JSON", &|| {
                ["{\"a\":", "", "[1,]x", "7"]
                    .iter()
                    .try_for_each(|text| trial.survives(rows, |column| filled(column, text)))
            })?;
        }
    }
    print(&format!("{passed} passed, {failed} failed\n"))?;
    if failed == 0 {
        Ok(())
    } else {
        Err(Error::run(format!("{} fails {failed} of its checks", library.display())))
    }
}

/// A plugin that loops can't be stopped, so the process ends.
fn within_limit(title: &str, check: &dyn Fn() -> Result<()>) -> Result<()> {
    let (done, waiting) = channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            if waiting.recv_timeout(CHECK_LIMIT) == Err(RecvTimeoutError::Timeout) {
                let _ = print("FAILED\n");
                super::tell(&format!("error: {title}: no answer in {} s\n", CHECK_LIMIT.as_secs()));
                signal_hook::low_level::exit(i32::from(VERDICT) + 1);
            }
        });
        let _done = done;
        check()
    })
}

/// A column of text or JSON like this one, with `text` in every row.
fn filled(column: &Array, text: &str) -> Option<Array> {
    let mut builder = Some(column.column_type())
        .filter(|to| matches!(to, Type::Json | Type::String))
        .map(Builder::new)?
        .unchecked();
    (0..column.0.rows).for_each(|_| _ = builder.push(Value::String(text)));
    Some(builder.finish())
}

impl Trial<'_> {
    fn run(&self, rows: &Batch, (threads, batch_rows): (usize, usize)) -> Result<Ports> {
        let job = |taps| {
            let mut step = self.sample.options.clone();
            let mut inputs = Vec::new();
            let mut feeds = Vec::new();
            (step["name"], step["use"], step["from"]) =
                ("step".into(), self.plugin.name.as_str().into(), "input0".into());
            for (number, (option, schema, own)) in self.sample.inputs.iter().enumerate() {
                let all = if number == 0 { rows } else { own };
                let name = format!("input{number}");
                let batches: Vec<_> = Vec::from_iter(0..all.rows() as u32)
                    .chunks(batch_rows)
                    .map(|rows| Ok(all.take(rows)))
                    .collect();
                feeds.push(Feed::Rows(schema.clone(), Box::new(batches.into_iter())));
                if number > 0 {
                    step[option] = name.as_str().into();
                }
                inputs.push(json!({ "name": name }));
            }
            let job =
                Job::from_json(json!({ "input": inputs, "step": [step], "rejects": {} }), self.options)?;
            job.plan(Wiring { feeds, taps, thorough: true, ..Wiring::default() })
        };
        let first = job(Vec::new())?;
        let ports = first.steps().flat_map(|step| step.ports.iter().map(|&port| &first.ports[port]));
        let (taps, receivers): (Vec<_>, Vec<_>) = ports
            .map(|port| {
                let (sender, batches) = channel();
                let receive = Box::new(move |batch| sender.send(batch).is_ok());
                (Tap { at: TapAt::Port(Some(port.label.clone())), columns: None, receive }, (port, batches))
            })
            .unzip();
        crate::run(job(taps)?, &RunOptions { threads, ..RunOptions::default() }).error.map_or(Ok(()), Err)?;
        Ok(receivers
            .into_iter()
            .map(|(port, batches)| {
                (
                    port.name.clone(),
                    batches.try_iter().flat_map(|batch| write_rows(&port.schema, &batch)).collect(),
                )
            })
            .collect())
    }

    /// A step that keeps state without saying so shows it once several instances share the rows.
    fn is_steady(&self, rows: &Batch) -> Result<()> {
        let many = rows.take(&Vec::from_iter((0..rows.rows() as u32).flat_map(|row| [row; 400])));
        match self.run(&many, (1, 1000))? == self.run(&many, (4, 3))? {
            true => Ok(()),
            false => Err(Error::run(UNDECLARED_STATE)),
        }
    }

    /// Rejecting such rows is fine, but failing the job is not.
    fn survives(&self, rows: &Batch, replace: impl Fn(&Array) -> Option<Array>) -> Result<()> {
        for (index, replaced) in
            rows.columns.iter().enumerate().filter_map(|(index, column)| Some((index, replace(column)?)))
        {
            let mut rows = rows.clone();
            rows.columns[index] = replaced;
            self.run(&rows, (2, 2))?;
        }
        Ok(())
    }
}
