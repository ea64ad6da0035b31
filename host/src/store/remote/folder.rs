//! A folder in a store plugin, as the SDK's `Folder` offers it.

use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use jsonmill_runtime::connector::calls::Call;
use jsonmill_sdk::connector::{FolderAccess, FolderFile, FolderPage, UncommittedFile};
use jsonmill_sdk::{Error as SdkError, Result as SdkResult};

use super::link::Link;
use crate::crash::may_crash;
use crate::{Error, Result};

/// An empty file, which is put again to see whether the server refuses that. Table formats and query engines pass
/// over names that start with `_`.
const PROBE: &str = "_jsonmill_probe";

pub struct RemoteFolder {
    link: Arc<Link>,
    location: String,
    /// What the store's names of its files start with. It ends in `/`.
    root: String,
    keeps_conditions: AtomicBool,
}

impl RemoteFolder {
    /// `location` is its URL, and `inner` what follows the scheme.
    pub fn new(link: Arc<Link>, location: &str, inner: &str) -> Result<RemoteFolder> {
        if !link.layout.commits_new {
            let plugin = link.connector.name();
            let problem = format!(
                "the plugin `{plugin}` can't create a file only if it is absent; a later version of it may"
            );
            return Err(Error::job(format!("can't keep tables in {location}: {problem}")));
        }
        // Some servers keep such a name and others shorten it, so a listing may not show what was put.
        if inner.contains("//") {
            return Err(Error::job(format!("can't keep tables in {location}: a folder's name is empty")));
        }
        Ok(RemoteFolder {
            link,
            location: location.to_owned(),
            root: format!("{inner}/"),
            keeps_conditions: AtomicBool::new(false),
        })
    }

    fn inner(&self, name: &str) -> String {
        format!("{}{name}", self.root)
    }

    fn url(&self, name: &str) -> String {
        format!("{}/{name}", self.location)
    }

    fn reading(&self, name: &str, cause: Error) -> SdkError {
        SdkError::fail(Error::reading(self.url(name), cause))
    }

    fn put_if_absent(&self, name: &str, bytes: &[u8]) -> Result<bool> {
        self.link.commit_new(&self.link.send_small(&self.inner(name), bytes)?)
    }

    /// Some servers take a conditional put for a plain one, and two writers would then replace each other's commits.
    fn check_conditions(&self) -> Result<()> {
        if self.keeps_conditions.load(Ordering::Relaxed) {
            return Ok(());
        }
        // The first put succeeds rightly in a new folder, but the second never does.
        for _ in 0..2 {
            if !self.put_if_absent(PROBE, &[])? {
                self.keeps_conditions.store(true, Ordering::Relaxed);
                return Ok(());
            }
        }
        // It does no harm if it stays.
        let _ = self.remove(PROBE);
        Err(Error::run(
            "the server ignores conditional puts, so two writers could overwrite each other's commits",
        ))
    }
}

impl FolderAccess for RemoteFolder {
    fn list(&self, prefix: &str, after: Option<&str>, page: Option<&str>) -> SdkResult<FolderPage> {
        let call = Call::ListInOrder {
            prefix: self.inner(prefix),
            after: after.map(|name| self.inner(name)),
            page: page.map(str::to_owned),
        };
        let mut page: FolderPage = self.link.ask(&call).map_err(|error| self.reading(prefix, error))?;
        page.strip_prefix(&self.root);
        Ok(page)
    }

    /// Only a listing has the time of change. A name comes before all others that start with it.
    fn find(&self, name: &str) -> SdkResult<Option<FolderFile>> {
        let mut page = self.list(name, None, None)?;
        while page.files.is_empty() && page.next_page.is_some() {
            page = self.list(name, None, page.next_page.as_deref())?;
        }
        Ok(page.files.into_iter().next().filter(|first| first.name == name))
    }

    fn read(&self, name: &str, bytes: Range<u64>) -> SdkResult<Option<Vec<u8>>> {
        self.link.fetch_latest(&self.inner(name), bytes).map_err(|error| self.reading(name, error))
    }

    fn create(&self, name: &str) -> SdkResult<Box<dyn UncommittedFile>> {
        let spool = tempfile::tempfile().map_err(|error| SdkError::fail(Error::spooling(error)))?;
        Ok(Box::new(SpooledFile {
            link: self.link.clone(),
            url: self.url(name),
            inner: self.inner(name),
            spool,
        }))
    }

    fn put_new(&self, name: &str, bytes: &[u8]) -> SdkResult<bool> {
        let put = self.check_conditions().and_then(|()| self.put_if_absent(name, bytes));
        may_crash();
        put.map_err(|error| SdkError::fail(Error::writing(self.url(name), error)))
    }

    fn remove(&self, name: &str) -> SdkResult<()> {
        let removed = self.link.ask(&Call::Remove { name: self.inner(name) });
        may_crash();
        removed.map_err(|error| SdkError::fail(format!("can't remove {}: {error}", self.url(name))))
    }
}

/// The bytes wait on disk, which bounds the memory of many open files.
struct SpooledFile {
    link: Arc<Link>,
    url: String,
    inner: String,
    spool: File,
}

impl UncommittedFile for SpooledFile {
    fn append(&mut self, bytes: &[u8]) -> SdkResult<()> {
        self.spool.write_all(bytes).map_err(|error| SdkError::fail(Error::spooling(error)))
    }

    fn commit(self: Box<Self>) -> SdkResult<()> {
        let put = self.link.put(&self.inner, &self.spool);
        may_crash();
        put.map_err(|error| SdkError::fail(Error::writing(&self.url, error)))
    }
}
