//! The files under one path or URL, which a plugin reaches through the host.
//!
//! So a plugin that keeps many files, such as a table format, needs no client, credentials or retries of its own,
//! and works in every store.

use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::sync::Arc;

use super::{FolderFile, FolderPage};
use crate::{Error, Result};

/// Large enough that a call for each block costs nothing.
const WRITTEN_BLOCK_BYTES: usize = 256 << 10;

/// What stands behind a [`Folder`]: a disk or a store in the host, and the host in a plugin.
///
/// It gets only names that are valid. The contracts are those of the methods of `Folder`.
#[allow(missing_docs)]
pub trait FolderAccess: Send + Sync {
    fn list(&self, prefix: &str, after: Option<&str>, page: Option<&str>) -> Result<FolderPage>;
    fn find(&self, name: &str) -> Result<Option<FolderFile>>;
    /// Those of the bytes that the file has, or `None` if there is no such file. The range isn't empty.
    fn read(&self, name: &str, bytes: Range<u64>) -> Result<Option<Vec<u8>>>;
    fn create(&self, name: &str) -> Result<Box<dyn UncommittedFile>>;
    fn put_new(&self, name: &str, bytes: &[u8]) -> Result<bool>;
    fn remove(&self, name: &str) -> Result<()>;
}

/// What stands behind a [`NewFile`]. Dropping it discards the bytes.
#[allow(missing_docs)]
pub trait UncommittedFile: Send {
    fn append(&mut self, bytes: &[u8]) -> Result<()>;
    fn commit(self: Box<Self>) -> Result<()>;
}

/// A folder on disk or in a [`Store`](super::Store). It need not exist until a file is put there.
///
/// Names are relative to it, with `/` between their parts, of which none is empty, `.` or `..`. They are not
/// percent-encoded. Any threads may call it at once. The host has already tried again what may pass, so an error is
/// final, and it names the file. A change that has succeeded outlasts a loss of power.
#[derive(Clone)]
pub struct Folder {
    access: Arc<dyn FolderAccess>,
    location: String,
    /// The way to it from the root of `access`. It is empty or ends in `/`.
    way: String,
}

impl Folder {
    #[doc(hidden)]
    pub fn new(location: String, access: Arc<dyn FolderAccess>) -> Folder {
        Folder { access, location, way: String::new() }
    }

    /// Its absolute path or its URL, without a `/` at the end.
    pub fn location(&self) -> &str {
        &self.location
    }

    /// The folder of this name in it. If the name isn't valid, every call to that fails.
    pub fn within(&self, name: &str) -> Folder {
        Folder {
            access: self.access.clone(),
            location: format!("{}/{name}", self.location),
            way: format!("{}{name}/", self.way),
        }
    }

    /// The files at any depth whose names start with `prefix`, in the order of the names' bytes. With `after`, only
    /// those whose names are greater, and a store doesn't even go through the others.
    pub fn list(&self, prefix: &str, after: Option<&str>) -> FolderListing {
        FolderListing {
            folder: self.clone(),
            prefix: prefix.to_owned(),
            after: after.map(str::to_owned),
            files: Vec::new().into_iter(),
            next_page: None,
            has_more_pages: true,
        }
    }

    /// The file of this name.
    pub fn find(&self, name: &str) -> Result<Option<FolderFile>> {
        let found = self.access.find(&self.full_name(name)?)?;
        Ok(found.map(|file| FolderFile { name: name.to_owned(), ..file }))
    }

    /// Exactly these bytes. In a store each call is a request, so read megabytes at once where you can.
    pub fn read(&self, name: &str, bytes: Range<u64>) -> Result<Vec<u8>> {
        if bytes.is_empty() {
            return Ok(Vec::new());
        }
        let problem = match self.read_up_to(name, bytes.clone())? {
            Some(read) if read.len() as u64 == bytes.end - bytes.start => return Ok(read),
            Some(_) => "it ends too early",
            None => "there is no such file",
        };
        Err(Error::fail(format!("can't read {}/{name}: {problem}", self.location)))
    }

    /// All its bytes, if there is such a file.
    pub fn read_all(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.read_up_to(name, 0..u64::MAX)
    }

    /// Begins a file of any size. One of that name stays as it is until the commit.
    pub fn create(&self, name: &str) -> Result<NewFile> {
        let blocks = Blocks { file: self.create_unbuffered(name)?, bytes: 0 };
        Ok(NewFile(BufWriter::with_capacity(WRITTEN_BLOCK_BYTES, blocks)))
    }

    /// Makes a file appear whole, in place of any of that name.
    pub fn put(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let mut file = self.create_unbuffered(name)?;
        file.append(bytes)?;
        file.commit()
    }

    /// Makes a file appear whole, unless there is one of that name. Of all who try at once, exactly one gets `true`.
    ///
    /// After an error the file may be there or not. A server that ignores the condition is refused. To find that out,
    /// the host keeps an empty file named `_jsonmill_probe` in a store's folder.
    pub fn put_new(&self, name: &str, bytes: &[u8]) -> Result<bool> {
        self.access.put_new(&self.full_name(name)?, bytes)
    }

    /// Deletes a file, if it is there.
    pub fn remove(&self, name: &str) -> Result<()> {
        self.access.remove(&self.full_name(name)?)
    }

    pub(crate) fn read_up_to(&self, name: &str, bytes: Range<u64>) -> Result<Option<Vec<u8>>> {
        self.access.read(&self.full_name(name)?, bytes)
    }

    pub(crate) fn create_unbuffered(&self, name: &str) -> Result<Box<dyn UncommittedFile>> {
        self.access.create(&self.full_name(name)?)
    }

    pub(crate) fn page(&self, prefix: &str, after: Option<&str>, page: Option<&str>) -> Result<FolderPage> {
        let prefix = format!("{}{prefix}", self.way);
        // What follows the last `/` is only the start of a name, and may be anything.
        if let Some((folders, _)) = prefix.rsplit_once('/') {
            self.check_name(folders)?;
        }
        let after = after.map(|name| format!("{}{name}", self.way));
        let mut page = self.access.list(&prefix, after.as_deref(), page)?;
        page.strip_prefix(&self.way);
        Ok(page)
    }

    fn full_name(&self, name: &str) -> Result<String> {
        let name = format!("{}{name}", self.way);
        self.check_name(&name)?;
        Ok(name)
    }

    fn check_name(&self, name: &str) -> Result<()> {
        if name.split('/').any(|part| matches!(part, "" | "." | "..")) {
            let problem = "no part of a file's name may be empty, `.` or `..`";
            return Err(Error::fail(format!("can't use `{name}` in {}: {problem}", self.location)));
        }
        Ok(())
    }
}

/// The files of [`Folder::list`]. It fetches a page when it needs one, and ends after an error.
pub struct FolderListing {
    folder: Folder,
    prefix: String,
    after: Option<String>,
    files: std::vec::IntoIter<FolderFile>,
    next_page: Option<String>,
    has_more_pages: bool,
}

impl Iterator for FolderListing {
    type Item = Result<FolderFile>;

    fn next(&mut self) -> Option<Result<FolderFile>> {
        // A page may be empty, and yet not the last.
        while self.files.len() == 0 && self.has_more_pages {
            match self.folder.page(&self.prefix, self.after.as_deref(), self.next_page.as_deref()) {
                Ok(page) => {
                    self.files = page.files.into_iter();
                    self.has_more_pages = page.next_page.is_some();
                    self.next_page = page.next_page;
                }
                Err(error) => {
                    self.has_more_pages = false;
                    return Some(Err(error));
                }
            }
        }
        self.files.next().map(Ok)
    }
}

/// A file on its way into a [`Folder`]. It is buffered. Dropped before its commit, it leaves nothing.
pub struct NewFile(BufWriter<Blocks>);

struct Blocks {
    file: Box<dyn UncommittedFile>,
    bytes: u64,
}

impl Write for Blocks {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.append(bytes).map_err(io::Error::other)?;
        self.bytes += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl NewFile {
    /// Makes the file appear whole, in place of any of that name. Gives its size.
    pub fn commit(self) -> Result<u64> {
        let blocks = self.0.into_inner().map_err(io::IntoInnerError::into_error)?;
        blocks.file.commit()?;
        Ok(blocks.bytes)
    }
}

impl Write for NewFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
