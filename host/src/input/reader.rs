//! Goes through the files of an input in turn, and numbers their records.

use std::sync::Arc;

use jsonmill_abi::Origin;

use super::chunk::{Chunk, Framed};
use super::columnar::Columnar;
use super::header::Header;
use super::records::{Dialect, Records};
use super::stream::Stream;
use super::values::Values;
use super::window::Window;
use super::{Batches, Context, Input, Shape};
use crate::job::file::InputFormat;
use crate::parallel::lock;
use crate::{Control, Error, Result};

/// Cuts one file into chunks.
pub enum Framer {
    Records(Records),
    Values(Values),
    Columnar(Columnar),
    Rows(Batches),
    Empty,
}

impl Framer {
    pub fn csv(mut window: Window, header: &Header) -> Result<Framer> {
        while (window.bytes().len() as u64) < header.data_offset && !window.ended {
            window.grow()?;
        }
        window.skip(window.bytes().len().min(header.data_offset as usize))?;
        let dialect = Dialect::Csv { delimiter: header.delimiter, terminator: header.terminator };
        Ok(Framer::Records(Records::new(window, dialect, header.data_line)))
    }

    fn next(&mut self, context: &Context) -> Result<Option<Framed>> {
        match self {
            Framer::Records(records) => records.next(context),
            Framer::Values(values) => values.next(context),
            Framer::Columnar(columnar) => columnar.next(context.batch_rows),
            Framer::Rows(batches) => Ok(batches.next().transpose()?.map(Framed::Rows)),
            Framer::Empty => Ok(None),
        }
    }
}

impl Input {
    pub(super) fn open(&self, file: usize, control: &Arc<Control>) -> Result<Window> {
        let file = &self.files[file];
        let stream = Stream::open(file.path.as_deref(), self.encoding, control)
            .map_err(|error| Error::reading(&file.name, error))?;
        Ok(Window::new(&file.name, stream, control))
    }

    fn framer(&self, file: usize, control: &Arc<Control>) -> Result<Option<Framer>> {
        if let Some(opened) = lock(&self.opened).remove(&file) {
            return Ok(Some(opened));
        } else if file >= self.files.len() {
            return Ok(None);
        }
        let open = |is_json| {
            let mut window = self.open(file, control)?;
            window.refuse_other_formats(is_json).map(|()| window)
        };
        let lines = |dialect| {
            Ok::<_, Error>(Framer::Records(Records::new(open(dialect == Dialect::JsonLines)?, dialect, 1)))
        };
        Ok(Some(match (&self.shape, self.format(file)) {
            (Shape::Csv(table), _) => match &table.headers[file] {
                Some(header) => Framer::csv(self.open(file, control)?, header)?,
                None => Framer::Empty,
            },
            (Shape::Columnar, format) => Framer::Columnar(Columnar::open(self.open(file, control)?, format)?),
            (_, InputFormat::Text) => lines(Dialect::Text)?,
            (_, InputFormat::Jsonl) => lines(Dialect::JsonLines)?,
            (_, format) => Framer::Values(Values::new(open(true)?, format == InputFormat::Json5)),
        }))
    }
}

pub struct Reader<'a> {
    input: &'a Input,
    context: &'a Context,
    file: usize,
    framer: Option<Framer>,
    records: u64,
}

impl<'a> Reader<'a> {
    pub fn new(input: &'a Input, context: &'a Context) -> Self {
        Reader { input, context, file: 0, framer: None, records: 0 }
    }

    pub fn next(&mut self) -> Result<Option<Chunk>> {
        loop {
            self.context.control.check()?;
            if self.framer.is_none() {
                self.framer = self.input.framer(self.file, &self.context.control)?;
            }
            let Some(framer) = &mut self.framer else { return Ok(None) };
            let Some(framed) = framer.next(self.context)? else {
                self.input.files.get(self.file).map_or(Ok(()), super::InputFile::check_whole)?;
                (self.file, self.framer) = (self.file + 1, None);
                continue;
            };
            let first = Origin {
                input: self.input.number,
                file: self.file as u32,
                record: self.records + 1,
                line: 0,
            };
            self.records += framed.records() as u64;
            self.context.control.count_records(framed.records());
            return Ok(Some(Chunk { first, framed }));
        }
    }
}
