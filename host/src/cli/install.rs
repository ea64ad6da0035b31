//! `plugin install` and `plugin remove`: the libraries in the user's own folder.

use std::env::consts::DLL_EXTENSION;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value as Json;

use super::{Session, conformance, tell};
use crate::optional_plugins::{OPTIONAL_PLUGINS, OptionalPlugin};
use crate::plugins::{PluginPaths, Registry, is_python, user_folder};
use crate::secrets::mask_credentials;
use crate::{Error, Result};

fn folder() -> Result<PathBuf> {
    user_folder().ok_or_else(|| Error::run("there is no data folder; set HOME or XDG_DATA_HOME"))
}

pub fn install(source: &str, names: &[String], session: &Session) -> Result<()> {
    let path = Path::new(source);
    let scratch = tempfile::tempdir().map_err(Error::spooling)?;
    let libraries = if OptionalPlugin::named(source).is_some() {
        let all = [&[source.to_owned()], names].concat();
        all.iter().map(|name| our_plugin(name, scratch.path())).collect::<Result<Vec<_>>>()?.concat()
    } else if is_python(path) {
        return Err(Error::job(
            "a Python file needs no installing; name it in a job's `plugins`, or in JSONMILL_PLUGIN_PATH",
        ));
    } else if path.is_file() {
        vec![path.to_owned()]
    } else if path.is_dir() {
        build(path, names, None)?
    } else if source.contains("://") || source.starts_with("git@") {
        let clone = scratch.path().join("clone");
        output_of(Command::new("git").args(["clone", "--quiet", "--depth=1", "--", source]).arg(&clone))?;
        build(&clone, names, None)?
    } else {
        let source = mask_credentials(source);
        let ours = optional_names();
        return Err(Error::job(format!("{source} is no library, folder or git URL, and none of {ours}")));
    };
    libraries.iter().try_for_each(|library| conformance::supervise(library, false, session))?;
    libraries.iter().try_for_each(|library| copy_in(library))
}

fn optional_names() -> String {
    Vec::from_iter(OPTIONAL_PLUGINS.iter().map(|plugin| plugin.name)).join(", ")
}

/// The library that was built with this binary, or else one from the sources that it was built from.
fn our_plugin(name: &str, scratch: &Path) -> Result<Vec<PathBuf>> {
    let Some(plugin) = OptionalPlugin::named(name) else {
        return Err(Error::job(format!("`{name}` is none of {}", optional_names())));
    };
    let binary = std::env::current_exe().map_err(Error::run)?;
    let beside = binary.with_file_name(plugin.library_name());
    let sources = plugin.folder_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join(".."));
    if beside.is_file() {
        Ok(vec![beside])
    } else if sources.is_dir() {
        build(&sources, &[], Some(&scratch.join("target")))
    } else {
        Err(Error::job(format!(
            "the sources of this jsonmill are not on this machine; run `jsonmill plugin install URL {name}` with its git URL or folder"
        )))
    }
}

fn output_of(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command
        .stderr(Stdio::inherit())
        .output()
        .map_err(|error| Error::run(format!("can't run {program}: {error}")))?;
    if !output.status.success() {
        return Err(Error::run(format!("{program} has failed")));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

fn build(folder: &Path, packages: &[String], target: Option<&Path>) -> Result<Vec<PathBuf>> {
    let mut cargo = Command::new("cargo");
    cargo.current_dir(folder).args([
        "build",
        "--release",
        "--lib",
        "--message-format=json-render-diagnostics",
    ]);
    cargo.args(target.iter().flat_map(|target| ["--target-dir".as_ref(), target.as_os_str()]));
    let is_ours =
        |name: &str| OptionalPlugin::named(name).is_some_and(|ours| ours.folder_in(folder).is_dir());
    cargo.args(
        packages
            .iter()
            .map(|name| format!("--package={}{name}", if is_ours(name) { "jsonmill-" } else { "" })),
    );
    let mut libraries = Vec::new();
    for message in output_of(&mut cargo)?.lines().filter_map(|line| line.parse::<Json>().ok()) {
        let is_library =
            message["target"]["crate_types"].as_array().is_some_and(|all| all.contains(&"cdylib".into()));
        let files =
            message["filenames"].as_array().into_iter().flatten().filter_map(Json::as_str).map(PathBuf::from);
        // What was only built as a dependency stays in `deps`.
        let is_wanted = |file: &PathBuf| {
            file.extension() == Some(DLL_EXTENSION.as_ref())
                && !file.parent().is_some_and(|parent| parent.ends_with("deps"))
        };
        libraries.extend(files.filter(|file| is_library && is_wanted(file)));
    }
    if libraries.is_empty() {
        return Err(Error::job("Cargo has built no plugin library; name the packages after the source"));
    }
    Ok(libraries)
}

/// By a rename, since a running job may have the old file mapped.
fn copy_in(library: &Path) -> Result<()> {
    let folder = folder()?;
    let installed = folder.join(library.file_name().unwrap_or_default()).with_extension(DLL_EXTENSION);
    let copy = || {
        fs::create_dir_all(&folder)?;
        let staged = tempfile::NamedTempFile::new_in(&folder)?;
        fs::copy(library, &staged)?;
        staged.persist(&installed).map_err(|failure| failure.error)
    };
    copy().map_err(|error| Error::writing(installed.display(), error))?;
    tell(&format!("Installed {}\n", installed.display()));
    Ok(())
}

/// A broken library has no plugins to name it by, so its file's name will do too.
pub fn remove(name: &str) -> Result<()> {
    let folder = folder()?;
    let paths = PluginPaths { searched: std::slice::from_ref(&folder), ..PluginPaths::default() };
    let registry = Registry::load(paths, false, Default::default())?;
    let with_plugin =
        registry.entries().filter(|entry| entry.name() == name).filter_map(|entry| entry.library.clone());
    let broken = registry.broken.iter().map(|broken| broken.library.clone());
    let mut libraries = Vec::from_iter(with_plugin.chain(broken.filter(|library| library.ends_with(name))));
    libraries.dedup();
    if libraries.is_empty() {
        return Err(Error::job(format!("no plugin `{name}` is installed in {}", folder.display())));
    }
    for library in libraries {
        // The registry has followed links, and what they lead to is not ours to remove.
        let files = fs::read_dir(&folder).into_iter().flatten().flatten().map(|entry| entry.path());
        for file in
            files.filter(|file| *file == library || file.canonicalize().is_ok_and(|real| real == library))
        {
            fs::remove_file(&file).map_err(|error| Error::writing(file.display(), error))?;
            tell(&format!("Removed {}\n", file.display()));
        }
    }
    Ok(())
}
