//! Turns batches into pieces of output, on any thread.

use indexmap::{IndexMap, IndexSet};
use jsonmill_abi::{Column, Origin, Values, Viewed};
use jsonmill_sdk::host::{Array, Batch};
use jsonmill_sdk::{Settings, Type};

use super::table::Survey;
use super::{Format, Output};
use crate::Result;

/// Rows can share one large value, so a small batch may still be far too large to encode at once.
const PIECE_BYTES: usize = 4 << 20;

pub enum Prepared {
    Piece(Box<Piece>),
    /// This row of the batch can't be written.
    Refused(usize, jsonmill_sdk::Error),
    /// What has been handed over should be written before more is made.
    Pause,
}

/// Rows for one file.
#[derive(Default)]
pub struct Piece {
    /// The path, if columns decide it.
    pub(super) file: String,
    pub(super) rows: u64,
    pub(super) text: String,
    /// For a live output: each row's origin, and where its text starts.
    starts: Vec<(Origin, usize)>,
    pub(super) packed: Vec<u8>,
    pub(super) survey: Option<Survey>,
    pub(super) batch: Option<Batch>,
    /// The open columns of this piece and of those made with it, by first appearance in the port.
    pub(super) first_seen: Vec<String>,
    pub(super) has_blank_line: bool,
}

impl Piece {
    pub fn bytes(&self) -> usize {
        let batch = self.batch.as_ref().map_or(0, |_| 512 << 10);
        256 + self.text.capacity() + self.packed.capacity() + batch
    }

    /// For a live output, its rows from records before `origin`.
    pub fn before(mut self, origin: Origin) -> Option<Piece> {
        let rows = match &mut self.batch {
            Some(batch) => {
                *batch = batch.take(&Vec::from_iter(
                    0..batch.origins.iter().take_while(|&&own| own < origin).count() as u32,
                ));
                batch.rows()
            }
            None => self.starts.iter().take_while(|start| start.0 < origin).count(),
        };
        self.text.truncate(self.starts.get(rows).map_or(self.text.len(), |start| start.1));
        (rows > 0).then_some(Piece { rows: rows as u64, ..self })
    }
}

/// The rows in runs whose unchecked or large JSON can be held at once; `None` if that is all of them.
pub fn bounded_slices<'a>(columns: impl Iterator<Item = &'a Column>) -> Option<Vec<Vec<u32>>> {
    let heavy = |column: &&Column| {
        column.type_tag == Type::Json as u32
            && (column.flags & Column::CHECKED == 0 || !column.documents.is_empty())
    };
    let views: Vec<_> = columns
        .filter(heavy)
        .filter_map(|column| if let Values::Views(views) = &column.values { Some(views) } else { None })
        .collect();
    let (rows, mut starts, mut bytes) = (views.first()?.len(), vec![0], 0);
    for row in 0..rows {
        if bytes >= PIECE_BYTES {
            starts.push(row as u32);
            bytes = 0;
        }
        for views in &views {
            bytes += match views[row].get() {
                Viewed::Inline(_) => 0,
                Viewed::Span(_, span) => span.len(),
                Viewed::Document(_) => PIECE_BYTES,
            };
        }
    }
    starts.push(rows as u32);
    (starts.len() > 2).then(|| starts.windows(2).map(|run| (run[0]..run[1]).collect()).collect())
}

type Receiver<'r> = &'r mut dyn FnMut(Prepared) -> Result<()>;

impl Output {
    pub fn prepare(&self, batch: &Batch, settings: &Settings, receive: Receiver) -> Result<()> {
        let batch = self.projection.apply(batch);
        let Some(slices) = bounded_slices(batch.columns.iter().map(|column| &column.0)) else {
            return self.prepare_slice(batch, 0, settings, receive);
        };
        slices.iter().try_for_each(|rows| {
            self.prepare_slice(batch.take(rows), rows[0] as usize, settings, receive)?;
            receive(Prepared::Pause)
        })
    }

    fn prepare_slice(
        &self,
        batch: Batch,
        first: usize,
        settings: &Settings,
        receive: Receiver,
    ) -> Result<()> {
        let mut broken = Vec::new();
        let columns: Vec<Array> = batch
            .columns
            .into_iter()
            .map(|column| column.checked(settings, |row, error| broken.push((row, error))))
            .collect();
        broken.sort_by_key(|(row, _)| std::cmp::Reverse(*row));
        broken.dedup_by_key(|(row, _)| *row);
        let (written, in_path) = columns.split_at(columns.len() - self.path.columns.len());

        let mut files: IndexMap<String, Piece, foldhash::fast::RandomState> = IndexMap::default();
        let (mut only, mut path, mut scratch, mut kept, mut bytes) =
            (Piece::default(), String::new(), String::new(), Vec::new(), 0);
        let (mut first_seen, is_one_column) = (IndexSet::new(), self.is_one_column_csv());
        for (row, &origin) in batch.origins.iter().enumerate() {
            let result = broken
                .pop_if(|(broken, _)| *broken == row)
                .map_or(Ok(()), |(_, error)| Err(error))
                .and_then(|()| {
                    let piece = match in_path {
                        [] => &mut only,
                        _ => {
                            self.path.fill(in_path.iter().map(|column| column.get(row)), &mut path)?;
                            let known = files
                                .get_index_of(&path)
                                .unwrap_or_else(|| files.insert_full(path.clone(), Piece::default()).0);
                            &mut files[known]
                        }
                    };
                    let start = piece.text.len() + piece.packed.len();
                    match &self.format {
                        Format::Text(format) => format.write(&mut piece.text, written, row, &mut scratch)?,
                        Format::Tap(_) => kept.push(row as u32),
                        _ => {
                            let width = piece.survey.as_ref().map_or(0, Survey::width);
                            self.pack(piece, written, row);
                            let grown = piece
                                .survey
                                .iter()
                                .filter(|survey| !in_path.is_empty() && survey.width() > width);
                            first_seen.extend(grown.flat_map(|survey| survey.names_from(width)).cloned());
                        }
                    }
                    piece.has_blank_line |= is_one_column && written[0].is_null(row);
                    if self.is_live && !piece.text.is_empty() {
                        piece.starts.push((origin, start));
                    }
                    piece.rows += 1;
                    bytes += piece.text.len() + piece.packed.len() - start;
                    // A guess from the first rows spares the text most of its growing.
                    if piece.rows == 16 && in_path.is_empty() {
                        piece
                            .text
                            .reserve((piece.text.len() / 14 * (batch.origins.len() - row)).min(PIECE_BYTES));
                    }
                    Ok(())
                });
            match result {
                Err(error) if error.code().is_none() => return Err(crate::Error::run(error)),
                Err(error) => receive(Prepared::Refused(first + row, error))?,
                Ok(()) if bytes > PIECE_BYTES => {
                    bytes = 0;
                    hand_over(
                        std::mem::take(&mut only),
                        files.drain(..),
                        std::mem::take(&mut first_seen),
                        receive,
                    )?;
                    receive(Prepared::Pause)?;
                }
                Ok(()) => {}
            }
        }
        only.batch = (!kept.is_empty()).then(|| Batch { origins: batch.origins, columns }.take(&kept));
        hand_over(only, files.into_iter(), first_seen, receive)
    }

    fn pack(&self, piece: &mut Piece, columns: &[Array], row: usize) {
        let values = columns.iter().map(|column| column.get(row));
        let is_typed = !matches!(self.format, Format::OpenCsv(_));
        piece.survey.get_or_insert_with(|| Survey::new(&self.schema)).pack_row(
            values,
            &self.schema,
            is_typed,
            &mut piece.packed,
        );
    }
}

fn hand_over(
    only: Piece,
    files: impl Iterator<Item = (String, Piece)>,
    mut first_seen: IndexSet<String>,
    receive: Receiver,
) -> Result<()> {
    let pieces = files.map(|(file, piece)| Piece { file, ..piece }).chain([only]);
    for piece in pieces.filter(|piece| piece.rows > 0) {
        receive(Prepared::Piece(Box::new(Piece { first_seen: first_seen.drain(..).collect(), ..piece })))?;
    }
    Ok(())
}
