//! Parquet files, and Arrow files and streams.

use std::fs::File;
use std::io::{BufReader, Seek};

use arrow_array::{RecordBatch, RecordBatchIterator, RecordBatchReader};
use arrow_ipc::reader::{FileReader, StreamReader};
use arrow_schema::{Schema, SchemaRef};

use super::chunk::Framed;
use super::window::Window;
use crate::job::file::InputFormat;
use crate::{Error, Result};

/// Few enough that a batch of large documents stays small.
const ROWS: usize = 512;

type Batches = Box<dyn RecordBatchReader + Send>;

pub struct Columnar {
    name: String,
    batches: Batches,
    rest: Option<RecordBatch>,
}

impl Columnar {
    pub fn new(name: &str, batches: Batches) -> Columnar {
        Columnar { name: name.to_owned(), batches, rest: None }
    }

    /// These formats are read from their end, so a pipe or a compressed file is spooled first.
    pub fn open(mut window: Window, format: InputFormat) -> Result<Columnar> {
        window.fill(8)?;
        let (is_empty, is_arrow_file) = (window.bytes().is_empty(), window.bytes().starts_with(b"ARROW1"));
        let backing = window.keep()?;
        if window.is_spooling() {
            window.skip_until(u64::MAX, |_| None)?;
        }
        window.damage.take().map_or(Ok(()), |damage| Err(Error::reading(&window.name, damage)))?;
        let open = |mut file: File| -> Result<Batches, Box<dyn std::error::Error>> {
            file.rewind()?;
            Ok(match format {
                _ if is_empty => Box::new(RecordBatchIterator::new([], Schema::empty().into())),
                InputFormat::Parquet => Box::new(super::parquet::open(file, ROWS)?),
                _ if is_arrow_file => Box::new(FileReader::try_new(BufReader::new(file), None)?),
                _ => Box::new(StreamReader::try_new(BufReader::new(file), None)?),
            })
        };
        let batches =
            Error::catch(|| open(backing.file.try_clone().map_err(Error::run)?).map_err(Error::run));
        Ok(Columnar::new(&window.name, batches.map_err(|error| Error::reading(&window.name, error))?))
    }

    pub fn schema(&self) -> SchemaRef {
        self.batches.schema()
    }

    pub fn next(&mut self, batch_rows: usize) -> Result<Option<Framed>> {
        let read = || Error::catch(|| self.batches.next().transpose().map_err(Error::run));
        let batch = self
            .rest
            .take()
            .map(Some)
            .map_or_else(read, Ok)
            .map_err(|error| Error::reading(&self.name, error))?;
        Ok(batch.map(|batch| {
            let rows = batch.num_rows().min(batch_rows).min(ROWS);
            self.rest = (rows < batch.num_rows()).then(|| batch.slice(rows, batch.num_rows() - rows));
            Framed::Arrow(batch.slice(0, rows))
        }))
    }
}
