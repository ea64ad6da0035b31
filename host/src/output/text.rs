//! The recipient for formats that can be written row by row.

use std::io::Read;
use std::sync::Mutex;

use bytes::Bytes;
use jsonmill_abi::Origin;
use jsonmill_runtime::batch::{Array, Batch};

use super::compress::BLOCK_BYTES;
use super::file::OutFile;
use super::recipient::{FILE_OVERHEAD_BYTES, PIECE_BYTES, Receiver, Rows, Written};
use super::shelf::Shelf;
use super::{Commit, Destination, Encoded, Piece, Recipient, Writing};
use crate::parallel::lock;
use crate::store::{Address, Showing};
use crate::{Error, Result};

/// What an open file counts for. It keeps the open ones under a hundred or so.
const OPEN_BYTES: usize = 640 << 10;

/// The text of rows that follow each other.
pub struct RowRun {
    pub text: Vec<u8>,
    pub rows: usize,
}

impl RowRun {
    /// How much to reserve once so many rows have been written, which spares a text most of its growing.
    #[inline]
    pub fn room_to_add(bytes: usize, rows: usize, rows_left: usize) -> usize {
        const SAMPLED_ROWS: usize = 16;
        if rows != SAMPLED_ROWS {
            return 0;
        }
        // It adds an eighth, since a guess that falls just short would cost a copy of all.
        let row_bytes = bytes / SAMPLED_ROWS;
        ((row_bytes + row_bytes / 8 + 1) * rows_left).min(PIECE_BYTES)
    }
}

/// A file is its head, its rows with a separator between them, and its tail. Any threads call these at once.
pub trait RowFormat: Send + Sync + 'static {
    fn head(&self) -> &str {
        ""
    }

    fn separator(&self) -> &str {
        ""
    }

    fn tail(&self, has_rows: bool) -> &str {
        let _ = has_rows;
        ""
    }

    /// Appends one row. A rejection refuses that row alone, and what it has appended is taken back.
    fn write_row(
        &self,
        out: &mut String,
        columns: &[Array],
        row: usize,
        scratch: &mut String,
    ) -> jsonmill_sdk::Result<()>;

    /// Only a shortcut, for a format that refuses no row: gives what the separator and `write_row` would for the rows
    /// from `first` on. It takes at least one, and stops once it has passed `most_bytes`.
    fn write_run(&self, batch: &Batch, first: usize, most_bytes: usize) -> Option<RowRun> {
        let _ = (batch, first, most_bytes);
        None
    }

    /// What the user should know of the rows written, if anything.
    fn note(&self) -> Option<&str> {
        None
    }
}

pub struct TextOutput<F> {
    format: F,
    destination: Destination,
    state: Mutex<TextFiles>,
}

#[derive(Default)]
struct TextFiles {
    /// Whether it has one file, and keeps that open.
    is_direct: bool,
    direct: Option<OutFile>,
    /// Since the last commit.
    direct_rows: u64,
    /// Whether the open file has got its head.
    is_begun: bool,
    shelf: Shelf,
}

/// Rows for one file, each with the separator before it.
#[derive(Default)]
struct EncodedRows<T = Vec<u8>> {
    file: String,
    rows: u64,
    /// A `String` while rows are written to it one by one.
    text: T,
    /// For a live output: each row's origin, and where its text starts.
    starts: Vec<(Origin, usize)>,
}

impl EncodedRows {
    fn keep_before(&mut self, until: Origin) {
        let rows = self.starts.iter().take_while(|(origin, _)| *origin < until).count();
        self.text.truncate(self.starts.get(rows).map_or(self.text.len(), |(_, start)| *start));
        self.rows = rows as u64;
    }
}

fn piece_of(texts: Vec<EncodedRows>) -> Encoded {
    let bytes = texts.iter().map(|text| FILE_OVERHEAD_BYTES + text.text.capacity()).sum();
    Encoded::Piece(Piece::new(bytes, texts))
}

impl<F: RowFormat> TextOutput<F> {
    pub fn new(format: F, destination: Destination) -> Self {
        TextOutput { format, destination, state: Mutex::default() }
    }

    fn showing(&self) -> Showing {
        match self.destination {
            Destination { is_live: false, .. } => Showing::AtCommit,
            Destination { appends: true, .. } => Showing::Appended,
            _ => Showing::Live,
        }
    }

    /// Also gives whether it has its head already, from an earlier run or commit.
    fn create(&self, name: &str, writing: &Writing) -> Result<(OutFile, bool)> {
        let mut is_begun = false;
        if self.showing() == Showing::Appended {
            is_begun = has_head(&self.destination.address(name, writing)?, self.format.head())?;
        }
        Ok((self.destination.create(name, self.showing(), writing)?, is_begun))
    }

    fn hand_over(&self, texts: &mut [EncodedRows<String>], rows: &Rows, receive: Receiver) -> Result<()> {
        let mut filled = Vec::new();
        for (file, text) in texts.iter_mut().enumerate().filter(|(_, text)| text.rows > 0) {
            let EncodedRows { rows: count, text, starts, .. } = std::mem::take(text);
            let file = rows.files.name(file, &self.destination.path);
            filled.push(EncodedRows { file, rows: count, text: text.into_bytes(), starts });
        }
        receive(piece_of(filled))
    }

    /// Encodes the first rows by the format's shortcut, and gives how many. All must be for one file.
    fn encode_runs(&self, rows: &Rows, receive: Receiver) -> Result<usize> {
        let mut done = 0;
        while done < rows.batch.rows()
            && let Some(run) = self.format.write_run(&rows.batch, done, PIECE_BYTES)
        {
            done += run.rows;
            let is_full = run.text.len() > PIECE_BYTES;
            let file = rows.files.name(0, &self.destination.path);
            receive(piece_of(vec![EncodedRows {
                file,
                rows: run.rows as u64,
                text: run.text,
                starts: Vec::new(),
            }]))?;
            if is_full {
                receive(Encoded::Pause)?;
            }
        }
        Ok(done)
    }

    fn append(&self, file: &mut OutFile, mut text: Bytes, is_first: bool) {
        if is_first {
            file.copy(self.format.head().as_bytes());
            text = text.slice(self.format.separator().len()..);
        }
        file.push(text);
        if self.destination.is_live {
            file.send_gathered();
        }
    }

    fn complete(&self, mut file: OutFile, rows: u64, is_begun: bool, commit: &mut Commit) -> Result<()> {
        if !is_begun {
            file.copy(self.format.head().as_bytes());
        }
        file.copy(self.format.tail(is_begun).as_bytes());
        commit.add(file, rows)
    }
}

impl<F: RowFormat> Recipient for TextOutput<F> {
    fn open(&self, writing: &Writing) {
        let Destination { path, compression, is_live, .. } = &self.destination;
        let bytes = OPEN_BYTES + compression.map_or(0, |_| BLOCK_BYTES);
        lock(&self.state).is_direct = path.fixed().is_some() && (*is_live || writing.budget.grant(bytes));
    }

    fn encode(&self, rows: &Rows, receive: Receiver) -> Result<()> {
        let batch = &rows.batch;
        let separator = self.format.separator();
        let is_one_file = rows.files.count() == 1;
        // A live output must know where each row starts.
        let done =
            if is_one_file && !self.destination.is_live { self.encode_runs(rows, receive)? } else { 0 };
        if done > 0 && done == batch.rows() {
            return Ok(());
        }
        let mut texts = Vec::new();
        texts.resize_with(rows.files.count(), EncodedRows::<String>::default);
        let mut scratch = String::new();
        let mut bytes = 0;
        for (row, &origin) in batch.origins.iter().enumerate().skip(done) {
            let EncodedRows { rows: count, text, starts, .. } = &mut texts[rows.files.of(row)];
            let start = text.len();
            if !separator.is_empty() {
                text.push_str(separator);
            }
            if let Err(error) = self.format.write_row(text, &batch.columns, row, &mut scratch) {
                text.truncate(start);
                receive(Encoded::Refused(row, error))?;
                continue;
            }
            if self.destination.is_live {
                starts.push((origin, start));
            }
            *count += 1;
            bytes += text.len() - start;
            if is_one_file {
                text.reserve(RowRun::room_to_add(text.len(), *count as usize, batch.rows() - row));
            }
            if bytes > PIECE_BYTES {
                bytes = 0;
                self.hand_over(&mut texts, rows, receive)?;
                receive(Encoded::Pause)?;
            }
        }
        self.hand_over(&mut texts, rows, receive)
    }

    fn write(&self, piece: Piece, until: Option<Origin>, writing: &Writing) -> Result<Written> {
        let state = &mut *lock(&self.state);
        let destination = &self.destination;
        let mut rows = 0;
        for mut text in piece.open::<Vec<EncodedRows>>()? {
            if let Some(until) = until {
                text.keep_before(until);
            }
            rows += text.rows;
            if text.rows == 0 {
                continue;
            } else if state.is_direct {
                let (file, is_begun) = match state.direct.take() {
                    Some(file) => (file, state.is_begun),
                    None => self.create(&text.file, writing)?,
                };
                self.append(state.direct.insert(file), text.text.into(), !is_begun);
                state.direct_rows += text.rows;
                state.is_begun = true;
                continue;
            }
            let shelved = state.shelf.file(text.file.clone(), destination, writing)?;
            if destination.is_live {
                let (mut file, is_begun) = match shelved.rows {
                    0 => self.create(&text.file, writing)?,
                    _ => (destination.create(&text.file, Showing::Appended, writing)?, true),
                };
                self.append(&mut file, text.text.into(), !is_begun);
                shelved.rows += text.rows;
            } else {
                shelved.append(text.rows, &[], &text.text, writing)?;
            }
        }
        Ok(Written { rows, is_closed: state.direct.as_ref().is_some_and(OutFile::is_closed) })
    }

    fn prepare(&self, commit: &mut Commit, writing: &Writing) -> Result<()> {
        let state = &mut *lock(&self.state);
        let destination = &self.destination;
        commit.notes.extend(self.format.note().map(|note| format!("output {}: {note}", destination.label)));
        let rows = std::mem::take(&mut state.direct_rows);
        if let Some(file) = state.direct.take_if(|_| commit.is_last || !destination.is_live) {
            return self.complete(file, rows, true, commit);
        } else if let Some(file) = &state.direct {
            commit.add_live(file.address(), rows);
            return Ok(());
        }
        for (name, shelved) in std::mem::take(&mut state.shelf).into_files(destination) {
            if destination.is_live && shelved.rows > 0 {
                commit.add_live(&destination.address(&name, writing)?, shelved.rows);
                continue;
            }
            let (mut file, is_begun) = self.create(&name, writing)?;
            for (index, block) in shelved.blocks(writing)?.all().enumerate() {
                self.append(&mut file, block?.into(), index == 0);
            }
            self.complete(file, shelved.rows, is_begun || shelved.rows > 0, commit)?;
        }
        Ok(())
    }
}

/// Rows must not go under a header that names other columns.
fn has_head(address: &Address, head: &str) -> Result<bool> {
    let Some(path) =
        address.path.as_ref().filter(|path| path.is_file() && crate::store::descriptor(path).is_none())
    else {
        return Ok(false);
    };
    let mut start = Vec::new();
    let read =
        std::fs::File::open(path).and_then(|file| file.take(head.len() as u64).read_to_end(&mut start));
    match read.map_err(|error| Error::writing(&address.name, error))? {
        0 => Ok(false),
        _ if start == head.as_bytes() => Ok(true),
        _ => Err(Error::writing(
            &address.name,
            format!("rows can't be added to it, as its header is not `{}`", head.trim_end()),
        )),
    }
}
