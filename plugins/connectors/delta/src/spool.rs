//! The keys and rows of one commit, in a temporary file. A copy of it goes into the lake with the commit.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use arrow_ipc::CompressionType;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::{IpcWriteOptions, StreamWriter};
use delta_kernel::arrow::array::RecordBatch;
use delta_kernel::arrow::error::ArrowError;
use jsonmill_sdk::connector::Folder;
use jsonmill_sdk::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::parallel::locked;

/// Of each request when the file is copied.
const COPIED_BYTES: u64 = 4 << 20;

/// Where a batch lies. Each is an Arrow IPC stream of its own.
#[derive(Clone, Serialize, Deserialize)]
pub struct SpooledBatch {
    bytes: Range<u64>,
    pub rows: u64,
}

pub struct Spool {
    temporary_folder: PathBuf,
    file: Mutex<File>,
    size: u64,
}

impl Spool {
    pub fn new(temporary_folder: &Path) -> Result<Spool> {
        let file =
            tempfile::tempfile_in(temporary_folder).map_err(|error| failure(temporary_folder, error))?;
        Ok(Spool { temporary_folder: temporary_folder.to_owned(), file: Mutex::new(file), size: 0 })
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<Range<u64>> {
        let start = self.size;
        let mut file = locked(&self.file);
        let written = file.seek(SeekFrom::Start(start)).and_then(|_| file.write_all(bytes));
        written.map_err(|error| failure(&self.temporary_folder, error))?;
        self.size += bytes.len() as u64;
        Ok(start..self.size)
    }

    pub fn read(&self, range: Range<u64>) -> Result<Vec<u8>> {
        if range.start > range.end || range.end > self.size {
            return Err(Error::fail("the file of the commit's changes has been cut short"));
        }
        let mut bytes = vec![0; (range.end - range.start) as usize];
        let mut file = locked(&self.file);
        let read = file.seek(SeekFrom::Start(range.start)).and_then(|_| file.read_exact(&mut bytes));
        read.map_err(|error| failure(&self.temporary_folder, error))?;
        Ok(bytes)
    }

    pub fn append_batch(&mut self, batch: &RecordBatch) -> Result<SpooledBatch> {
        let bytes = self.append(&encode(batch).map_err(Error::fail)?)?;
        Ok(SpooledBatch { bytes, rows: batch.num_rows() as u64 })
    }

    pub fn read_batch(&self, batch: &SpooledBatch) -> Result<RecordBatch> {
        let bytes = self.read(batch.bytes.clone())?;
        let mut stream = StreamReader::try_new(Cursor::new(bytes), None).map_err(Error::fail)?;
        stream
            .next()
            .ok_or_else(|| Error::fail("a batch of the commit's changes is empty"))?
            .map_err(Error::fail)
    }

    pub fn upload(&self, folder: &Folder, name: &str) -> Result<()> {
        let mut copy = folder.create(name)?;
        for range in pieces(self.size) {
            copy.write_all(&self.read(range)?)?;
        }
        copy.commit()?;
        Ok(())
    }

    pub fn download(&mut self, folder: &Folder, name: &str, size: u64) -> Result<()> {
        for range in pieces(size) {
            self.append(&folder.read(name, range)?)?;
        }
        Ok(())
    }
}

fn encode(batch: &RecordBatch) -> Result<Vec<u8>, ArrowError> {
    let options = IpcWriteOptions::default().try_with_compression(Some(CompressionType::LZ4_FRAME))?;
    let mut stream = StreamWriter::try_new_with_options(Vec::new(), &batch.schema(), options)?;
    stream.write(batch)?;
    stream.into_inner()
}

fn pieces(size: u64) -> impl Iterator<Item = Range<u64>> {
    (0..size).step_by(COPIED_BYTES as usize).map(move |start| start..size.min(start + COPIED_BYTES))
}

fn failure(folder: &Path, cause: io::Error) -> Error {
    Error::fail(format!(
        "can't use the temporary folder {} (set TMPDIR to move it): {cause}",
        folder.display()
    ))
}
