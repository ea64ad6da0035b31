//! Parquet files, and Arrow files and streams.

mod parquet;
mod thrift;

use std::collections::HashMap;
use std::io::BufReader;
use std::sync::{Arc, Mutex};

use arrow_array::{RecordBatch, RecordBatchIterator, RecordBatchReader};
use arrow_ipc::reader::{FileReader, StreamReader};
use jsonmill_abi::Origin;
use jsonmill_sdk::batch::Schema;
use jsonmill_sdk::{Conversion, Field};

use super::columns::Names;
use super::{Files, Format, Planned, Wanted};
use crate::input::source::{Cut, Reader, Records, Share, Source};
use crate::input::{Context, Decoded, Refusal};
use crate::parallel::lock;
use crate::store::RangeReader;
use crate::{Control, Error, Result};

pub const PARQUET: Format =
    Format { name: "parquet", extensions: &["parquet"], family: "columnar", options: &[], plan };
pub const ARROW: Format = Format { name: "arrow", extensions: &["arrow", "arrows", "feather"], ..PARQUET };

/// Few enough that a batch of large documents stays small.
const ROWS: usize = 512;

type Batches = Box<dyn RecordBatchReader + Send>;

fn plan(wanted: &Wanted) -> Result<Planned> {
    let files = wanted.files;
    files.require_all()?;
    let (mut names, mut all, mut pipes) = (Names::default(), Vec::<Field>::new(), HashMap::new());
    for (number, entry) in files.entries.iter().enumerate() {
        let (batches, refuse) =
            (open(files, number, wanted.control)?, |problem| Error::reading(files.name(number), problem));
        let fields = crate::arrow::fields_of(&batches.schema()).map_err(refuse)?;
        let own: Vec<_> = fields.iter().map(|field| field.name().to_owned()).collect();
        for (column, field) in names.place(&own).map_err(refuse)?.into_iter().zip(fields) {
            match all.get(column).map(Field::column_type) {
                None => all.push(field),
                Some(known) if known == field.column_type() => {}
                Some(known) => {
                    let (name, own, known) = (field.name(), field.column_type().name(), known.name());
                    return Err(refuse(format!(
                        "the column `{name}` is {own} here, but {known} in an earlier file"
                    )));
                }
            }
        }
        if entry.address.path.as_ref().is_none_or(|path| !path.is_file()) {
            pipes.insert(number, batches);
        }
    }
    let schema = Schema { open: all.is_empty(), fields: all.clone() };
    Ok(Planned::new(schema, ColumnarFiles { files: files.clone(), fields: all, pipes: Mutex::new(pipes) }))
}

/// These formats are read from their end, so a pipe or a compressed file is spooled first.
fn open(files: &Files, file: usize, control: &Arc<Control>) -> Result<Batches> {
    let mut window = files.open(file, control)?;
    window.fill(8)?;
    let (is_empty, is_arrow_file) = (window.bytes().is_empty(), window.bytes().starts_with(b"ARROW1"));
    let reader = RangeReader { ranges: window.keep()?.file, offset: 0 };
    if window.is_spooling() {
        window.skip_until(u64::MAX, |_| None)?;
    }
    window.damage.take().map_or(Ok(()), |damage| Err(Error::reading(&window.name, damage)))?;
    let open = || -> Result<Batches, Box<dyn std::error::Error>> {
        Ok(if is_empty {
            Box::new(RecordBatchIterator::new([], arrow_schema::Schema::empty().into()))
        } else if files.format(file).name == PARQUET.name {
            Box::new(parquet::open(reader, ROWS)?)
        } else if is_arrow_file {
            Box::new(FileReader::try_new(BufReader::new(reader), None)?)
        } else {
            Box::new(StreamReader::try_new(BufReader::new(reader), None)?)
        })
    };
    Error::catch(|| open().map_err(Error::run)).map_err(|error| Error::reading(&window.name, error))
}

struct ColumnarFiles {
    files: Files,
    fields: Vec<Field>,
    /// By file: what planning has begun to read and can't open again.
    pipes: Mutex<HashMap<usize, Batches>>,
}

impl Source for ColumnarFiles {
    fn open(&self, part: usize, context: &Context) -> Result<Option<Box<dyn Reader>>> {
        // An Arrow stream that is cut between two batches just ends.
        part.checked_sub(1).map_or(Ok(()), |before| self.files.entries[before].check_whole())?;
        if part == self.files.entries.len() {
            return Ok(None);
        }
        let opened = lock(&self.pipes).remove(&part);
        let batches = opened.map_or_else(|| open(&self.files, part, &context.control), Ok)?;
        Ok(Some(Box::new(ArrowBatches::new(self.files.name(part), batches, self.fields.clone(), Vec::new()))))
    }
}

pub struct ArrowBatches {
    name: String,
    batches: Batches,
    rest: Option<RecordBatch>,
    columns: Arc<Columns>,
}

struct Columns {
    fields: Vec<Field>,
    conversions: Vec<Option<Conversion>>,
}

impl ArrowBatches {
    pub fn new(
        name: &str,
        batches: Batches,
        fields: Vec<Field>,
        conversions: Vec<Option<Conversion>>,
    ) -> Self {
        ArrowBatches {
            name: name.to_owned(),
            batches,
            rest: None,
            columns: Arc::new(Columns { fields, conversions }),
        }
    }
}

impl Reader for ArrowBatches {
    fn next(&mut self, context: &Context) -> Result<Option<Box<dyn Share>>> {
        if self.rest.is_none() {
            let read = Error::catch(|| self.batches.next().transpose().map_err(Error::run));
            self.rest = read.map_err(|error| Error::reading(&self.name, error))?;
        }
        let Some(batch) = self.rest.take() else { return Ok(None) };
        let rows = batch.num_rows().min(context.batch_rows).min(ROWS);
        self.rest = (rows < batch.num_rows()).then(|| batch.slice(rows, batch.num_rows() - rows));
        Ok(Some(Box::new(Cut(Box::new(ArrowRows {
            batch: batch.slice(0, rows),
            columns: self.columns.clone(),
        })))))
    }
}

struct ArrowRows {
    batch: RecordBatch,
    columns: Arc<Columns>,
}

impl Records for ArrowRows {
    fn count(&self) -> usize {
        self.batch.num_rows()
    }

    fn decode(self: Box<Self>, first: Origin) -> Decoded {
        let (mut origins, mut refusals) = (Vec::with_capacity(self.count()), Vec::new());
        let Columns { fields, conversions } = &*self.columns;
        let columns = crate::arrow::import(&self.batch, fields, conversions, |index, verdict| {
            let origin = Origin { record: first.record + index as u64, ..first };
            match verdict {
                Ok(()) => origins.push(origin),
                Err((error, row)) => refusals.push(Refusal { origin, error, row }),
            }
        });
        Decoded::new(origins, columns, refusals)
    }
}
