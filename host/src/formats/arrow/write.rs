//! Arrow's file format, and its stream.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_ipc::writer::{FileWriter, StreamWriter};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value as Json;

use crate::arrow::{Layout, Parts};
use crate::output::columnar::{BatchFile, BatchFormat, JsonAs, write_table};
use crate::output::encoders::Encoders;
use crate::output::file::OutFile;
use crate::output::spooled::{TableFile, TableFormat};
use crate::output::{Commit, OutputFormat, Planned, Wanted};
use crate::parallel::Pool;
use crate::{Error, Result};

#[derive(Deserialize, JsonSchema)]
pub struct WriteOptions {
    /// `string` leaves out the mark for JSON, which some readers refuse.
    json_as: Option<JsonAs>,
}

#[derive(PartialEq, Eq)]
pub enum ArrowOutput {
    File,
    Stream,
}

impl OutputFormat for ArrowOutput {
    fn plan(&self, options: Json, wanted: &Wanted) -> Result<Planned> {
        let options: WriteOptions = wanted.place.read(options)?;
        let arrow = Arrow {
            is_stream: *self == ArrowOutput::Stream,
            marks_json: options.json_as != Some(JsonAs::String),
        };
        Ok(Planned::batches(wanted.choice()?, arrow))
    }
}

struct Arrow {
    is_stream: bool,
    marks_json: bool,
}

impl TableFormat for Arrow {
    fn write(&self, file: &TableFile, commit: &mut Commit) -> Result<()> {
        write_table(self, file, commit)
    }
}

impl BatchFormat for Arrow {
    const BYTES: usize = 4 << 20;

    fn marks_json(&self) -> bool {
        self.marks_json
    }

    fn start(&self, file: OutFile, layout: &Arc<Layout>, pool: &Arc<Pool>) -> Result<Box<dyn BatchFile>> {
        let writer = if self.is_stream {
            StreamWriter::try_new(file, &layout.schema).map(Writer::Stream)
        } else {
            FileWriter::try_new(file, &layout.schema).map(Writer::File)
        };
        let encoders = Encoders::new(writer.map_err(Error::run)?, pool, |writer, batch| match writer {
            Writer::File(writer) => writer.write(&batch).map_err(Error::run),
            Writer::Stream(writer) => writer.write(&batch).map_err(Error::run),
        });
        Ok(Box::new(ArrowFile { encoders, layout: layout.clone() }))
    }
}

enum Writer {
    File(FileWriter<OutFile>),
    Stream(StreamWriter<OutFile>),
}

struct ArrowFile {
    encoders: Encoders<Writer, RecordBatch>,
    layout: Arc<Layout>,
}

impl BatchFile for ArrowFile {
    fn push(&mut self, batch: Parts) -> Result<()> {
        let layout = self.layout.clone();
        self.encoders.defer(batch.bytes, move || layout.join(&batch.parts));
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<OutFile> {
        match self.encoders.finish()? {
            Writer::File(writer) => writer.into_inner().map_err(Error::run),
            Writer::Stream(writer) => writer.into_inner().map_err(Error::run),
        }
    }
}
