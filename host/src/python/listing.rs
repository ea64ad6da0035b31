//! The descriptions of an installed file's plugins, kept in a hidden file beside it.
//!
//! Every job sees all installed plugins. Without this, each would have to start Python and run each installed file.
//! A listing is only a cache: one that is missing, unreadable or out of date is made again.

use std::path::{Path, PathBuf};

use jsonmill_runtime::protocol::Description;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

#[derive(Serialize, Deserialize)]
struct Listing {
    made_from: String,
    plugins: Vec<Description>,
}

fn path_for(file: &Path) -> PathBuf {
    file.with_file_name(format!(".{}.json", file.file_name().unwrap_or_default().display()))
}

/// Another release may describe the same source otherwise.
fn made_from(source: &[u8]) -> String {
    format!("{} {:032x}", env!("CARGO_PKG_VERSION"), xxh3_128(source))
}

pub fn read(file: &Path, source: &[u8]) -> Option<Vec<Description>> {
    let listing: Listing = serde_json::from_slice(&std::fs::read(path_for(file)).ok()?).ok()?;
    if listing.made_from != made_from(source) {
        return None;
    }
    Some(listing.plugins)
}

/// A failure, as in a folder that is read-only, only makes the next job slower.
pub fn write(file: &Path, source: &[u8], plugins: &[Description]) {
    let listing = Listing { made_from: made_from(source), plugins: plugins.to_vec() };
    if let Ok(json) = serde_json::to_vec(&listing) {
        let _ = std::fs::write(path_for(file), json);
    }
}

/// For a file that has been removed. Most have no listing.
pub fn remove(file: &Path) {
    let _ = std::fs::remove_file(path_for(file));
}
