//! A named lock beside a file, which the system releases when its process dies.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use super::Inode;

pub struct Lock {
    path: PathBuf,
    created_folders: usize,
    _held: File,
}

impl Lock {
    /// `None` if another has it.
    pub fn try_beside(file: &Path, name: &str) -> io::Result<Option<Lock>> {
        // A checksum keeps the name short, whatever the file and the lock are called.
        let mut checksum = flate2::Crc::new();
        checksum.update(file.file_name().unwrap_or_default().as_encoded_bytes());
        checksum.update(name.as_bytes());
        let path = file.with_file_name(format!(".jsonmill.{:08x}.lock", checksum.sum()));
        let created_folders = path.ancestors().skip(1).take_while(|folder| !folder.exists()).count();
        loop {
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            // Windows locks no file that is open only for appending.
            let held = File::options().create(true).write(true).truncate(false).open(&path)?;
            match held.try_lock() {
                Err(TryLockError::WouldBlock) => return Ok(None),
                locked => locked?,
            }
            // Its last holder may have removed it just before it was locked.
            if let Ok(named) = path.metadata()
                && Inode::at(&path, &named) == Inode::of_open(&held)
            {
                return Ok(Some(Lock { path, created_folders, _held: held }));
            }
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
        let _ = self.path.ancestors().skip(1).take(self.created_folders).try_for_each(fs::remove_dir);
    }
}
