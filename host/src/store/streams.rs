//! Standard input and output, pipes and devices.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use super::{Address, Content, Draft, Listed, Showing, Storage};
use crate::{Result, console};

/// The path `-`.
pub struct Standard;

impl Storage for Standard {
    fn local_path(&self, _name: &str, _folder: &Path) -> Option<PathBuf> {
        None
    }

    fn list(&self, pattern: &str, folder: &Path) -> Result<Vec<Listed>> {
        Ok(vec![Listed::look_at(Address::new(std::sync::Arc::new(Standard), pattern, folder))])
    }

    fn has(&self, _address: &Address) -> Result<bool> {
        Ok(false)
    }

    fn open(&self, _address: &Address) -> io::Result<Content> {
        Ok(Content::Pipe(Box::new(io::stdin())))
    }

    fn put(&self, _address: &Address, _showing: Showing) -> Result<Draft> {
        Ok(Draft { stream: console::stdout(), room: None, transaction: None })
    }
}

/// Opening a named pipe waits for its writer, so that is left to the first read.
pub struct NamedPipe {
    pub path: PathBuf,
    pub file: Option<File>,
}

impl Read for NamedPipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let file = self.file.take().map_or_else(|| File::open(&self.path), Ok)?;
        self.file.insert(file).read(buffer)
    }
}

/// Only standard output may lose its reader, so any other stream's broken pipe is a plain failure.
pub struct MustBeRead<W>(pub W);

impl<W: Write> Write for MustBeRead<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).map_err(|error| match error.kind() {
            io::ErrorKind::BrokenPipe => io::Error::other("its reader has gone"),
            _ => error,
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
