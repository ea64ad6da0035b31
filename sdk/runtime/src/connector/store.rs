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

    /// Whether it has [`Upload::commit_new`] and [`list_in_order`](Self::list_in_order). Only then can it hold a
    /// [`Folder`](super::Folder), and so the tables of a lake.
    const COMMITS_NEW: bool = false;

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

    /// Deletes a file, if it is there.
    fn remove(&self, name: &str) -> Result<()> {
        let _ = name;
        Err(Error::fail("this store can't delete files"))
    }

    /// As [`create`](Self::create), for a file that gets one part and then its commit at once. So the upload may hold
    /// the part, and store it with one request.
    fn create_small(&self, name: &str) -> Result<Self::Upload> {
        self.create(name)
    }

    /// As [`list`](Self::list), but in the order of the names' bytes, and only those that are greater than `after`.
    fn list_in_order(&self, prefix: &str, after: Option<&str>, page: Option<&str>) -> Result<FolderPage> {
        let _ = (prefix, after, page);
        Err(Error::fail("this store can't list files in order"))
    }

    /// Those of the bytes that the file has now, or `None` if there is no such file. The range isn't empty, and may
    /// end at `u64::MAX`. A store that can do this with one request should.
    fn read_latest(&self, name: &str, bytes: Range<u64>) -> Result<Option<Vec<u8>>> {
        let Some(object) = self.find(name)? else { return Ok(None) };
        let present = bytes.start..bytes.end.min(object.bytes);
        if present.is_empty() {
            return Ok(Some(Vec::new()));
        }
        self.read(&object, present).map(Some)
    }
}

/// Dropped before its commit has succeeded, it should clear up.
pub trait Upload: Send + 'static {
    /// Adds a part. There are 1 to 10,000, and all but the last have one size of at least 8 MiB.
    fn write(&mut self, part: &[u8]) -> Result<()>;

    /// Makes the file appear, whole.
    fn commit(&mut self) -> Result<()>;

    /// In place of `commit`: makes the file appear unless there is one of its name, in one atomic step. `false` says
    /// that there is, and that it stays as it is.
    ///
    /// An attempt may have succeeded though its answer was lost. The next must then give `true`, so mark the file with
    /// something that is this upload's alone. Its bytes won't do, since another writer's may be the same.
    fn commit_new(&mut self) -> Result<bool> {
        Err(Error::fail("this store can't create a file only if it is absent"))
    }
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

/// A file in a [`Folder`](super::Folder), or in a store's ordered listing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct FolderFile {
    /// Relative to the folder or store that has listed it.
    pub name: String,
    /// Its size.
    pub bytes: u64,
    /// When it was last changed, in milliseconds since 1970 began in UTC.
    pub changed_ms: i64,
}

impl FolderFile {
    /// See the fields.
    pub fn new(name: String, bytes: u64, changed_ms: i64) -> FolderFile {
        FolderFile { name, bytes, changed_ms }
    }
}

/// A page of files in the order of their names.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct FolderPage {
    /// The files.
    pub files: Vec<FolderFile>,
    /// What to ask for next, unless this is the last page.
    pub next_page: Option<String>,
}

impl FolderPage {
    /// See the fields.
    pub fn new(files: Vec<FolderFile>, next_page: Option<String>) -> FolderPage {
        FolderPage { files, next_page }
    }

    /// Makes the names relative to a folder within the one that was listed.
    #[doc(hidden)]
    pub fn strip_prefix(&mut self, way: &str) {
        self.files.retain(|file| file.name.starts_with(way));
        for file in &mut self.files {
            file.name.drain(..way.len());
        }
    }
}
