//! A hidden file beside its destination, which it replaces in one step.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::claim::{create_temporary, remove_temporary};
use super::{Transaction, identity};
use crate::{Error, Result};

/// A file that waits to be published. Dropped, it is removed, and so are the folders made for it.
pub struct Staged {
    name: String,
    pub temporary: PathBuf,
    pub destination: PathBuf,
    /// It must not replace a file.
    pub must_be_new: bool,
    /// How many of the folders above it were made for it.
    created_folders: usize,
    has_synced_bytes: bool,
    /// Its name must outlast a loss of power too.
    is_synced: bool,
}

/// Has a regular file's bytes and name outlast a loss of power. Any other has nothing to keep.
pub fn sync_file(path: &Path) -> io::Result<()> {
    if path.is_file() {
        File::options().append(true).open(path)?.sync_all()?;
        sync_folders(&identity(path), 0)?;
    }
    Ok(())
}

/// Deletes a file so that no loss of power brings it back.
pub fn remove_file(path: &Path) -> io::Result<()> {
    fs::remove_file(path)?;
    sync_folders(&identity(path), 0)
}

/// That of the file, and this many further out.
fn sync_folders(file: &Path, further: usize) -> io::Result<()> {
    // Elsewhere a folder can't be opened.
    if cfg!(unix) {
        for folder in file.ancestors().skip(1).take(1 + further) {
            File::open(folder)?.sync_all()?;
        }
    }
    Ok(())
}

impl Staged {
    pub fn create(name: &str, path: &Path) -> Result<(Staged, File)> {
        let destination = identity(path);
        let folder = destination.parent().unwrap_or(Path::new("/")).to_owned();
        let created_folders = folder.ancestors().take_while(|folder| !folder.exists()).count();
        let create = || {
            if destination.is_dir() {
                return Err(io::ErrorKind::IsADirectory.into());
            } else if destination.is_symlink() {
                return Err(io::Error::other("its links go round in a circle"));
            }
            fs::create_dir_all(&folder)?;
            let (temporary, file) = create_temporary(&folder)?;
            let staged = Staged {
                name: name.to_owned(),
                temporary,
                destination,
                must_be_new: false,
                created_folders,
                has_synced_bytes: false,
                is_synced: false,
            };
            // A private file must not become readable by being replaced.
            if let Ok(old) = staged.destination.metadata() {
                file.set_permissions(old.permissions())?;
            }
            Ok((staged, file))
        };
        create().map_err(|error: io::Error| Error::writing(name, error))
    }

    fn sync_bytes(&mut self) -> Result<()> {
        if !self.has_synced_bytes {
            // Windows syncs only through a handle that may write. On Unix the file's rights may forbid one.
            let file = File::options().read(true).write(cfg!(windows)).open(&self.temporary);
            let synced = file.and_then(|file| file.sync_all());
            synced.map_err(|error| Error::writing(&self.name, error))?;
            self.has_synced_bytes = true;
        }
        Ok(())
    }

    fn sync_name(&self) -> io::Result<()> {
        if self.is_synced { sync_folders(&self.destination, self.created_folders) } else { Ok(()) }
    }

    /// As a commit, but it fails if the destination has come to exist.
    pub fn publish_as_new(self) -> Result<()> {
        if self.publish_if_absent()? {
            return Ok(());
        }
        let problem =
            "another program created it during this run, and it is left as it is; run the job again";
        Err(Error::writing(&self.name, problem))
    }

    /// As a commit, but it gives `false` if the destination has come to exist.
    pub fn publish_if_absent(&self) -> Result<bool> {
        let renamed = tempfile::TempPath::try_from_path(&self.temporary)
            .and_then(|path| path.persist_noclobber(&self.destination).map_err(|failed| failed.error));
        match renamed.and_then(|()| self.sync_name()) {
            Ok(()) => Ok(true),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
            Err(error) => Err(Error::writing(&self.name, error)),
        }
    }
}

impl Transaction for Staged {
    /// A rename may reach the disk before the bytes do, and a loss of power would then leave neither file.
    fn prepare(&mut self) -> Result<()> {
        if self.destination.exists() { self.sync_bytes() } else { Ok(()) }
    }

    fn sync(&mut self) -> Result<()> {
        self.is_synced = true;
        self.sync_bytes()
    }

    fn is_contended(&self) -> bool {
        self.must_be_new
    }

    fn new_name(&self) -> Option<&str> {
        if self.must_be_new { Some(&self.name) } else { None }
    }

    fn commit_new(self: Box<Self>) -> Result<bool> {
        self.publish_if_absent()
    }

    fn commit(mut self: Box<Self>) -> Result<()> {
        // The destination may have appeared meanwhile.
        self.prepare()?;
        let renamed = fs::rename(&self.temporary, &self.destination).and_then(|()| self.sync_name());
        self.created_folders = 0;
        renamed.map_err(|error| Error::writing(&self.name, error))
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        remove_temporary(&self.temporary);
        let _ = self.temporary.ancestors().skip(1).take(self.created_folders).try_for_each(fs::remove_dir);
    }
}

#[test]
fn only_a_file_that_replaces_another_is_synced_unasked() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.csv");
    for replaces in [false, true] {
        let (mut staged, _) = Staged::create("out.csv", &path).unwrap();
        staged.prepare().unwrap();
        assert_eq!(staged.has_synced_bytes, replaces);
        Box::new(staged).commit().unwrap();
    }
}
