//! The recipient for formats that must know all columns and their types before the first row.

use std::sync::{Arc, Mutex};

use indexmap::IndexSet;
use jsonmill_abi::Origin;
use jsonmill_runtime::batch::Schema;
use jsonmill_runtime::driver::origin_to_bytes;

use super::file::OutFile;
use super::recipient::{FILE_OVERHEAD_BYTES, PIECE_BYTES, Receiver, Rows, Written};
use super::shelf::{Blocks, Shelf};
use super::table::{ColumnSurvey, SpooledTable};
use super::{Commit, Destination, Encoded, Piece, Recipient, Writing};
use crate::parallel::lock;
use crate::store::{Address, Showing};
use crate::{Error, Result};

/// Writes whole tables, after the last row of the run.
pub trait TableFormat: Send + Sync + 'static {
    /// Whether it needs a type for each column that has none declared.
    const IS_TYPED: bool = true;
    /// Whether a table without columns should get an empty one.
    const NEEDS_A_COLUMN: bool = false;
    /// Whether it may refuse rows while the commit loads them, and so needs [`SpooledTable::placed_rows`].
    const KEEPS_ORIGINS: bool = false;

    /// Asked as a file grows, so that one that can't be written fails early.
    fn check_size(&self, rows: u64, columns: usize) -> Result<(), String> {
        let _ = (rows, columns);
        Ok(())
    }

    /// Writes one file's rows, and adds it to the commit. One thread calls it, for each file in turn.
    fn write(&self, file: &TableFile, commit: &mut Commit) -> Result<()>;
}

pub struct TableFile<'a> {
    pub name: &'a str,
    pub table: &'a Arc<SpooledTable>,
    pub rows: u64,
    pub blocks: Blocks<'a>,
    pub destination: &'a Destination,
    pub writing: &'a Writing,
}

impl TableFile<'_> {
    pub fn address(&self) -> Result<Address> {
        self.destination.address(self.name, self.writing)
    }

    pub fn create(&self) -> Result<OutFile> {
        self.destination.create(self.name, Showing::AtCommit, self.writing)
    }
}

pub struct SpooledOutput<F> {
    pub format: F,
    pub destination: Destination,
    schema: Schema,
    state: Mutex<SpooledRows>,
}

#[derive(Default)]
struct SpooledRows {
    shelf: Shelf,
    /// All files of an output have the same columns.
    survey: ColumnSurvey,
}

#[derive(Default)]
struct Packed {
    file: String,
    rows: u64,
    bytes: Vec<u8>,
    survey: ColumnSurvey,
}

struct PackedFiles {
    files: Vec<Packed>,
    /// The open columns of several files, by first appearance in the port.
    first_seen: IndexSet<String>,
}

impl<F: TableFormat> SpooledOutput<F> {
    pub fn new(format: F, destination: Destination, schema: Schema) -> Self {
        SpooledOutput { format, destination, schema, state: Mutex::default() }
    }

    fn hand_over(&self, packed: &mut PackedFiles, rows: &Rows, receive: Receiver) -> Result<()> {
        let filled = packed.files.iter_mut().enumerate().filter(|(_, file)| file.rows > 0);
        let named = filled.map(|(at, file)| Packed {
            file: rows.files.name(at, &self.destination.path),
            ..std::mem::take(file)
        });
        let piece =
            PackedFiles { files: named.collect(), first_seen: std::mem::take(&mut packed.first_seen) };
        receive(Encoded::Piece(Piece::new(
            piece.files.iter().map(|file| FILE_OVERHEAD_BYTES + file.bytes.capacity()).sum(),
            piece,
        )))
    }
}

impl<F: TableFormat> Recipient for SpooledOutput<F> {
    fn encode(&self, rows: &Rows, receive: Receiver) -> Result<()> {
        let files = std::iter::repeat_with(Packed::default).take(rows.files.count()).collect();
        let mut packed = PackedFiles { files, first_seen: IndexSet::new() };
        let mut bytes = 0;
        for row in 0..rows.batch.rows() {
            let file = &mut packed.files[rows.files.of(row)];
            if file.rows == 0 {
                file.survey = ColumnSurvey::new(&self.schema);
            }
            let width = file.survey.width();
            let start = file.bytes.len();
            if F::KEEPS_ORIGINS {
                file.bytes.extend(origin_to_bytes(rows.batch.origins[row]));
            }
            let values = rows.batch.columns.iter().map(|column| column.get(row));
            file.survey.pack_row(values, &self.schema, F::IS_TYPED, &mut file.bytes);
            if file.survey.width() > width && rows.files.count() > 1 {
                packed.first_seen.extend(file.survey.names_from(width).cloned());
            }
            file.rows += 1;
            bytes += file.bytes.len() - start;
            if bytes > PIECE_BYTES {
                bytes = 0;
                self.hand_over(&mut packed, rows, receive)?;
                receive(Encoded::Pause)?;
            }
        }
        self.hand_over(&mut packed, rows, receive)
    }

    fn write(&self, piece: Piece, until: Option<Origin>, writing: &Writing) -> Result<Written> {
        // The run is failing, so no file will be written.
        if until.is_some() {
            return Ok(Written { rows: 0, is_closed: false });
        }
        let SpooledRows { shelf, survey } = &mut *lock(&self.state);
        let PackedFiles { files, first_seen } = piece.open()?;
        let label = &self.destination.label;
        let mut rows = 0;
        survey.reserve(first_seen);
        for packed in files {
            let shelved = shelf.file(packed.file, &self.destination, writing)?;
            let places = survey.merge(packed.survey);
            if survey.width() > writing.settings.columns {
                return Err(Error::writing(label, writing.settings.too_wide().context("counting all rows")));
            }
            let fits = self.format.check_size(shelved.rows + packed.rows, survey.width());
            fits.map_err(|problem| Error::writing(label, problem))?;
            shelved.append(packed.rows, &places, &packed.bytes, writing)?;
            rows += packed.rows;
        }
        Ok(Written { rows, is_closed: false })
    }

    fn prepare(&self, commit: &mut Commit, writing: &Writing) -> Result<()> {
        let SpooledRows { shelf, survey } = std::mem::take(&mut *lock(&self.state));
        let destination = &self.destination;
        let mut table = SpooledTable::new(&self.schema, &survey);
        if F::KEEPS_ORIGINS {
            table.has_origins = true;
            commit.refusers.push((destination.id, destination.label.clone()));
        }
        let table = &Arc::new(if F::NEEDS_A_COLUMN { table.with_some_column() } else { table });
        for (name, shelved) in &shelf.into_files(destination) {
            let blocks = shelved.blocks(writing)?;
            self.format.write(
                &TableFile { name, table, rows: shelved.rows, blocks, destination, writing },
                commit,
            )?;
        }
        Ok(())
    }
}
