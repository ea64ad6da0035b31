//! The plugins of this project that the default build leaves out, and `plugin install NAME` installs.
//! The wheel and the archives have them all built in.

use std::path::{Path, PathBuf};

pub struct OptionalPlugin {
    pub name: &'static str,
    /// `connector`, `format` or `step`. Its plural is the folder under `plugins/`.
    kind: &'static str,
}

pub const OPTIONAL_PLUGINS: &[OptionalPlugin] = &[
    OptionalPlugin { name: "postgres", kind: "connector" },
    OptionalPlugin { name: "kafka", kind: "connector" },
    OptionalPlugin { name: "http", kind: "connector" },
    OptionalPlugin { name: "s3", kind: "connector" },
    OptionalPlugin { name: "delta", kind: "connector" },
    OptionalPlugin { name: "avro", kind: "format" },
    OptionalPlugin { name: "json-schema", kind: "step" },
];

/// The one that keeps a lake. `tables` takes a folder for its.
pub const LAKE: &str = "delta";

impl OptionalPlugin {
    pub fn named(name: &str) -> Option<&'static OptionalPlugin> {
        OPTIONAL_PLUGINS.iter().find(|plugin| plugin.name == name)
    }

    /// Each of these formats has its name for its extension.
    pub fn format_named(name: &str) -> Option<&'static OptionalPlugin> {
        OptionalPlugin::named(name).filter(|plugin| plugin.kind == "format")
    }

    /// Whether the features of this build link it in.
    pub fn is_built_in(&self) -> bool {
        match self.kind {
            "connector" if cfg!(feature = "connectors") => true,
            _ => cfg!(feature = "all-plugins"),
        }
    }

    /// The message for a job that uses it while it is not loaded.
    pub fn how_to_install(&self) -> String {
        let OptionalPlugin { name, kind } = self;
        if self.is_built_in() {
            return format!("the {kind} `{name}` is built in, but --no-builtin-plugins leaves it out");
        }
        format!("the {kind} `{name}` is not installed; run `jsonmill plugin install {name}`")
    }

    /// Its crate, in a checkout of this project.
    pub fn folder_in(&self, checkout: &Path) -> PathBuf {
        checkout.join("plugins").join(format!("{}s", self.kind)).join(self.name)
    }

    /// The name that Cargo gives its library on this system.
    pub fn library_name(&self) -> String {
        use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
        format!("{DLL_PREFIX}jsonmill_{}{DLL_SUFFIX}", self.name.replace('-', "_"))
    }
}
