//! A folder of this machine, as the SDK's `Folder` offers it.

use std::collections::HashSet;
use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::ops::Range;
use std::path::{Component, Path, PathBuf};
use std::time::UNIX_EPOCH;

use jsonmill_sdk::connector::{FolderAccess, FolderFile, FolderPage, UncommittedFile};
use jsonmill_sdk::{Error as SdkError, Result as SdkResult};

use super::claim::is_temporary;
use super::staged::remove_file;
use super::{Ranges, Staged, Transaction, identity};
use crate::Error;
use crate::crash::may_crash;

pub struct DiskFolder {
    pub root: PathBuf,
}

fn reading(path: &Path, cause: io::Error) -> SdkError {
    SdkError::fail(Error::reading(path.display(), cause))
}

fn unless_absent<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

fn describe(name: String, metadata: &Metadata) -> FolderFile {
    let since_epoch = metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    let changed_ms = since_epoch.unwrap_or_default().as_millis() as i64;
    FolderFile::new(name, metadata.len(), changed_ms)
}

impl DiskFolder {
    fn path(&self, name: &str) -> SdkResult<PathBuf> {
        // On Windows a drive or a backslash could lead out of the folder too.
        if !Path::new(name).components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(SdkError::fail(format!("`{name}` is not within {}", self.root.display())));
        }
        Ok(self.root.join(name))
    }

    fn stage(&self, name: &str) -> SdkResult<StagedFile> {
        let path = self.path(name)?;
        let (staged, file) = Staged::create(&path.display().to_string(), &path).map_err(SdkError::fail)?;
        Ok(StagedFile { file, staged })
    }
}

/// One listing on its way through the folders.
struct Search<'a> {
    prefix: &'a str,
    after: Option<&'a str>,
    /// The names of the folders to look into. Each is empty or ends in `/`.
    waiting: Vec<String>,
    /// Links can go round in a circle.
    followed_links: HashSet<PathBuf>,
    files: Vec<FolderFile>,
}

impl Search<'_> {
    fn look_into(&mut self, folder: &str, path: &Path) -> io::Result<()> {
        for entry in unless_absent(fs::read_dir(path))?.into_iter().flatten() {
            let entry = entry?;
            // No caller could ask for a name that isn't text.
            let Ok(own_name) = entry.file_name().into_string() else { continue };
            let name = format!("{folder}{own_name}");
            if !name.starts_with(self.prefix) || is_temporary(&own_name) {
                continue;
            }
            let kind = entry.file_type()?;
            let is_passed = self.after.is_some_and(|after| name.as_str() <= after);
            // This spares a system call for each old file of a long log.
            if is_passed && kind.is_file() {
                continue;
            }
            let Some(metadata) = unless_absent(entry.path().metadata())? else { continue };
            if metadata.is_dir() {
                if !kind.is_symlink() || self.followed_links.insert(identity(&entry.path())) {
                    self.waiting.push(name + "/");
                }
            } else if !is_passed {
                self.files.push(describe(name, &metadata));
            }
        }
        Ok(())
    }
}

impl FolderAccess for DiskFolder {
    /// A disk gives its names in no order, so they all make one page.
    fn list(&self, prefix: &str, after: Option<&str>, _page: Option<&str>) -> SdkResult<FolderPage> {
        let first_folder = &prefix[..prefix.rfind('/').map_or(0, |slash| slash + 1)];
        let mut search = Search {
            prefix,
            after,
            waiting: vec![first_folder.to_owned()],
            followed_links: HashSet::new(),
            files: Vec::new(),
        };
        while let Some(folder) = search.waiting.pop() {
            let path = self.path(&folder)?;
            search.look_into(&folder, &path).map_err(|error| reading(&path, error))?;
        }
        search.files.sort_unstable_by(|left, right| left.name.cmp(&right.name));
        Ok(FolderPage::new(search.files, None))
    }

    fn find(&self, name: &str) -> SdkResult<Option<FolderFile>> {
        let path = self.path(name)?;
        let found = unless_absent(path.metadata()).map_err(|error| reading(&path, error))?;
        Ok(found.filter(Metadata::is_file).map(|metadata| describe(name.to_owned(), &metadata)))
    }

    fn read(&self, name: &str, bytes: Range<u64>) -> SdkResult<Option<Vec<u8>>> {
        let path = self.path(name)?;
        let read = || {
            let Some(file) = unless_absent(File::open(&path))? else { return Ok(None) };
            let end = bytes.end.min(file.length()?);
            let mut buffer = vec![0; end.saturating_sub(bytes.start) as usize];
            file.read_exact_at(bytes.start, &mut buffer)?;
            Ok(Some(buffer))
        };
        read().map_err(|error| reading(&path, error))
    }

    fn create(&self, name: &str) -> SdkResult<Box<dyn UncommittedFile>> {
        Ok(Box::new(self.stage(name)?))
    }

    fn put_new(&self, name: &str, bytes: &[u8]) -> SdkResult<bool> {
        let mut file = self.stage(name)?;
        file.append(bytes)?;
        let is_put = file.into_synced()?.publish_if_absent().map_err(SdkError::fail)?;
        may_crash();
        Ok(is_put)
    }

    fn remove(&self, name: &str) -> SdkResult<()> {
        let path = self.path(name)?;
        unless_absent(remove_file(&path))
            .map_err(|error| SdkError::fail(format!("can't remove {}: {error}", path.display())))?;
        may_crash();
        Ok(())
    }
}

struct StagedFile {
    /// It comes first, so that it is closed before it is removed.
    file: File,
    staged: Staged,
}

impl StagedFile {
    fn into_synced(mut self) -> SdkResult<Staged> {
        self.staged.sync().map_err(SdkError::fail)?;
        Ok(self.staged)
    }
}

impl UncommittedFile for StagedFile {
    fn append(&mut self, bytes: &[u8]) -> SdkResult<()> {
        let written = self.file.write_all(bytes);
        written.map_err(|error| SdkError::fail(Error::writing(self.staged.destination.display(), error)))
    }

    fn commit(self: Box<Self>) -> SdkResult<()> {
        Box::new(self.into_synced()?).commit().map_err(SdkError::fail)?;
        may_crash();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use jsonmill_sdk::connector::Folder;

    use super::*;

    fn folder_at(root: &Path) -> Folder {
        Folder::new(root.display().to_string(), Arc::new(DiskFolder { root: root.to_owned() }))
    }

    fn names(folder: &Folder, prefix: &str, after: Option<&str>) -> Vec<String> {
        folder.list(prefix, after).map(|file| file.unwrap().name).collect()
    }

    #[test]
    fn a_listing_has_the_committed_files_in_the_order_of_their_bytes() {
        let root = tempfile::tempdir().unwrap();
        let folder = folder_at(&root.path().join("new"));
        assert!(names(&folder, "", None).is_empty());
        for name in ["log/9", "log/10", "log-1", "log/deep/1", "z"] {
            folder.put(name, b"abc").unwrap();
        }
        let _uncommitted = folder.create("log/11").unwrap();
        assert_eq!(names(&folder, "log", None), ["log-1", "log/10", "log/9", "log/deep/1"]);
        assert_eq!(names(&folder.within("log"), "", Some("10")), ["9", "deep/1"]);
        assert_eq!(folder.within("log").find("9").unwrap().unwrap().bytes, 3);
        assert_eq!(folder.read("z", 1..3).unwrap(), b"bc");
        assert!(folder.read("z", 1..4).is_err());
        assert!(folder.within("..").put("outside", b"").is_err());
        for _ in 0..2 {
            folder.remove("z").unwrap();
        }
        assert_eq!(folder.read_all("z").unwrap(), None);
    }

    #[test]
    fn one_of_many_writers_gets_a_new_name() {
        let root = tempfile::tempdir().unwrap();
        let folder = &folder_at(root.path());
        let has_won = std::thread::scope(|scope| {
            let put = |writer| scope.spawn(move || folder.put_new("log/0", &[writer]).unwrap());
            [0, 1, 2, 3].map(put).map(|thread| thread.join().unwrap())
        });
        let winner = folder.read_all("log/0").unwrap().unwrap()[0];
        assert_eq!(has_won, [0, 1, 2, 3].map(|writer| writer == winner));
        assert_eq!(fs::read_dir(root.path().join("log")).unwrap().count(), 1);
    }
}
