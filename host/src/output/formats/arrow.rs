//! Arrow's file format.

use std::sync::Arc;

use arrow_ipc::writer::FileWriter;

use super::Format;
use crate::arrow::{Layout, Parts};
use crate::output::Commit;
use crate::output::columnar::{BatchFile, BatchFormat, write_table};
use crate::output::encoders::Encoders;
use crate::output::file::OutFile;
use crate::output::plan::Planned;
use crate::output::spooled::{TableFile, TableFormat};
use crate::parallel::Pool;
use crate::{Error, Result};

pub const ARROW: Format = Format {
    name: "arrow",
    extensions: &["arrow", "feather"],
    options: &[],
    plan: |wanted| Ok(Planned::batches(wanted.choice()?, Arrow)),
};

struct Arrow;

impl TableFormat for Arrow {
    fn write(&self, file: &TableFile, commit: &mut Commit) -> Result<()> {
        write_table(self, file, commit)
    }
}

impl BatchFormat for Arrow {
    const BYTES: usize = 4 << 20;

    fn start(&self, file: OutFile, layout: &Arc<Layout>, pool: &Arc<Pool>) -> Result<Box<dyn BatchFile>> {
        let writer = FileWriter::try_new(file, &layout.schema).map_err(Error::run)?;
        let encoders = Encoders::new(writer, pool, |writer, batch| writer.write(&batch).map_err(Error::run));
        Ok(Box::new(ArrowFile { encoders, layout: layout.clone() }))
    }
}

struct ArrowFile {
    encoders: Encoders<FileWriter<OutFile>, arrow_array::RecordBatch>,
    layout: Arc<Layout>,
}

impl BatchFile for ArrowFile {
    fn push(&mut self, batch: Parts) -> Result<()> {
        let layout = self.layout.clone();
        self.encoders.defer(batch.bytes, move || layout.join(&batch.parts));
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<OutFile> {
        self.encoders.finish()?.into_inner().map_err(Error::run)
    }
}
