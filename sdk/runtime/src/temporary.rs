//! The temporary storage on which both the spilling of steps and the host's spools stand.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use crate::Error;

/// A file that is appended to, and that any threads read at any offset. It has no name, so not even a crash can
/// leave it behind.
pub struct TemporaryFile(File);

impl TemporaryFile {
    /// An empty one.
    pub fn create_in(folder: &Path) -> io::Result<TemporaryFile> {
        tempfile::tempfile_in(folder).map(TemporaryFile)
    }

    /// Fills `buffer`.
    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        read_at(&self.0, offset, buffer)
    }
}

impl Write for &TemporaryFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (&self.0).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// What the user is told of any fault with a temporary file. Most often the folder's disk is full.
pub fn failure(folder: &Path, cause: impl Display) -> Error {
    let folder = folder.display();
    Error::fail(format!("can't use the temporary folder {folder} (set TMPDIR to move it): {cause}"))
}

/// Fills `buffer` from a file that other threads may be reading too.
#[cfg(unix)]
pub fn read_at(file: &File, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, buffer, offset)
}

/// Fills `buffer` from a file that other threads may be reading too.
#[cfg(windows)]
pub fn read_at(mut file: &File, mut offset: u64, mut buffer: &mut [u8]) -> io::Result<()> {
    use std::io::Seek;
    // On Windows such a read moves the position at which the next write goes.
    let position = file.stream_position()?;
    while !buffer.is_empty() {
        let read = std::os::windows::fs::FileExt::seek_read(file, buffer, offset)?;
        if read == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        offset += read as u64;
        buffer = &mut buffer[read..];
    }
    file.seek(io::SeekFrom::Start(position))?;
    Ok(())
}
