//! The `plugin` commands.

use std::collections::BTreeSet;

use super::args::PluginCommand;
use super::{Session, conformance, install, peek, print, scaffold};
use crate::plugins::{KnownPlugin, Registry, Role, checksum, is_python};
use crate::{Error, JobOptions, Result};

pub fn execute(command: PluginCommand, options: &JobOptions, session: &Session) -> Result<()> {
    match command {
        PluginCommand::List => list(&options.registry(&[])?),
        PluginCommand::Show { name } if is_python(name.as_ref()) => {
            let registry = Registry::of_files(&[name.into()])?;
            let own = registry.entries().filter(|entry| entry.library.is_some());
            print(
                &Vec::from_iter(own.map(|entry| jsonmill_runtime::driver::manual(&entry.plugin))).join("\n"),
            )
        }
        PluginCommand::Show { name } => show(&name, &options.registry(&[])?),
        PluginCommand::New { name, kind, python: true, .. } => scaffold::create_python(&name, &kind),
        PluginCommand::New { name, kind, sdk, .. } => scaffold::create(&name, &kind, sdk.as_deref()),
        PluginCommand::Install { source, names } => install::install(&source, &names, session),
        PluginCommand::Remove { name } => install::remove(&name),
        PluginCommand::Check { library, effects, in_process: true } => conformance::check(&library, effects),
        PluginCommand::Check { library, effects, .. } => conformance::supervise(&library, effects, session),
    }
}

fn list(registry: &Registry) -> Result<()> {
    let row = |entry: &KnownPlugin| {
        let plugin = &entry.plugin.description;
        let about = match (entry.problem(), entry.role()) {
            (Some(problem), _) => format!("broken: {problem}"),
            (None, Role::Step) => plugin.summary(),
            (None, _) => format!("({}) {}", plugin.kind, plugin.summary()),
        };
        vec![plugin.name.clone(), plugin.version.clone(), entry.origin(), about]
    };
    let broken = registry.broken.iter().map(|broken| {
        vec![
            "?".to_owned(),
            "?".to_owned(),
            broken.library.display().to_string(),
            format!("broken: {}", broken.reason),
        ]
    });
    print(&peek::align(registry.entries().map(row).chain(broken).collect(), "  "))?;
    list_hashes(registry)
}

/// Each file once, as `sha256sum` would print it.
fn list_hashes(registry: &Registry) -> Result<()> {
    let files = BTreeSet::from_iter(registry.entries().filter_map(|entry| entry.library.as_ref()));
    if !files.is_empty() {
        print("\nSHA-256, for `plugins = [{ path = .., sha256 = .. }]`:\n")?;
    }
    for file in files {
        let shown = file.display();
        let hash =
            checksum::sha256_of(file).map_err(|error| Error::run(format!("can't read {shown}: {error}")))?;
        print(&format!("{hash}  {shown}\n"))?;
    }
    Ok(())
}

fn show(name: &str, registry: &Registry) -> Result<()> {
    let named = registry.entries().filter(|entry| entry.name() == name);
    let manuals = Vec::from_iter(named.map(|entry| jsonmill_runtime::driver::manual(&entry.plugin)));
    if manuals.is_empty() {
        return Err(Error::job(registry.unknown(name, None)));
    }
    print(&manuals.join("\n"))
}
