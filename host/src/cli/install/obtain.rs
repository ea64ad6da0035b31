//! From what `plugin install` was given to the files to install: by cloning, building or copying.

use std::env::consts::DLL_EXTENSION;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value as Json;

use crate::cli::tell;
use crate::optional_plugins::{OPTIONAL_PLUGINS, OptionalPlugin};
use crate::plugins::{Registry, is_python};
use crate::secrets::mask_credentials;
use crate::{Error, Result};

/// `names` choose among a folder's packages or Python files. The files may lie in `scratch`.
pub fn plugin_files(source: &str, names: &[String], scratch: &Path) -> Result<Vec<PathBuf>> {
    let path = Path::new(source);
    if OptionalPlugin::named(source).is_some() {
        let mut libraries = our_plugin(source, scratch)?;
        for name in names {
            libraries.extend(our_plugin(name, scratch)?);
        }
        Ok(libraries)
    } else if path.is_file() && is_python(path) {
        Ok(vec![copy_alone(path, scratch)?])
    } else if path.is_file() {
        Ok(vec![path.to_owned()])
    } else if path.is_dir() {
        from_folder(path, names, scratch)
    } else if source.contains("://") || source.starts_with("git@") {
        from_folder(&clone(source, scratch)?, names, scratch)
    } else {
        let source = mask_credentials(source);
        let ours = optional_names();
        Err(Error::job(format!("{source} is no library, Python file, folder or git URL, and none of {ours}")))
    }
}

fn optional_names() -> String {
    Vec::from_iter(OPTIONAL_PLUGINS.iter().map(|plugin| plugin.name)).join(", ")
}

/// Nothing if it is built in. Otherwise the library that was built with this binary, or else one from the sources
/// that the binary was built from.
fn our_plugin(name: &str, scratch: &Path) -> Result<Vec<PathBuf>> {
    let Some(plugin) = OptionalPlugin::named(name) else {
        return Err(Error::job(format!("`{name}` is none of {}", optional_names())));
    };
    if plugin.is_built_in() {
        tell(&format!("`{name}` is built into this jsonmill, so there is nothing to install\n"));
        return Ok(Vec::new());
    }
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

/// `source` is a git URL, with an optional `#TAG`, which may also name a branch.
fn clone(source: &str, scratch: &Path) -> Result<PathBuf> {
    let mut git = Command::new("git");
    git.args(["-c", "advice.detachedHead=false", "clone", "--quiet", "--depth=1"]);
    let url = match source.rsplit_once('#') {
        Some((_, "")) => return Err(Error::job("a tag must follow the `#` of a git URL")),
        Some((url, tag)) => {
            git.arg(format!("--branch={tag}"));
            url
        }
        None => source,
    };
    let folder = scratch.join("clone");
    output_of(git.args(["--", url]).arg(&folder))?;
    Ok(folder)
}

fn from_folder(folder: &Path, names: &[String], scratch: &Path) -> Result<Vec<PathBuf>> {
    let is_our_checkout = OPTIONAL_PLUGINS.iter().any(|ours| ours.folder_in(folder).is_dir());
    if is_our_checkout && names.is_empty() {
        return Err(Error::job(format!("name the plugins after the source, from {}", optional_names())));
    }
    let (python_names, packages): (Vec<String>, Vec<String>) =
        names.iter().cloned().partition(|name| is_python(name.as_ref()));
    let mut python_files = Vec::from_iter(python_names.iter().map(|name| folder.join(name)));
    if names.is_empty() && !folder.join("Cargo.toml").exists() {
        python_files = python_plugins_in(folder)?;
    }
    let mut files = Vec::new();
    if python_files.is_empty() || !packages.is_empty() {
        files = build(folder, &packages, None)?;
    }
    for file in &python_files {
        files.push(copy_alone(file, scratch)?);
    }
    Ok(files)
}

/// It goes by their text, since other scripts, such as a `setup.py`, must not be run.
fn python_plugins_in(folder: &Path) -> Result<Vec<PathBuf>> {
    const DECORATORS: [&str; 3] = ["@jsonmill.step", "@jsonmill.source", "@jsonmill.sink"];
    let unreadable = |error| Error::job(format!("can't read {}: {error}", folder.display()));
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).map_err(unreadable)? {
        let file = entry.map_err(unreadable)?.path();
        if is_python(&file) && file.is_file() {
            let bytes = fs::read(&file).map_err(unreadable)?;
            let declares = |line: &str| DECORATORS.iter().any(|decorator| line.starts_with(decorator));
            if String::from_utf8_lossy(&bytes).lines().any(declares) {
                files.push(file);
            }
        }
    }
    if files.is_empty() {
        return Err(Error::job(
            "there is no Cargo.toml at its top, and no Python file with `@jsonmill.step`, `.source` or `.sink`; \
             name the files after the source",
        ));
    }
    files.sort();
    Ok(files)
}

/// A Python file is installed without its neighbours, so it must pass its checks without them.
fn copy_alone(file: &Path, scratch: &Path) -> Result<PathBuf> {
    let folder = tempfile::tempdir_in(scratch).map_err(Error::spooling)?.keep();
    let copy = folder.join(file.file_name().unwrap_or_default());
    fs::copy(file, &copy).map_err(|error| Error::job(format!("can't read {}: {error}", file.display())))?;
    // Python's own error would send the user looking for a missing package.
    if Registry::of_files(std::slice::from_ref(&copy)).is_err()
        && Registry::of_files(&[file.to_owned()]).is_ok()
    {
        return Err(Error::job(format!(
            "{} needs other files of its folder, such as a module that it imports, and would be installed alone; \
             move their code into it or into an installed package, or list it in a job's `plugins`",
            file.file_name().unwrap_or_default().display()
        )));
    }
    Ok(copy)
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
    cargo.current_dir(folder);
    cargo.args(["build", "--release", "--lib", "--message-format=json-render-diagnostics"]);
    if let Some(target) = target {
        cargo.arg("--target-dir").arg(target);
    }
    for name in packages {
        // In a checkout of jsonmill, users name our plugins without their packages' prefix.
        let is_ours = OptionalPlugin::named(name).is_some_and(|ours| ours.folder_in(folder).is_dir());
        let prefix = if is_ours { "jsonmill-" } else { "" };
        cargo.arg(format!("--package={prefix}{name}"));
    }
    let mut libraries = Vec::new();
    for line in output_of(&mut cargo)?.lines() {
        // A build script may print lines of its own.
        if let Ok(message) = line.parse() {
            libraries.extend(built_libraries(&message));
        }
    }
    if libraries.is_empty() {
        return Err(Error::job("Cargo has built no plugin library; name the packages after the source"));
    }
    Ok(libraries)
}

/// The plugin libraries that one of Cargo's messages reports.
fn built_libraries(message: &Json) -> Vec<PathBuf> {
    let crate_types = message["target"]["crate_types"].as_array();
    if !crate_types.is_some_and(|types| types.contains(&"cdylib".into())) {
        return Vec::new();
    }
    let mut libraries = Vec::new();
    for name in message["filenames"].as_array().into_iter().flatten().filter_map(Json::as_str) {
        let file = PathBuf::from(name);
        // What was only built as a dependency stays in `deps`.
        let is_dependency = file.parent().is_some_and(|parent| parent.ends_with("deps"));
        if file.extension() == Some(DLL_EXTENSION.as_ref()) && !is_dependency {
            libraries.push(file);
        }
    }
    libraries
}
