//! Reads CSV and TSV files, whose headers name the columns.
//!
//! Planning finds each file's [`Header`]. In the run, `input::text` cuts the records apart, and a [`CsvFile`] makes
//! rows of them.

mod breaks;
mod cell_rules;
mod cells;
mod doubts;
mod file;
mod header;
mod joined;
mod shortcut;
mod trial;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use cell_rules::CellRules;
use encoding_rs::Encoding;
use file::{CsvColumns, CsvFile};
use header::{Header, HeaderSearch};
use jsonmill_runtime::batch::Schema;
use jsonmill_sdk::{Conversion, Field};
use serde_json::Value as Json;

use super::options::{ReadOptions, delimiter_named};
use crate::input::supply::{NoRecords, Reader, RowSupply};
use crate::input::text::{Dialect, Position, TextFile, Window};
use crate::input::{
    ColumnNames, Context, InputFiles, InputFormat, InputRequest, PlannedInput, RecordKind, TextCells,
    apply_types, encoding_named,
};
use crate::job::Location;
use crate::parallel::lock;
use crate::{Error, Result};

pub const TSV: &str = "tsv";

pub struct CsvInput;

impl InputFormat for CsvInput {
    fn record_kind(&self) -> RecordKind {
        RecordKind::Row
    }

    fn family(&self) -> &str {
        "csv"
    }

    fn plan(&self, options: Json, request: &InputRequest) -> Result<PlannedInput> {
        let InputRequest { files, place, settings, .. } = *request;
        let options: ReadOptions = place.read(options)?;
        let encoding = encoding_named(options.encoding.as_deref(), place)?;
        let types = options.types.clone().unwrap_or_default();
        files.require_all()?;
        let delimiter = delimiter_named(options.delimiter.as_deref(), place)?;
        options.check(place)?;

        let mut found = FoundHeaders::default();
        for file in 0..files.entries.len() {
            let window = files.open_text(file, encoding, request.control)?;
            found.add(window, request.file_formats[file] == TSV, delimiter, &options, request)?;
        }
        let FoundHeaders { headers, names, notes, pipes } = found;
        let is_headless = headers.iter().all(Option::is_none);
        let mut schema = Schema::default();
        for name in &names.all {
            schema.fields.push(Field::converted(name, &Conversion::untyped_text()));
        }
        if is_headless {
            // Nothing says which columns there would be, so the job may name any.
            schema.fields.extend(types.keys().map(|name| Field::new(name, None)));
        }
        let conversions = apply_types(&mut schema, &types, place, settings)?;
        schema.open = is_headless;

        let rules = CellRules::new(&options);
        let columns = Arc::new(CsvColumns { fields: schema.fields.clone(), conversions, rules });
        let mut parsers = Vec::new();
        for header in headers {
            let header = header.map(|header| among_all_columns(header, names.all.len()));
            parsers.push(header.map(|header| Arc::new(CsvFile::new(columns.clone(), header))));
        }
        let supply = CsvFiles { files: files.clone(), encoding, parsers, pipes: Mutex::new(pipes) };
        Ok(PlannedInput { notes, ..PlannedInput::new(schema, supply) })
    }

    fn has_text_cells(&self) -> bool {
        true
    }

    fn text_cells(&self, options: Json, place: &Location) -> Result<Option<Box<dyn TextCells>>> {
        Ok(Some(Box::new(CellRules::new(&place.read(options)?))))
    }
}

/// What planning has found in the files so far.
#[derive(Default)]
struct FoundHeaders {
    /// By file. An empty one has none.
    headers: Vec<Option<Header>>,
    names: ColumnNames,
    notes: Vec<String>,
    /// By file: what has been begun and can't be opened again.
    pipes: HashMap<usize, Window>,
}

impl FoundHeaders {
    /// Finds the header of the next file. `delimiter` is the one that the job names.
    fn add(
        &mut self,
        mut window: Window,
        is_tsv: bool,
        delimiter: Option<u8>,
        options: &ReadOptions,
        request: &InputRequest,
    ) -> Result<()> {
        let settings = request.settings;
        let search = HeaderSearch {
            delimiters: HeaderSearch::delimiters(delimiter, is_tsv),
            has_quotes: options.quote != Some(false),
            skip_rows: options.skip_rows,
            has_header: options.header,
            settings,
        };
        window.refuse_archives()?;
        let Some(mut header) = search.find(&mut window)? else {
            self.headers.push(None);
            return Ok(());
        };
        if let Some(names) = &options.names {
            header.names.clone_from(names);
        } else if options.trim {
            for name in &mut header.names {
                *name = name.trim().to_owned();
            }
        }
        let name = &window.name;
        if header.names.len() > settings.columns {
            return Err(Error::reading(name, settings.too_wide()));
        }
        header.columns = self.names.place(&header.names).map_err(|problem| {
            let advice =
                if header.looks_like_data { "; if the file has no header, set `header = false`" } else { "" };
            Error::reading(name, format!("line {}: {problem}{advice}", header.line))
        })?;

        let mut notes = header.notes(options.trim);
        notes.extend(doubts::row_of_totals(&window, &header));
        if is_tsv && delimiter.is_none() {
            notes.extend(doubts::other_separator(&header));
        }
        self.notes.extend(notes.iter().map(|note| format!("{name}: {note}")));
        if window.is_pipe() {
            self.pipes.insert(self.headers.len(), window);
        }
        self.headers.push(Some(header));
        Ok(())
    }
}

/// Completes a header once the number of columns in all files is known.
fn among_all_columns(mut header: Header, columns: usize) -> Header {
    let present: HashSet<usize> = header.columns.iter().copied().collect();
    header.absent = (0..columns).filter(|column| !present.contains(column)).collect();
    header.dialect.columns = columns;
    header
}

struct CsvFiles {
    files: InputFiles,
    encoding: Option<&'static Encoding>,
    /// By file. An empty one has none.
    parsers: Vec<Option<Arc<CsvFile>>>,
    /// By file: what planning has begun to read and can't open again.
    pipes: Mutex<HashMap<usize, Window>>,
}

impl RowSupply for CsvFiles {
    fn open(&self, part: usize, context: &Context) -> Result<Option<Box<dyn Reader>>> {
        let Some(parser) = self.parsers.get(part) else { return Ok(None) };
        let Some(parser) = parser else { return Ok(Some(Box::new(NoRecords))) };
        let Header { dialect, data_offset, data_line, .. } = parser.header;
        let begun = lock(&self.pipes).remove(&part);
        let mut window = match begun {
            Some(window) => window,
            None => self.files.open_text(part, self.encoding, &context.control)?,
        };
        while (window.bytes().len() as u64) < data_offset && !window.ended {
            window.grow()?;
        }
        window.skip(window.bytes().len().min(data_offset as usize))?;
        let file = TextFile {
            entry: self.files.entries[part].clone(),
            framing: Box::new(Dialect::Csv(dialect)),
            parser: parser.clone(),
            findings: self.files.findings.clone(),
        };
        file.read(window, Position { line: data_line, column: 1 }, context).map(Some)
    }
}
