//! Plugins that hold files.

use std::ops::Range;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// Holds the files whose paths start with its name and `://`. The names here are what follows that.
///
/// Any threads call it at once. The host does the globs, the formats and `incremental`.
pub trait Store: Sized + Send + Sync + 'static {
    /// A job gives it none, so its settings come from the environment. The doc comment is its manual.
    type Options: DeserializeOwned + JsonSchema;
    /// A file on its way in.
    type Upload: Upload;

    /// Called once a job first needs it.
    fn open(options: Self::Options) -> Result<Self>;

    /// One page of the files whose names start with `prefix`, at any depth and in any order.
    fn list(&self, prefix: &str, page: Option<&str>) -> Result<Listing>;

    /// The file of this name.
    fn find(&self, name: &str) -> Result<Option<Object>>;

    /// Exactly these bytes, which the file has. It must fail if the file is no longer that version.
    fn read(&self, object: &Object, bytes: Range<u64>) -> Result<Vec<u8>>;

    /// Begins a file. One of that name stays as it is until the commit.
    fn create(&self, name: &str) -> Result<Self::Upload>;

    /// Deletes a file, if it is there. The host asks only for those of a commit that a crash has cut short.
    fn remove(&self, name: &str) -> Result<()> {
        let _ = name;
        Err(Error::fail("this store can't delete files"))
    }
}

/// Dropped before its commit has succeeded, it should clear up.
pub trait Upload: Send + 'static {
    /// Adds a part. There are 1 to 10,000, and all but the last have one size of at least 8 MiB.
    fn write(&mut self, part: &[u8]) -> Result<()>;

    /// Makes the file appear, whole.
    fn commit(&mut self) -> Result<()>;
}

/// A file in a store.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Object {
    /// Without the store's name and `://`.
    pub name: String,
    /// Its size.
    pub bytes: u64,
    /// Changes whenever its content does, as an ETag.
    pub version: String,
}

/// A page of files.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Listing {
    /// The files.
    pub objects: Vec<Object>,
    /// What to ask for next, unless this is the last page.
    pub next_page: Option<String>,
}
