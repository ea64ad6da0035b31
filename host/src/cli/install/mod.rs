//! `plugin install` and `plugin remove`: the libraries and Python files in the user's own folder.

mod obtain;

use std::env::consts::DLL_EXTENSION;
use std::fs;
use std::path::{Path, PathBuf};

use super::{Session, conformance, tell};
use crate::plugins::{PluginPaths, Registry, is_python, user_folder};
use crate::{Error, Result};

fn installed_folder() -> Result<PathBuf> {
    user_folder().ok_or_else(|| Error::run("there is no data folder; set HOME or XDG_DATA_HOME"))
}

/// Nothing is installed unless all files pass their checks.
pub fn install(source: &str, names: &[String], session: &Session) -> Result<()> {
    let scratch = tempfile::tempdir().map_err(Error::spooling)?;
    let files = obtain::plugin_files(source, names, scratch.path())?;
    for file in &files {
        conformance::supervise(file, false, session)?;
    }
    let folder = installed_folder()?;
    for file in &files {
        if is_python(file) {
            install_python(file, &folder)?;
        } else {
            copy_in(file, &folder.join(file.file_name().unwrap_or_default()).with_extension(DLL_EXTENSION))?;
        }
    }
    Ok(())
}

fn installed_plugins(folder: &Path) -> Result<Registry> {
    let searched = if folder.exists() { vec![folder.to_owned()] } else { Vec::new() };
    Registry::load(PluginPaths { searched: &searched, ..PluginPaths::default() }, false, Default::default())
}

/// Unrelated files are often both called `steps.py`, so it is a file's plugins that say which one it replaces.
fn install_python(file: &Path, folder: &Path) -> Result<()> {
    let new = Registry::of_files(&[file.to_owned()])?;
    let installed = installed_plugins(folder)?;
    let mut replaced = Vec::new();
    for old in installed.entries() {
        let Some(old_file) = &old.library else { continue };
        let is_renewed = new.entries().any(|plugin| {
            plugin.library.is_some() && plugin.name() == old.name() && plugin.role() == old.role()
        });
        if is_python(old_file) && is_renewed {
            replaced.extend(names_in(folder, old_file));
        }
    }
    replaced.sort();
    replaced.dedup();

    let target = replaced.pop().unwrap_or_else(|| free_name(folder, file));
    copy_in(file, &target)?;
    for old_file in &replaced {
        remove_file(old_file)?;
    }
    // This notes the new file's plugins, so that no job has to run it to learn them.
    installed_plugins(folder).map(drop)
}

fn free_name(folder: &Path, python_file: &Path) -> PathBuf {
    let stem = python_file.file_stem().unwrap_or_default().display();
    let mut path = folder.join(format!("{stem}.py"));
    let mut number = 1;
    while path.exists() {
        number += 1;
        path = folder.join(format!("{stem}_{number}.py"));
    }
    path
}

/// By a rename, since a running job may have the old file mapped.
fn copy_in(file: &Path, target: &Path) -> Result<()> {
    let folder = target.parent().unwrap_or(Path::new(""));
    let copy = || {
        fs::create_dir_all(folder)?;
        // Closed, since Windows copies onto no open file.
        let staged = tempfile::NamedTempFile::new_in(folder)?.into_temp_path();
        fs::copy(file, &staged)?;
        staged.persist(target).map_err(|failure| failure.error)
    };
    copy().map_err(|error| Error::writing(target.display(), error))?;
    tell(&format!("Installed {}\n", target.display()));
    Ok(())
}

/// A broken file has no plugins to name it by, so its own name will do too.
pub fn remove(name: &str) -> Result<()> {
    let folder = installed_folder()?;
    let installed = installed_plugins(&folder)?;
    let mut files = Vec::new();
    for plugin in installed.entries() {
        if let Some(file) = &plugin.library
            && (plugin.name() == name || file.ends_with(name))
        {
            files.extend(names_in(&folder, file));
        }
    }
    for broken in &installed.broken {
        if broken.library.ends_with(name) {
            files.extend(names_in(&folder, &broken.library));
        }
    }
    files.sort();
    files.dedup();
    if files.is_empty() {
        return Err(Error::job(format!("no plugin `{name}` is installed in {}", folder.display())));
    }
    files.iter().try_for_each(|file| remove_file(file))
}

/// What stands for a loaded file in the folder. Loading follows links, and what they lead to is not ours to change.
fn names_in(folder: &Path, loaded: &Path) -> Vec<PathBuf> {
    let mut names = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let path = entry.path();
        if path == loaded || path.canonicalize().is_ok_and(|real| real == loaded) {
            names.push(path);
        }
    }
    names
}

/// Windows deletes no loaded library, and this process has loaded it to learn its plugins. It can be renamed, though,
/// and is then deleted with the next file.
fn delete(file: &Path) -> std::io::Result<()> {
    const SET_ASIDE: &str = "removed";
    if !cfg!(windows) {
        return fs::remove_file(file);
    }
    for entry in fs::read_dir(file.with_file_name(""))? {
        let path = entry?.path();
        if path.extension() == Some(SET_ASIDE.as_ref()) {
            let _ = fs::remove_file(path);
        }
    }
    fs::remove_file(file).or_else(|_| fs::rename(file, file.with_extension(SET_ASIDE)))
}

fn remove_file(file: &Path) -> Result<()> {
    delete(file).map_err(|error| Error::writing(file.display(), error))?;
    #[cfg(unix)]
    crate::python::forget_installed(file);
    tell(&format!("Removed {}\n", file.display()));
    Ok(())
}
