//! Opens a plugin library and checks that its boundary fits ours.
//!
//! abi_stable's own loader won't do: it gives the first library again for every later path, and it
//! refuses an older plugin once the boundary has grown.
#![allow(unsafe_code)]

use std::path::Path;

use abi_stable::StableAbi;
use abi_stable::abi_stability::abi_checking::check_layout_compatibility;
use abi_stable::library::{AbiHeaderRef, ROOT_MODULE_LOADER_NAME_WITH_NUL, RootModule};
use jsonmill_abi::LibraryRef;

pub enum Refusal {
    /// A sound library that is no jsonmill plugin.
    Foreign,
    /// One line, and what `--verbose` adds to it.
    Broken(String, Option<String>),
}

/// The path must be absolute, or the system would search its own folders.
pub fn open(path: &Path) -> Result<LibraryRef, Refusal> {
    let broken = |reason: String| Refusal::Broken(reason, None);
    // SAFETY: loading runs the library's initialisers. A plugin is native code that the user named.
    let library = unsafe { libloading::Library::new(path) }.map_err(|error| {
        let cause = std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string);
        broken(format!(
            "it is no library for this system ({})",
            cause.trim_start_matches(&format!("{}: ", path.display()))
        ))
    })?;
    // Buffers, documents and thread-local state point into it until the process ends.
    let library = Box::leak(Box::new(library));
    // SAFETY: every abi_stable library exports a header under this name, and `upgrade` checks its magic.
    let header = unsafe { library.get::<AbiHeaderRef>(ROOT_MODULE_LOADER_NAME_WITH_NUL.as_bytes()) };
    let header = (*header.map_err(|_| Refusal::Foreign)?).upgrade().map_err(|_| Refusal::Foreign)?;
    if header.root_mod_consts().name() != LibraryRef::NAME {
        return Err(Refusal::Foreign);
    }
    let theirs = header.version_strings().to_string();
    let ours = LibraryRef::VERSION_STRINGS.to_string();
    let versions = format!("it was built for plugin ABI {theirs}, and this jsonmill has {ours}");
    if theirs.split('.').next() != ours.split('.').next() {
        return Err(broken(versions));
    }
    let layout = header.layout().ok_or_else(|| broken("it was built without its type layout".to_owned()))?;
    // The check lets only its second side have grown, and either of ours may be the newer.
    check_layout_compatibility(LibraryRef::LAYOUT, layout)
        .or_else(|_| check_layout_compatibility(layout, LibraryRef::LAYOUT))
        .map_err(|error| {
            Refusal::Broken(format!("{versions}, but their types differ"), Some(error.to_string()))
        })?;
    // SAFETY: the layout was checked just above.
    let module = unsafe { header.unchecked_layout::<LibraryRef>() };
    module.map_err(|_| broken("it failed to start".to_owned()))
}
