//! What each release has promised, from the files in ../../released. Those never change.

mod files;
mod loads;
mod messages;
mod names;
mod plugins;
mod sdk_items;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use jsonmill_tests::{Outcome, build_crate, library, project};

fn released(name: &str) -> PathBuf {
    project().join("tests/released").join(name)
}

fn read(name: &str) -> String {
    fs::read_to_string(released(name)).unwrap()
}

/// A release's SDK and its plugin, each made ready by the first test that needs it.
struct Release {
    version: &'static str,
    sources: OnceLock<PathBuf>,
    plugin: OnceLock<String>,
}

static RELEASE_1_0: Release = Release::new("1.0");
static RELEASE_1_1: Release = Release::new("1.1");
static RELEASES: [&Release; 2] = [&RELEASE_1_0, &RELEASE_1_1];

impl Release {
    const fn new(version: &'static str) -> Release {
        Release { version, sources: OnceLock::new(), plugin: OnceLock::new() }
    }

    fn file(&self, name: &str) -> PathBuf {
        released(self.version).join(name)
    }

    fn scratch_folder(&self, name: &str) -> PathBuf {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("released").join(self.version).join(name);
        fs::create_dir_all(&folder).unwrap();
        folder
    }

    /// The unpacked archive. Its files keep their times, so unpacking it again rebuilds nothing.
    fn sources(&self) -> &Path {
        self.sources.get_or_init(|| {
            let folder = self.scratch_folder("sources");
            Outcome::of(Command::new("tar").arg("-xzf").arg(self.file("sdk.tar.gz")).current_dir(&folder))
                .succeeds();
            folder
        })
    }

    /// The library that the release's `plugin.rs` gives on the release's SDK.
    fn plugin(&self) -> &str {
        self.plugin.get_or_init(|| {
            let name = format!("veteran_{}", self.version.replace('.', "_"));
            let source = self.file("plugin.rs");
            let sdk = self.sources().join("sdk");
            let manifest = format!(
                "[package]\nname = '{name}'\nversion = '{}.0'\nedition = '2024'\n\
                 [lib]\npath = {source:?}\ncrate-type = ['cdylib']\n\
                 [dependencies]\njsonmill-sdk.path = {sdk:?}\nschemars = '1'\nserde_json = '1'\n\
                 serde = {{ version = '1', features = ['derive'] }}\n\
                 [workspace]\n[profile.dev.package.'*']\ndebug = false\n",
                self.version
            );
            let folder = self.scratch_folder("plugin");
            fs::write(folder.join("Cargo.toml"), manifest).unwrap();
            // With today's versions and a new plugin's profile, it shares its dependencies with the other tests' crates.
            fs::copy(project().join("Cargo.lock"), folder.join("Cargo.lock")).unwrap();
            library(&build_crate(&folder, "build").folder, &name)
        })
    }
}
