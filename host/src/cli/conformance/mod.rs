//! `jsonmill plugin check`: a library's examples at several batch sizes and thread counts, and on
//! input that its author may not have thought of.

mod checklist;
mod child;
mod step;

use std::path::Path;

use checklist::Checklist;
pub use child::{VERDICT, supervise};
use jsonmill_runtime::connector::calls::Kind;
use jsonmill_runtime::driver::sample::Sample;
use jsonmill_runtime::driver::{Plugin, connector_checks};
use jsonmill_runtime::protocol::Description;
use jsonmill_sdk::Example;
use step::StepTrial;

use super::print;
use crate::{Error, JobOptions, Result};

/// Runs all checks in this process.
pub fn check(library: &Path, runs_effects: bool) -> Result<()> {
    let options = JobOptions {
        plugins: vec![library.to_owned()],
        no_builtin_plugins: true,
        only_given_plugins: true,
        ..JobOptions::default()
    };
    let plugins = plugins_in(library, &options)?;
    let mut checklist = Checklist::default();
    for plugin in plugins.iter().filter(|plugin| plugin.kind != Kind::Step) {
        check_connector(plugin, &mut checklist)?;
    }
    for plugin in plugins.iter().filter(|plugin| plugin.kind == Kind::Step) {
        check_has_examples(&plugin.description, library, &mut checklist)?;
        for example in &plugin.description.examples {
            let sample = sample_of(example, plugin)?;
            let options = JobOptions { shipped: sample.files.clone(), ..options.clone() };
            StepTrial { options: &options, plugin, sample: &sample }
                .run_checks(runs_effects, &mut checklist)?;
        }
    }

    let Checklist { passed, failed } = checklist;
    print(&format!("{passed} passed, {failed} failed\n"))?;
    if failed > 0 {
        return Err(Error::run(format!("{} fails {failed} of its checks", library.display())));
    }
    Ok(())
}

/// Those of a library, or of a folder of them. There must be one.
fn plugins_in(library: &Path, options: &JobOptions) -> Result<Vec<Plugin>> {
    let registry = options.registry(&[])?;
    if let Some(broken) = registry.broken.first() {
        let path = broken.library.display();
        return Err(Error::job(format!("can't load the plugin {path}: {}", broken.reason)));
    }
    let loaded = registry.entries().filter(|entry| entry.library.is_some());
    let plugins = Vec::from_iter(loaded.map(|entry| entry.plugin.clone()));
    if plugins.is_empty() {
        let problem = if library.is_dir() {
            "holds no plugin library; Cargo puts it in target/debug or target/release"
        } else {
            "registers no plugin"
        };
        return Err(Error::job(format!("{} {problem}", library.display())));
    }
    Ok(plugins)
}

fn sample_of(example: &Example, plugin: &Plugin) -> Result<Sample> {
    let name = &plugin.description.name;
    Sample::new(example).map_err(|error| Error::run(format!("{name}: a malformed example: {error}")))
}

fn check_connector(plugin: &Plugin, checklist: &mut Checklist) -> Result<()> {
    let Description { name, kind, examples, .. } = &plugin.description;
    // One that needs a server has no example that would run anywhere.
    if examples.is_empty() {
        return checklist.pass(&format!("{name} ({kind}): loads; it has no example to run"));
    }
    for example in examples {
        let sample = sample_of(example, plugin)?;
        for (what, check) in connector_checks::for_kind(plugin.kind) {
            let title = format!("{name}: {}: {what}", sample.title);
            checklist.run(&title, &|| check(plugin, &sample).map_err(Error::run))?;
        }
    }
    Ok(())
}

fn check_has_examples(step: &Description, library: &Path, checklist: &mut Checklist) -> Result<()> {
    let title = format!("{}: declares examples", step.name);
    if !step.examples.is_empty() {
        checklist.pass(&title)
    } else if crate::plugins::is_python(library) {
        // A function in Python can be called in a unit test, so it needs none.
        checklist.pass(&format!("{}: loads; it has no example to run", step.name))
    } else {
        checklist.run(&title, &|| Err(Error::run("pass some to `register!`: the checks start from them")))
    }
}
