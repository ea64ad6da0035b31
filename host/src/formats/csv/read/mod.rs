//! CSV and TSV files, whose headers name the columns.

mod breaks;
mod cells;
mod doubts;
mod header;
mod joined;
mod shortcut;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

pub use cells::Columns;
use cells::Table;
use header::{Header, Search};
use jsonmill_sdk::batch::Schema;
use jsonmill_sdk::{Conversion, Field};

use crate::input::Context;
use crate::input::columns::{Names, apply_types};
use crate::input::format::{Files, Format, Planned, Wanted};
use crate::input::supply::{Reader, RowSupply, Share};
use crate::input::text::{Dialect, Position, TextFile, Window};
use crate::job::file;
use crate::parallel::lock;
use crate::{Error, Result};

pub const CSV: Format = Format {
    name: "csv",
    extensions: &["csv"],
    family: "csv",
    options: &[
        "encoding",
        "delimiter",
        "quote",
        "skip_rows",
        "decimal",
        "types",
        "header",
        "names",
        "nulls",
        "trim",
        "thousands",
    ],
    plan,
};
pub const TSV: Format = Format { name: "tsv", extensions: &["tsv"], ..CSV };

fn plan(wanted: &Wanted) -> Result<Planned> {
    let Wanted { files, options, place, settings, control } = *wanted;
    files.require_all()?;
    let delimiter = options.delimiter.as_deref().map(file::delimiter).transpose();
    let delimiter = delimiter.map_err(|problem| place.at("delimiter").error(problem))?;
    let decimal_comma = match options.decimal.as_deref() {
        None | Some(".") => false,
        Some(",") => true,
        Some(_) => return Err(place.at("decimal").error("`decimal` must be \".\" or \",\"")),
    };
    let mark = if decimal_comma { ',' } else { '.' };
    let trims = options.trim == Some(true);
    if options
        .thousands
        .is_some_and(|separator| separator == mark || separator.is_alphanumeric() || "+-".contains(separator))
    {
        return Err(place.at("thousands").error(format!(
            "`thousands` can't be a letter, a digit, a sign or the `decimal` mark, which is `{mark}`"
        )));
    } else if options.names.as_ref().is_some_and(|names| names.is_empty() || options.header != Some(false)) {
        return Err(place.at("names").error("`names` needs at least one name, and `header = false`; with `skip_rows = 1`, they replace a header"));
    }
    let mut names = Names::default();
    let mut headers = Vec::new();
    let mut notes = Vec::new();
    let mut pipes = HashMap::new();
    for number in 0..files.entries.len() {
        let delimiters = Search::delimiters(delimiter, files.format(number).name == TSV.name);
        let search = Search {
            delimiters,
            has_quotes: options.quote != Some(false),
            skip_rows: options.skip_rows,
            has_header: options.header,
            settings,
        };
        let mut window = files.open(number, control)?;
        let name = files.name(number);
        window.refuse_other_formats(false)?;
        let mut header = search.find(&mut window)?;
        if let Some(header) = &mut header {
            if let Some(names) = &options.names {
                header.names.clone_from(names);
            } else if trims {
                header.names.iter_mut().for_each(|name| *name = name.trim().to_owned());
            }
            if header.names.len() > settings.columns {
                return Err(Error::reading(name, settings.too_wide()));
            }
            let advice =
                if header.looks_like_data { "; if the file has no header, set `header = false`" } else { "" };
            let refuse = |problem| Error::reading(name, format!("line {}: {problem}{advice}", header.line));
            header.columns = names.place(&header.names).map_err(refuse)?;
            let mut own_notes = Vec::from_iter(header.notes(trims));
            own_notes.extend(doubts::row_of_totals(&window, header));
            if delimiter.is_none() && files.format(number).name == TSV.name {
                own_notes.extend(doubts::other_separator(header));
            }
            notes.extend(own_notes.iter().map(|note| format!("{name}: {note}")));
            if window.is_pipe() {
                pipes.insert(number, window);
            }
        }
        headers.push(header);
    }
    for header in headers.iter_mut().flatten() {
        header.dialect.columns = names.all.len();
        let present: HashSet<_> = header.columns.iter().collect();
        header.absent = (0..names.all.len()).filter(|column| !present.contains(column)).collect();
    }
    let fields = names.all.iter().map(|name| Field::converted(name, &Conversion::untyped_text())).collect();
    let mut schema = Schema { fields, open: false };
    let is_headless = headers.iter().all(Option::is_none);
    if is_headless {
        // Nothing says which columns there would be, so the job may name any.
        schema.fields.extend(options.types.iter().flatten().map(|(name, _)| Field::new(name, None)));
    }
    let conversions = apply_types(&mut schema, options, place, settings)?;
    schema.open = is_headless;
    let columns = Arc::new(Columns::new(schema.fields.clone(), conversions, options));
    let table = |header: Option<Header>| header.map(|header| Arc::new(Table::new(columns.clone(), header)));
    let tables = headers.into_iter().map(table).collect();
    Ok(Planned {
        notes,
        ..Planned::new(schema, CsvFiles { files: files.clone(), tables, pipes: Mutex::new(pipes) })
    })
}

struct CsvFiles {
    files: Files,
    /// By file. An empty one has none.
    tables: Vec<Option<Arc<Table>>>,
    /// By file: what planning has begun to read and can't open again.
    pipes: Mutex<HashMap<usize, Window>>,
}

impl RowSupply for CsvFiles {
    fn open(&self, part: usize, context: &Context) -> Result<Option<Box<dyn Reader>>> {
        let table = match self.tables.get(part) {
            Some(Some(table)) => table,
            Some(None) => return Ok(Some(Box::new(Empty))),
            None => return Ok(None),
        };
        let Header { dialect, data_offset, data_line, .. } = table.header;
        let opened = lock(&self.pipes).remove(&part);
        let mut window = opened.map_or_else(|| self.files.open(part, &context.control), Ok)?;
        while (window.bytes().len() as u64) < data_offset && !window.ended {
            window.grow()?;
        }
        window.skip(window.bytes().len().min(data_offset as usize))?;
        let file = TextFile {
            entry: self.files.entries[part].clone(),
            framing: Box::new(Dialect::Csv(dialect)),
            parser: table.clone(),
            findings: self.files.findings.clone(),
        };
        file.read(window, Position { line: data_line, column: 1 }, context).map(Some)
    }
}

struct Empty;

impl Reader for Empty {
    fn next(&mut self, _context: &Context) -> Result<Option<Box<dyn Share>>> {
        Ok(None)
    }
}
