//! The recipient for formats that take Arrow batches.
//!
//! Where the plan knows every column's type, the rows become Arrow arrays on their own threads and stream into
//! the file. Otherwise they are spooled first. A batch's bounds depend on the rows alone, so both ways, and any
//! number of threads, give the same bytes.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use jsonmill_abi::Origin;
use jsonmill_runtime::batch::Schema;
use jsonmill_sdk::Type;

use super::file::OutFile;
use super::recipient::{PIECE_BYTES, Receiver, Rows, Written};
use super::spooled::{SpooledOutput, TableFile, TableFormat};
use super::{Commit, Destination, Encoded, Piece, Recipient, Writing};
use crate::Result;
use crate::arrow::{Exporter, Gatherer, Layout, Measured, Parts, Storage};
use crate::parallel::{Pool, lock};
use crate::store::Showing;

/// Past this, arrays cost more than the rows in them.
pub const MOST_DENSE_COLUMNS: usize = 256;

/// An open column that a row lacks takes no room in the spool. With more of them, a block's arrays could be huge.
const MOST_OPEN_COLUMNS: usize = 16;

/// The values of the key `json_as`.
#[derive(Clone, Copy, PartialEq, Eq, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum JsonAs {
    Json,
    String,
}

pub trait BatchFormat: TableFormat {
    /// About what one open file holds.
    const BYTES: usize;

    /// Whether JSON columns carry Arrow's mark for JSON.
    fn marks_json(&self) -> bool;

    fn start(&self, file: OutFile, layout: &Arc<Layout>, pool: &Arc<Pool>) -> Result<Box<dyn BatchFile>>;
}

/// One thread at a time calls it, in order.
pub trait BatchFile: Send {
    fn push(&mut self, batch: Parts) -> Result<()>;

    fn finish(self: Box<Self>) -> Result<OutFile>;
}

/// [`TableFormat::write`] for a format of batches.
pub fn write_table(format: &impl BatchFormat, table: &TableFile, commit: &mut Commit) -> Result<()> {
    let TableFile { table: spooled, blocks, writing, .. } = table;
    let columns = spooled.columns.iter().map(|(field, storage)| (field.name(), *storage));
    let layout = Arc::new(Layout::new(columns, format.marks_json()));
    let mut file = format.start(table.create()?, &layout, &writing.pool)?;
    if spooled.open_columns() <= MOST_OPEN_COLUMNS {
        export_on_all_threads(table, &layout, &mut *file)?;
    } else {
        let mut exporter = Exporter::of(layout);
        let mut push = |batch: Option<_>| batch.map_or(Ok(()), |batch| file.push(Parts::from(batch)));
        spooled.rows(blocks, |row| push(exporter.push(row.iter().copied())?))?;
        push(exporter.flush()?)?;
    }
    commit.add(file.finish()?, table.rows)
}

fn export_on_all_threads(table: &TableFile, layout: &Arc<Layout>, file: &mut dyn BatchFile) -> Result<()> {
    let TableFile { table: spooled, blocks, writing, .. } = table;
    let mut gatherer = Gatherer::new(layout.clone());
    let mut places = blocks.places.iter();
    let export = |&place| {
        let block = blocks.read(place)?;
        Exporter::of(layout.clone()).measure(|add| {
            spooled.rows_of(&block, |row| {
                add(row);
                Ok(())
            })
        })
    };
    let gather = |measured: Option<Measured>| {
        measured.map_or(Ok(()), |measured| gatherer.push(measured, |batch| file.push(batch)))
    };
    writing.pool.map_in_order(places.len(), || Ok(places.next()), export, gather)?;
    gatherer.flush().map_or(Ok(()), |batch| file.push(batch))
}

pub struct ColumnarOutput<F> {
    spooled: SpooledOutput<F>,
    /// Unless the data decides columns or types.
    layout: Option<Arc<Layout>>,
    streams: AtomicBool,
    stream: Mutex<Option<Stream>>,
}

struct Stream {
    file: Box<dyn BatchFile>,
    gatherer: Gatherer,
    rows: u64,
}

/// `None` if the data decides a column or its type.
fn planned_layout(schema: &Schema, marks_json: bool) -> Option<Layout> {
    if schema.open || !(1..=MOST_DENSE_COLUMNS).contains(&schema.fields.len()) {
        return None;
    }
    let mut columns = Vec::new();
    for field in &schema.fields {
        let storage = Storage::of(field);
        // The digits of a `bignumber` column decide how it is stored.
        if field.declared_type().is_none() || storage == Storage::As(Type::BigNumber) {
            return None;
        }
        columns.push((field.name(), storage));
    }
    Some(Layout::new(columns, marks_json))
}

impl<F: BatchFormat> ColumnarOutput<F> {
    pub fn new(format: F, destination: Destination, schema: Schema) -> Self {
        let layout = planned_layout(&schema, format.marks_json());
        ColumnarOutput {
            spooled: SpooledOutput::new(format, destination, schema),
            layout: layout.map(Arc::new),
            streams: AtomicBool::new(false),
            stream: Mutex::default(),
        }
    }

    /// The layout, if the rows stream into the file.
    fn streamed(&self) -> Option<&Arc<Layout>> {
        if self.streams.load(Ordering::Relaxed) { self.layout.as_ref() } else { None }
    }

    fn start(&self, layout: &Arc<Layout>, writing: &Writing) -> Result<Stream> {
        let SpooledOutput { format, destination, .. } = &self.spooled;
        let file =
            destination.create(destination.path.fixed().unwrap_or_default(), Showing::AtCommit, writing)?;
        Ok(Stream {
            file: format.start(file, layout, &writing.pool)?,
            gatherer: Gatherer::new(layout.clone()),
            rows: 0,
        })
    }
}

impl<F: BatchFormat> Recipient for ColumnarOutput<F> {
    fn open(&self, writing: &Writing) {
        let Destination { path, is_live, .. } = &self.spooled.destination;
        let streams =
            self.layout.is_some() && path.fixed().is_some() && !is_live && writing.budget.grant(F::BYTES);
        self.streams.store(streams, Ordering::Relaxed);
    }

    fn encode(&self, rows: &Rows, receive: Receiver) -> Result<()> {
        let Some(layout) = self.streamed() else { return self.spooled.encode(rows, receive) };
        let mut first = 0;
        while first < rows.batch.rows() {
            if first > 0 {
                receive(Encoded::Pause)?;
            }
            let measured = layout.export(&rows.batch.columns, first..rows.batch.rows(), PIECE_BYTES)?;
            first += measured.rows();
            receive(Encoded::Piece(Piece::new(measured.bytes(), measured)))?;
        }
        Ok(())
    }

    fn write(&self, piece: Piece, until: Option<Origin>, writing: &Writing) -> Result<Written> {
        let Some(layout) = self.streamed() else { return self.spooled.write(piece, until, writing) };
        let mut stream = lock(&self.stream);
        let measured = piece.open::<Measured>()?;
        let started = stream.take().map_or_else(|| self.start(layout, writing), Ok)?;
        let Stream { file, gatherer, rows: total } = stream.insert(started);
        let rows = measured.rows() as u64;
        *total += rows;
        gatherer.push(measured, |batch| file.push(batch))?;
        Ok(Written { rows, is_closed: false })
    }

    fn prepare(&self, commit: &mut Commit, writing: &Writing) -> Result<()> {
        let Some(Stream { mut file, mut gatherer, rows }) = lock(&self.stream).take() else {
            return self.spooled.prepare(commit, writing);
        };
        gatherer.flush().map_or(Ok(()), |batch| file.push(batch))?;
        commit.add(file.finish()?, rows)
    }
}
