//! The temporary storage on which both the spilling of steps and the host's spools stand.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::Error;

/// A file that is appended to, and that any threads read at any offset. It has no name, so not even a crash can
/// leave it behind.
pub struct TemporaryFile {
    file: File,
    /// Where the next write goes. The file's own position won't do, since on Windows every read moves it.
    length: AtomicU64,
}

impl TemporaryFile {
    /// An empty one.
    pub fn create_in(folder: &Path) -> io::Result<TemporaryFile> {
        Ok(TemporaryFile { file: tempfile::tempfile_in(folder)?, length: AtomicU64::new(0) })
    }

    /// Fills `buffer`.
    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        read_at(&self.file, offset, buffer)
    }
}

impl Write for &TemporaryFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let offset = self.length.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        write_at(&self.file, offset, bytes)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// What the user is told of any fault with a temporary file. Most often the folder's disk is full.
pub fn failure(folder: &Path, cause: impl Display) -> Error {
    let folder = folder.display();
    let variable = if cfg!(windows) { "TMP" } else { "TMPDIR" };
    Error::fail(format!("can't use the temporary folder {folder} (set {variable} to move it): {cause}"))
}

/// Fills `buffer` from a file that other threads may be reading too.
#[cfg(unix)]
pub fn read_at(file: &File, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, buffer, offset)
}

/// Fills `buffer` from a file that other threads may be reading too.
#[cfg(windows)]
pub fn read_at(file: &File, mut offset: u64, mut buffer: &mut [u8]) -> io::Result<()> {
    while !buffer.is_empty() {
        let read = std::os::windows::fs::FileExt::seek_read(file, buffer, offset)?;
        if read == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        offset += read as u64;
        buffer = &mut buffer[read..];
    }
    Ok(())
}

#[cfg(unix)]
fn write_at(file: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
    std::os::unix::fs::FileExt::write_all_at(file, bytes, offset)
}

#[cfg(windows)]
fn write_at(file: &File, mut offset: u64, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        let written = std::os::windows::fs::FileExt::seek_write(file, bytes, offset)?;
        if written == 0 {
            return Err(io::ErrorKind::WriteZero.into());
        }
        offset += written as u64;
        bytes = &bytes[written..];
    }
    Ok(())
}
