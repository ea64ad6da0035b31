//! The plugins of this project that the default build leaves out, and `plugin install NAME` installs.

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

    /// The message for a job that uses it while it is not installed.
    pub fn how_to_install(&self) -> String {
        let OptionalPlugin { name, kind } = self;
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
