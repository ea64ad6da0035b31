//! The plugins that a job can use, and where each comes from.

mod builtin;
pub mod calls;
pub mod checksum;
mod load;
#[cfg_attr(windows, path = "process_windows.rs")]
pub mod process;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use jsonmill_runtime::connector::calls::Kind;
use jsonmill_runtime::driver::{Plugin, linked_library};
use jsonmill_sdk::{did_you_mean, suggest_near_name};
use load::Refusal;

use crate::optional_plugins::OptionalPlugin;
use crate::{Error, Result, store};

/// Whether a refused library's message includes the whole comparison of its types.
pub static VERBOSE: AtomicBool = AtomicBool::new(false);

#[derive(Clone)]
pub struct KnownPlugin {
    pub plugin: Plugin,
    /// `None` if it is built in.
    pub library: Option<PathBuf>,
    precedence: Precedence,
}

/// How a plugin has come to be loaded. Of those with one name, the later of these replaces the earlier.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Precedence {
    BuiltIn,
    /// It is installed, or in `JSONMILL_PLUGIN_PATH`.
    Searched,
    NamedByJob,
    NamedByFlag,
}

/// The libraries, Python files and folders of libraries to load.
#[derive(Default)]
pub struct PluginPaths<'a> {
    pub named_by_flag: &'a [PathBuf],
    pub named_by_job: &'a [PathBuf],
    pub searched: &'a [PathBuf],
}

/// Where in a job a plugin stands. Each has names of its own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Step,
    Input,
    Output,
    Path,
    Format,
}

impl Role {
    fn place(self) -> &'static str {
        match self {
            Role::Step => "a [[step]]",
            Role::Input => "an [[input]]",
            Role::Output => "an [[output]]",
            Role::Path => "a `path`, as its scheme",
            Role::Format => "the `format` of an [[input]] or [[output]]",
        }
    }
}

impl KnownPlugin {
    pub fn name(&self) -> &str {
        &self.plugin.description.name
    }

    pub fn origin(&self) -> String {
        self.library.as_ref().map_or("built-in".to_owned(), |path| path.display().to_string())
    }

    pub fn role(&self) -> Role {
        match self.plugin.kind {
            Kind::Step => Role::Step,
            Kind::Source => Role::Input,
            Kind::Sink | Kind::Database | Kind::Lake => Role::Output,
            Kind::Store => Role::Path,
            Kind::Format => Role::Format,
        }
    }

    /// Why this host can't run it.
    pub fn problem(&self) -> Option<String> {
        let level = self.plugin.description.level;
        let ours = jsonmill_abi::LEVEL;
        (level > ours).then(|| {
            format!("`{}` needs a newer jsonmill (host level {level}; this one has {ours})", self.name())
        })
    }
}

/// A file in a folder of plugins that can't be loaded.
pub struct BrokenLibrary {
    pub library: PathBuf,
    pub reason: String,
}

/// How the steps that are written in Python will be run.
#[derive(Default)]
#[cfg_attr(windows, expect(dead_code, reason = "none is run there"))]
pub struct Python {
    pub program: Option<PathBuf>,
    pub is_parallel: bool,
}

impl Python {
    #[cfg(unix)]
    fn load(&self, file: &Path, is_named: bool) -> Result<Vec<Plugin>, String> {
        let loaded = if !is_named && file.parent().is_some_and(is_user_folder) {
            crate::python::load_installed(file, self.program.as_deref())
        } else {
            crate::python::load(file, self.program.as_deref(), self.is_parallel)
        };
        loaded.map_err(|error| error.to_string())
    }

    /// Their processes need Unix sockets, process groups and signals.
    #[cfg(windows)]
    fn load(&self, _file: &Path, _is_named: bool) -> Result<Vec<Plugin>, String> {
        Err("plugins in Python need Linux or macOS; on Windows, run jsonmill in WSL".to_owned())
    }
}

#[derive(Default)]
pub struct Registry {
    /// By name. Several may have the same.
    entries: Vec<KnownPlugin>,
    pub broken: Vec<BrokenLibrary>,
    loaded: Vec<PathBuf>,
    python: Python,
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

pub fn is_python(file: &Path) -> bool {
    file.extension() == Some("py".as_ref())
}

/// `None` if it is another kind of library, as a folder may hold for its plugins to depend on.
fn open_library(file: &Path) -> Result<Option<Vec<Plugin>>, String> {
    match load::open(file) {
        Ok(library) => {
            crate::secrets::listen_to(library);
            Plugin::list(library).map(Some).map_err(|error| error.to_string())
        }
        Err(Refusal::Foreign) => Ok(None),
        Err(Refusal::Broken(reason, None)) => Err(reason),
        Err(Refusal::Broken(reason, Some(details))) if VERBOSE.load(Ordering::Relaxed) => {
            Err(format!("{reason}\n{details}"))
        }
        Err(Refusal::Broken(reason, _)) => Err(format!("{reason} (--verbose shows how)")),
    }
}

fn is_user_folder(folder: &Path) -> bool {
    let own = user_folder().and_then(|own| own.canonicalize().ok());
    own.is_some() && own == folder.canonicalize().ok()
}

/// The libraries directly in a folder, in the order of their names. Python files count only where they have been
/// installed, since any other folder may hold scripts that must not be run.
fn libraries_in(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let takes_python = is_user_folder(folder);
    let mut libraries = Vec::new();
    for listed in std::fs::read_dir(folder)? {
        let path = listed?.path();
        let is_native = path.extension() == Some(std::env::consts::DLL_EXTENSION.as_ref());
        if path.is_file() && (is_native || takes_python && is_python(&path)) {
            libraries.push(path);
        }
    }
    libraries.sort();
    Ok(libraries)
}

fn cannot_load(library: &Path, reason: &str) -> String {
    format!("can't load the plugin {}: {reason}", library.display())
}

impl Registry {
    /// A library that is named must load. One that is only found must do so only if a job wants its plugins.
    pub fn load(paths: PluginPaths, with_builtin: bool, python: Python) -> Result<Registry> {
        crate::secrets::listen_to(linked_library());
        let mut linked = Plugin::list(linked_library()).map_err(Error::job)?;
        for plugin in &mut linked {
            plugin.is_linked = true;
        }
        let linked = linked
            .into_iter()
            .filter(|plugin| with_builtin || builtin::ALWAYS.contains(&plugin.description.name.as_str()));
        let entries =
            linked.map(|plugin| KnownPlugin { plugin, library: None, precedence: Precedence::BuiltIn });
        let mut registry = Registry { entries: entries.collect(), python, ..Registry::default() };
        // A file is loaded only once, so the highest precedence comes first.
        for path in paths.named_by_flag {
            registry.add_named(path, Precedence::NamedByFlag)?;
        }
        for path in paths.named_by_job {
            registry.add_named(path, Precedence::NamedByJob)?;
        }
        for path in paths.searched {
            registry.add_found(path, Precedence::Searched);
        }
        registry.entries.sort_by(|left, right| left.name().cmp(right.name()));
        Ok(registry)
    }

    /// Loads only these files, for a command that is about them.
    pub fn of_files(files: &[PathBuf]) -> Result<Registry> {
        Registry::load(
            PluginPaths { named_by_flag: files, ..PluginPaths::default() },
            false,
            Python::default(),
        )
    }

    fn add_named(&mut self, path: &Path, precedence: Precedence) -> Result<()> {
        if path.is_dir() {
            self.add_found(path, precedence);
            return Ok(());
        }
        self.add_library(path, true, precedence).map_err(|reason| Error::job(cannot_load(path, &reason)))
    }

    /// Adds a library or a folder of them, and only notes what can't be loaded.
    fn add_found(&mut self, path: &Path, precedence: Precedence) {
        let libraries = if path.is_dir() { libraries_in(path) } else { Ok(vec![path.to_owned()]) };
        let libraries = libraries.unwrap_or_else(|error| {
            self.broken
                .push(BrokenLibrary { library: path.to_owned(), reason: format!("can't list it: {error}") });
            Vec::new()
        });
        for library in libraries {
            if let Err(reason) = self.add_library(&library, false, precedence) {
                self.broken.push(BrokenLibrary { library, reason });
            }
        }
    }

    fn add_library(&mut self, path: &Path, is_named: bool, precedence: Precedence) -> Result<(), String> {
        let real = path.canonicalize().map_err(|error| match error.kind() {
            std::io::ErrorKind::NotFound if is_python(path) => "there is no such file".to_owned(),
            std::io::ErrorKind::NotFound => "there is no such file or folder; has it been built?".to_owned(),
            _ => error.to_string(),
        })?;
        if self.loaded.contains(&real) {
            return Ok(());
        }
        let plugins =
            if is_python(path) { Some(self.python.load(&real, is_named)?) } else { open_library(&real)? };
        if plugins.is_none() && is_named {
            return Err("it is a library, but no jsonmill plugin".to_owned());
        }
        for plugin in plugins.unwrap_or_default() {
            let entry = KnownPlugin { plugin, library: Some(real.clone()), precedence };
            if is_named && let Some(problem) = entry.problem() {
                return Err(problem);
            }
            self.entries.push(entry);
        }
        self.loaded.push(real);
        Ok(())
    }

    /// All but those that another replaces.
    pub fn entries(&self) -> impl Iterator<Item = &KnownPlugin> + Clone {
        let is_replaced =
            |entry: &KnownPlugin| self.namesakes(entry).any(|other| other.precedence > entry.precedence);
        self.entries.iter().filter(move |entry| !is_replaced(entry))
    }

    fn namesakes<'a>(&'a self, entry: &'a KnownPlugin) -> impl Iterator<Item = &'a KnownPlugin> {
        self.entries.iter().filter(|other| other.name() == entry.name() && other.role() == entry.role())
    }

    /// What a job that uses the plugin should be told.
    pub fn note_on(&self, entry: &KnownPlugin) -> Option<String> {
        let replaced = self.namesakes(entry).find(|other| other.precedence < entry.precedence)?;
        let origin = entry.origin();
        let name = entry.name();
        Some(match &replaced.library {
            Some(library) => format!("{origin} replaces the plugin `{name}` in {}", library.display()),
            None => format!("{origin} replaces the built-in plugin `{name}`"),
        })
    }

    /// The one plugin that a job means by this name. The error is a message.
    pub fn get(&self, name: &str, role: Role) -> Result<&KnownPlugin, String> {
        let found =
            Vec::from_iter(self.entries().filter(|entry| entry.name() == name && entry.role() == role));
        match found[..] {
            [] => Err(self.unknown(name, Some(role))),
            [entry] => match entry.problem() {
                Some(problem) => Err(cannot_load(entry.origin().as_ref(), &problem)),
                None => Ok(entry),
            },
            [first, second, ..] => {
                let [first, second] = [first, second]
                    .map(|entry| format!("{} in {}", entry.plugin.description.version, entry.origin()));
                Err(format!(
                    "two plugins are named `{name}`: {first} and {second}; remove one, or choose with `requires`"
                ))
            }
        }
    }

    /// The message for a name that no plugin in this role has, with any library that might have had it.
    pub fn unknown(&self, name: &str, role: Option<Role>) -> String {
        if let Some(other) = self.entries().find(|entry| entry.name() == name) {
            return format!("`{name}` belongs in {}", other.role().place());
        }
        let known = self
            .entries()
            .filter(|entry| role.is_none_or(|role| entry.role() == role))
            .map(KnownPlugin::name);
        let mut message = if let Some(ours) = OptionalPlugin::named(name) {
            ours.how_to_install()
        } else if let Some(suggestion) = suggest_near_name(name, known.clone()) {
            format!("unknown plugin `{name}`{suggestion}")
        } else {
            let listed = did_you_mean(name, known);
            format!("unknown plugin `{name}`{listed}. Load a library with --plugin or `plugins = [..]`")
        };
        for broken in &self.broken {
            message += &format!("\n  {}", cannot_load(&broken.library, &broken.reason));
        }
        message
    }

    /// Leaves out the plugins of this name that have another version.
    pub fn require(&mut self, name: &str, requirement: &str) -> Result<(), String> {
        let wanted = semver::VersionReq::parse(requirement)
            .map_err(|error| format!("invalid version requirement: {error}"))?;
        let fits = |entry: &KnownPlugin| {
            entry.plugin.description.version.parse().is_ok_and(|version| wanted.matches(&version))
        };
        let named = Vec::from_iter(self.entries.iter().filter(|entry| entry.name() == name));
        if named.is_empty() {
            return Err(self.unknown(name, None));
        } else if !named.iter().copied().any(fits) {
            let versions = named
                .iter()
                .map(|entry| format!("{} is version {}", entry.origin(), entry.plugin.description.version));
            return Err(format!(
                "the job requires `{name}` {requirement}, but {}",
                Vec::from_iter(versions).join(" and ")
            ));
        }
        self.entries.retain(|entry| entry.name() != name || fits(entry));
        Ok(())
    }

    /// Lets paths name the stores.
    pub fn offer_stores(&self) {
        for entry in self.entries().filter(|entry| entry.role() == Role::Path) {
            store::offer(entry.name(), self.get(entry.name(), Role::Path).map(|entry| entry.plugin.clone()));
        }
    }
}
