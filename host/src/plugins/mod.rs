//! The plugins that a job can use, and where each comes from.

mod builtin;
pub mod calls;
mod load;
#[cfg(unix)]
pub mod process;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use jsonmill_sdk::did_you_mean;
use jsonmill_sdk::driver::{Plugin, linked_library};
use load::Refusal;

use crate::{Error, Result, run_if};

/// Whether a refused library's message includes the whole comparison of its types.
pub static VERBOSE: AtomicBool = AtomicBool::new(false);

#[derive(Clone)]
pub struct Entry {
    pub plugin: Plugin,
    /// `None` if it is built in.
    pub library: Option<PathBuf>,
}

impl Entry {
    pub fn origin(&self) -> String {
        self.library.as_ref().map_or("built-in".to_owned(), |path| path.display().to_string())
    }
}

pub struct Registry {
    entries: BTreeMap<String, Entry>,
    loaded: Vec<PathBuf>,
}

pub fn user_folder() -> Option<PathBuf> {
    dirs::data_dir().map(|folder| folder.join("jsonmill").join("plugins"))
}

/// The folders and libraries that the environment names, and the user's own folder.
pub fn searched_paths() -> Vec<PathBuf> {
    let variable = std::env::var_os("JSONMILL_PLUGIN_PATH").unwrap_or_default();
    // An empty item doesn't exist, so it never stands for the current folder as it does in PATH.
    std::env::split_paths(&variable).chain(user_folder()).filter(|path| path.exists()).collect()
}

impl Registry {
    pub fn load(paths: &[PathBuf], with_builtin: bool) -> Result<Registry> {
        let linked = Plugin::list(linked_library()).map_err(Error::job)?.into_iter();
        let linked = linked.filter(|plugin| with_builtin || plugin.description.name == run_if::NAME);
        let entries =
            linked.map(|plugin| (plugin.description.name.clone(), Entry { plugin, library: None })).collect();
        let mut registry = Registry { entries, loaded: Vec::new() };

        paths.iter().try_for_each(|path| registry.add(path))?;
        Ok(registry)
    }

    fn add(&mut self, path: &Path) -> Result<()> {
        if !path.is_dir() {
            return self.add_library(path, true);
        }
        let listed =
            std::fs::read_dir(path).and_then(|folder| folder.map(|entry| Ok(entry?.path())).collect());
        let mut files: Vec<PathBuf> =
            listed.map_err(|error| Error::job(format!("can't list {}: {error}", path.display())))?;
        files.retain(|file| {
            file.is_file() && file.extension() == Some(std::env::consts::DLL_EXTENSION.as_ref())
        });
        files.sort();
        files.iter().try_for_each(|file| self.add_library(file, false))
    }

    /// A folder may also hold the libraries that plugins depend on.
    fn add_library(&mut self, path: &Path, must_be_plugin: bool) -> Result<()> {
        let refuse = |reason: &dyn std::fmt::Display| {
            Error::job(format!("can't load the plugin {}: {reason}", path.display()))
        };
        let real = path.canonicalize().map_err(|error| match error.kind() {
            std::io::ErrorKind::NotFound => refuse(&"there is no such file or folder; has it been built?"),
            _ => refuse(&error),
        })?;
        if self.loaded.contains(&real) {
            return Ok(());
        }
        let library = match load::open(&real) {
            Ok(library) => library,
            Err(Refusal::Foreign) if !must_be_plugin => return Ok(()),
            Err(Refusal::Foreign) => return Err(refuse(&"it is a library, but no jsonmill plugin")),
            Err(Refusal::Broken(reason, None)) => return Err(refuse(&reason)),
            Err(Refusal::Broken(reason, Some(details))) if VERBOSE.load(Ordering::Relaxed) => {
                return Err(refuse(&format!("{reason}\n{details}")));
            }
            Err(Refusal::Broken(reason, _)) => {
                return Err(refuse(&format!("{reason} (--verbose shows how)")));
            }
        };
        for plugin in Plugin::list(library).map_err(|error| refuse(&error))? {
            let (name, level) = (plugin.description.name.clone(), plugin.description.level);
            if level > jsonmill_abi::LEVEL {
                let ours = jsonmill_abi::LEVEL;
                return Err(refuse(&format!(
                    "`{name}` needs a newer jsonmill (host level {level}; this one has {ours})"
                )));
            }
            let replaced = self.entries.insert(name.clone(), Entry { plugin, library: Some(real.clone()) });
            if let Some(other) = replaced.and_then(|entry| entry.library) {
                return Err(Error::job(format!(
                    "two plugins are named `{name}`: in {} and in {}; remove one of them",
                    other.display(),
                    real.display()
                )));
            }
        }
        self.loaded.push(real);
        Ok(())
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.values()
    }

    pub fn get(&self, name: &str) -> Result<&Entry, String> {
        self.entries.get(name).ok_or_else(|| match did_you_mean(name, self.entries.keys()) {
            near if near.ends_with('?') => format!("unknown plugin `{name}`{near}"),
            listed => {
                format!("unknown plugin `{name}`{listed}. Load a library with --plugin or `plugins = [..]`")
            }
        })
    }

    pub fn require(&self, name: &str, requirement: &str) -> Result<(), String> {
        let wanted = semver::VersionReq::parse(requirement)
            .map_err(|error| format!("invalid version requirement: {error}"))?;
        let entry = self.get(name)?;
        match &entry.plugin.description.version {
            version if version.parse().is_ok_and(|version| wanted.matches(&version)) => Ok(()),
            version => Err(format!(
                "the job requires `{name}` {requirement}, but {} is version {version}",
                entry.origin()
            )),
        }
    }
}
