//! Takes an output's pieces in order, and completes its files after the last.

use std::io::{self, Write};
use std::path::PathBuf;

use indexmap::IndexMap;

use super::table::{Blocks, Survey, Table};
use super::text::TextFormat;
use super::{Format, Output, Piece, Publisher, Sink, columnar, xlsx};
use crate::parallel::{lock, map_in_order};
use crate::plan::Plan;
use crate::spool::Spool;
use crate::store::{Inode, identity};
use crate::{Error, Result};

#[derive(Default)]
pub struct Writer {
    pub rows: u64,
    /// Whoever read the rows has stopped, as `head` does.
    pub is_closed: bool,
    /// The one file of a text format.
    direct: Option<Sink>,
    /// All other files share one spool, so there may be more of them than can be open.
    spool: Spool,
    files: IndexMap<String, Spooled>,
    survey: Survey,
    has_blank_line: bool,
}

/// Each block in the spool starts with the place of the one before it, so a file needs only its last.
#[derive(Default)]
struct Spooled {
    rows: u64,
    last: [u64; 2],
}

const LINK_BYTES: usize = 16;
const MOST_OPEN: usize = 100;

impl Spooled {
    fn blocks(&self, spool: &Spool) -> Result<Vec<(u64, usize)>> {
        let (mut blocks, mut place) = (Vec::new(), self.last);
        while let [offset, length] = place
            && length > 0
        {
            blocks.push((offset + LINK_BYTES as u64, length as usize));
            let link = spool.read(offset, LINK_BYTES)?;
            place = std::array::from_fn(|half| u64::from_le_bytes(link.as_chunks().0[half]));
        }
        blocks.reverse();
        Ok(blocks)
    }
}

impl Output {
    /// The file to keep open during the run, unless the job has too many outputs for that.
    fn direct_file(&self, plan: &Plan) -> Option<&str> {
        self.path.fixed().filter(|_| self.is_live || plan.nodes.len() <= MOST_OPEN)
    }

    /// `None` is standard output. A value in a path can't name that.
    pub(super) fn locate(&self, file: &str, plan: &Plan) -> Option<PathBuf> {
        (!self.is_stdout()).then(|| plan.settings.job_folder().join(file))
    }
}

/// Writes rows, and before the first ones the head.
fn write_text(format: &TextFormat, sink: &mut Sink, text: &[u8], is_first: bool) -> io::Result<()> {
    sink.write_all(if is_first { format.head.as_bytes() } else { b"" })?;
    sink.write_all(text.get(usize::from(is_first && format.is_list)..).unwrap_or_default())
}

fn write_end(format: &TextFormat, sink: &mut Sink, is_empty: bool) -> io::Result<()> {
    write_text(format, sink, b"", is_empty)?;
    sink.write_all(format.tail[usize::from(is_empty)].as_bytes())
}

impl Writer {
    pub fn write(&mut self, output: &Output, piece: Piece, plan: &Plan) -> Result<()> {
        if self.is_closed {
            return Ok(());
        }
        let is_first = self.rows == 0;
        self.rows += piece.rows;
        self.has_blank_line |= piece.has_blank_line;
        match (&output.format, output.direct_file(plan)) {
            (Format::Tap(receive), _) => {
                self.is_closed = piece.batch.is_some_and(|batch| !lock(receive)(batch));
                Ok(())
            }
            (Format::Text(format), Some(file)) => {
                let sink = self.open(output, file, plan)?;
                let written = write_text(format, sink, piece.text.as_bytes(), is_first);
                let written = written.and_then(|()| if output.is_live { sink.flush() } else { Ok(()) });
                self.is_closed =
                    written.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::BrokenPipe);
                written.or_else(|error| {
                    if self.is_closed { Ok(()) } else { Err(Error::writing(&output.label, error)) }
                })
            }
            _ => self.spool(output, piece, plan),
        }
    }

    fn open(&mut self, output: &Output, file: &str, plan: &Plan) -> Result<&mut Sink> {
        let open = || match output.locate(file, plan) {
            path if output.is_live => Sink::live(&output.label, path.as_deref()),
            path => Sink::staged(&output.label, path.as_deref(), output.compression),
        };
        let sink = self.direct.take().map_or_else(open, Ok)?;
        Ok(self.direct.insert(sink))
    }

    fn spool(&mut self, output: &Output, piece: Piece, plan: &Plan) -> Result<()> {
        let name = output.path.fixed().unwrap_or(&piece.file);
        let file = self.files.entry(name.to_owned()).or_default();
        let (is_first, path) = (file.rows == 0, || plan.settings.job_folder().join(name));
        file.rows += piece.rows;
        let in_use = || plan.in_use.get(&Inode::written_by(Some(&path())).filter(|_| output.is_live)?);
        if let Some(what) = is_first.then(|| plan.reserved.get(&identity(&path())).or_else(in_use)).flatten()
        {
            return Err(Error::writing(name, format!("it is also {what}")));
        }
        self.survey.reserve(piece.first_seen);
        let places = piece.survey.map(|survey| self.survey.merge(survey)).unwrap_or_default();
        if self.survey.width() > plan.settings.columns {
            return Err(Error::writing(&output.label, plan.settings.too_wide().context("counting all rows")));
        }
        match &output.format {
            Format::Xlsx(_) => xlsx::check_size(file.rows, self.survey.width())
                .map_err(|problem| Error::writing(&output.label, problem))?,
            Format::Text(format) if output.is_live => {
                let mut sink =
                    if is_first { Sink::live(name, Some(&path())) } else { Sink::append(name, &path()) }?;
                let written = write_text(format, &mut sink, piece.text.as_bytes(), is_first)
                    .and_then(|()| sink.flush());
                return written.map_err(|error| Error::writing(name, error));
            }
            _ => {}
        }
        let bytes = if piece.text.is_empty() { &piece.packed } else { piece.text.as_bytes() };
        let offset = self.spool.append(&[file.last.map(u64::to_le_bytes).as_flattened(), &places, bytes])?;
        file.last = [offset, (places.len() + bytes.len()) as u64];
        Ok(())
    }

    pub fn finish(mut self, output: &Output, publisher: &mut Publisher) -> Result<()> {
        let plan = publisher.plan;
        let blank_lines = "a null in a table of one column is a blank line, which most readers skip";
        publisher
            .notes
            .extend(self.has_blank_line.then(|| format!("output {}: {blank_lines}", output.label)));
        match (&output.format, output.direct_file(plan)) {
            (Format::Tap(_), _) => return Ok(()),
            _ if self.is_closed => return Ok(()),
            (Format::Text(format), Some(file)) => {
                let (rows, sink) = (self.rows, self.open(output, file, plan)?);
                let written = write_end(format, sink, rows == 0);
                return self.direct.map_or(Ok(()), |sink| publisher.add(file, rows, sink, written));
            }
            _ => output
                .path
                .fixed()
                .into_iter()
                .for_each(|file| _ = self.files.entry(file.to_owned()).or_default()),
        }
        let table = Table::new(&output.schema, &self.survey);
        let table = if matches!(output.format, Format::Parquet | Format::Sqlite(_)) {
            table.with_some_column()
        } else {
            table
        };
        for (name, file) in &self.files {
            let (blocks, path) = (
                Blocks { spool: &self.spool, blocks: file.blocks(&self.spool)?, control: &plan.control },
                output.locate(name, plan),
            );
            match &output.format {
                Format::Text(_) if output.is_live => publisher.note(name, None, file.rows),
                Format::Sqlite(target) => {
                    let notes = target.write(
                        publisher.database(name, &target.table, file.rows)?,
                        name,
                        &table,
                        &blocks,
                    )?;
                    publisher
                        .notes
                        .extend(notes.iter().map(|note| format!("output {name} ({}): {note}", target.table)));
                }
                Format::Xlsx(sheet) => xlsx::write(
                    publisher.workbook(output, name, sheet, file.rows),
                    sheet,
                    &output.label,
                    &table,
                    &blocks,
                )?,
                format => {
                    let mut sink = Sink::staged(name, path.as_deref(), output.compression)?;
                    let written = write_file(format, &mut sink, &table, &blocks, publisher.threads)?;
                    publisher.add(name, file.rows, sink, written)?;
                }
            }
        }
        Ok(())
    }
}

/// The inner error is the sink's, which may only be a closed pipe.
fn write_file(
    format: &Format,
    sink: &mut Sink,
    table: &Table,
    blocks: &Blocks,
    threads: usize,
) -> Result<io::Result<()>> {
    let mut watched = Watched { sink, failure: None };
    let result = match format {
        Format::Text(text) => {
            let written = blocks.read().enumerate().try_for_each(|(index, block)| {
                let block = block?;
                watched.run(|sink| write_text(text, sink, &block, index == 0))
            });
            written.and_then(|()| watched.run(|sink| write_end(text, sink, blocks.blocks.is_empty())))
        }
        Format::OpenCsv(_) if table.columns.is_empty() => Ok(()),
        Format::OpenCsv(dialect) => {
            let (mut source, threads) = (blocks.read(), threads.min(blocks.blocks.len()));
            let encode = |block: Vec<u8>| {
                let (mut text, mut scratch) = (String::with_capacity(block.len()), String::new());
                table
                    .rows_of(&block, |row| {
                        dialect.write_row(&mut text, row.iter().copied(), &mut scratch);
                        Ok(())
                    })
                    .map(|()| text)
            };
            let mut write = |text: String| watched.run(|sink| sink.write_all(text.as_bytes()));
            write(dialect.header(table.names()))
                .and_then(|()| map_in_order(threads, || source.next().transpose(), encode, write))
        }
        Format::Parquet => columnar::write_parquet(&mut watched, table, blocks, threads),
        _ => columnar::write_arrow(&mut watched, table, blocks),
    };
    watched.failure.map_or(result.map(Ok), |failure| Ok(Err(failure)))
}

/// Keeps a sink's own error, which libraries wrap in theirs.
pub struct Watched<'a> {
    sink: &'a mut Sink,
    failure: Option<io::Error>,
}

impl Watched<'_> {
    fn run<T>(&mut self, work: impl FnOnce(&mut Sink) -> io::Result<T>) -> Result<T> {
        work(self.sink).map_err(|error| Error::run(self.failure.insert(error)))
    }
}

impl Write for Watched<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.run(|sink| sink.write_all(bytes)).map(|()| bytes.len()).map_err(io::Error::other)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.run(Sink::flush).map_err(io::Error::other)
    }
}
