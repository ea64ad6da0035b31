//! The records of a replay file, in place of an input's own.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use indexmap::IndexMap;
use jsonmill_abi::Origin;
use jsonmill_json::text::unquote;
use jsonmill_runtime::batch::{Builder, Schema};
use jsonmill_runtime::protocol::ColumnSource;
use jsonmill_sdk::{Code, Conversion, Field, JsonText, Type, Value};

use super::columns::apply_types;
use super::format::TextCells;
use super::shared_keys::SharedKeys;
use super::supply::{Cut, CutRecords, Reader, RowSupply, Share};
use super::{Context, Decoded, Input, Refusal, Surroundings};
use crate::id::Id;
use crate::job::{Location, file};
use crate::parallel::lock;
use crate::repair::{Repairer, Repairs};
use crate::replay::{Backlog, KeptInput, Line, field_of};
use crate::spool::Bookmark;
use crate::store::{Address, Listed};
use crate::{Error, Result};

const CHUNK_BYTES: usize = 512 << 10;

impl Input {
    /// The columns that its records have, without those that tell where they come from.
    pub fn own_fields(&self) -> &[Field] {
        &self.schema.fields[..self.schema.fields.len() - self.origin_columns.len()]
    }

    /// Has it give its records of the backlog, and nothing else. It keeps the columns that it has now, and gains
    /// those that only these records have.
    pub fn replay(
        &mut self,
        backlog: &Arc<Backlog>,
        options: &file::Input,
        place: &Location,
        around: &Surroundings,
    ) -> Result<()> {
        self.missing = None;
        self.notes.clear();
        self.amendments.clear();
        self.file_ends.clear();
        self.files.clear();
        self.passed_over = None;
        self.has_marks = false;
        self.is_endless = false;
        let Some(kept) = backlog.inputs.get(&(self.id.index() as u32)) else {
            self.is_skipped = true;
            return Ok(());
        };
        self.is_skipped = false;
        // Each stretch counts as its file, so that `file_column` and messages name that.
        let entry =
            |name: &String| Listed { address: Address::of_copy(name.clone(), PathBuf::new()), stamp: None };
        self.files = kept.files.iter().map(|(name, _)| entry(name)).collect();

        let mut keys = SharedKeys::default();
        let mut text_cells = None;
        // Rows that were made into JSON have been kept as that, so their format's options are done with.
        let was_made_json = self.json_rows.take().is_some();
        if options.r#use.is_none() && !was_made_json {
            keys = SharedKeys::of(options, place)?;
            let format = around.formats.of_file(&kept.files[0].0, options, place)?;
            text_cells =
                format.text_cells(around.formats.options_for(&format, &options.options, place)?, place)?;
            self.format = Some(format);
        }
        let mut schema = self.schema_with(kept, text_cells.is_some(), &keys);
        let conversions = apply_types(&mut schema, &keys.types, place, around.settings)?;
        let columns = KeptColumns {
            text_cells,
            conversions,
            schema: schema.clone(),
            repairs: self.repairs.clone(),
            takes_some_only: keys.columns.is_some(),
        };
        schema.fields.extend_from_slice(&self.schema.fields[self.own_fields().len()..]);
        self.schema = schema;
        let shared = ReplaySupply {
            backlog: backlog.clone(),
            input: self.id.index() as u32,
            columns,
            bookmark: Mutex::default(),
        };
        self.supply = Box::new(Arc::new(shared));
        Ok(())
    }

    fn schema_with(&self, kept: &KeptInput, has_text_cells: bool, keys: &SharedKeys) -> Schema {
        // An open schema means that no file was there to name the columns.
        let known = if self.schema.open { &[] } else { self.own_fields() };
        let mut schema = Schema { fields: known.to_vec(), open: false };
        for (name, field) in &kept.fields {
            let is_left_out = keys.columns.as_ref().is_some_and(|chosen| !chosen.contains(name));
            if is_left_out || schema.find(name).is_ok() {
                continue;
            }
            // The job may have dropped the type that it gave this column then.
            let plain = Field::converted(name, &Conversion::untyped_text());
            schema.fields.push(if has_text_cells { plain } else { field.clone() });
        }
        schema
    }
}

/// Reads kept values by the input's options as they are now.
struct KeptColumns {
    schema: Schema,
    /// From text, where the job asks for one.
    conversions: Vec<Option<Conversion>>,
    /// If the format's cells are text, as CSV's are.
    text_cells: Option<Box<dyn TextCells>>,
    repairs: Option<Arc<Repairs>>,
    /// The job chooses among the columns.
    takes_some_only: bool,
}

/// One value of a kept record.
#[derive(Clone, Copy)]
enum Kept<'a> {
    /// It has been converted or parsed already, so the input's options don't apply to it.
    Json(&'a str),
    /// The content of a string.
    Text(&'a str),
    /// The text that the input has failed on.
    Unparsed(&'a str),
}

impl KeptColumns {
    fn push_row(&self, line: &Line, builders: &mut [Builder]) -> jsonmill_sdk::Result<()> {
        let row = line.row();
        let mut by_column = IndexMap::new();
        for (name, json) in &row {
            match self.schema.find(name) {
                Ok((ColumnSource::Column(column), _)) => _ = by_column.insert(column, (name, json)),
                _ if self.takes_some_only => {}
                _ => {
                    return Err(jsonmill_sdk::Error::reject(
                        Code::BAD_VALUE,
                        format!("`{name}` in `row` is none of the `columns`"),
                    ));
                }
            }
        }
        let types = line.columns();
        let unparsed = line.unparsed();
        for (column, builder) in builders.iter_mut().enumerate() {
            let Some(&(name, json)) = by_column.get(&column) else {
                builder.push(Value::Null);
                continue;
            };
            let field = types.get(name).and_then(|type_name| field_of(name, type_name).ok());
            let was_text = field.is_some_and(|field| field.column_type() == Type::String);
            let text = if json.starts_with('"') { Some(unquote(json)) } else { None };
            let kept = match &text {
                Some(text) if unparsed.contains(name) => Kept::Unparsed(text),
                Some(text) if was_text => Kept::Text(text),
                _ => Kept::Json(json),
            };
            self.push(column, kept, builder).map_err(|error| error.context(format!("`{name}`")))?;
        }
        Ok(())
    }

    fn push(&self, column: usize, kept: Kept, builder: &mut Builder) -> jsonmill_sdk::Result<()> {
        let field = &self.schema.fields[column];
        let conversion = &self.conversions[column];
        let mut scratch = String::new();
        let value = match (kept, &self.text_cells) {
            (Kept::Json(json), _) => field.conversion().apply(JsonText::trusted(json), &mut scratch)?,
            // It has been through `nulls` and `trim`, which its quotes may have kept off it.
            (Kept::Text(text), _) if field.column_type() == Type::String => Value::String(text),
            (Kept::Text(text) | Kept::Unparsed(text), Some(cells)) => {
                cells.read(text, conversion.as_ref(), &mut scratch)?
            }
            // As in a file, JSON is left to whoever reads it to validate.
            (Kept::Unparsed(text), None) if field.column_type() == Type::Json => {
                scratch = match &self.repairs {
                    Some(repairs) => {
                        String::from_utf8_lossy(&Repairer::new(repairs.clone(), None).whole(text.as_bytes()))
                            .into()
                    }
                    None => text.to_owned(),
                };
                Value::Json(JsonText::trusted(&scratch))
            }
            (Kept::Text(text) | Kept::Unparsed(text), None) => {
                conversion.clone().unwrap_or_else(|| field.conversion()).apply(text, &mut scratch)?
            }
        };
        builder.push(value);
        Ok(())
    }
}

struct ReplaySupply {
    backlog: Arc<Backlog>,
    input: u32,
    columns: KeptColumns,
    bookmark: Mutex<Bookmark>,
}

impl RowSupply for Arc<ReplaySupply> {
    fn open(&self, part: usize, _context: &Context) -> Result<Option<Box<dyn Reader>>> {
        let stretch = self.backlog.inputs[&self.input].files.get(part);
        Ok(stretch.map(|&(_, left)| Box::new(Stretch { shared: self.clone(), left }) as _))
    }
}

/// Records that follow each other and have come from one file.
struct Stretch {
    shared: Arc<ReplaySupply>,
    left: u64,
}

impl Reader for Stretch {
    fn next(&mut self, context: &Context) -> Result<Option<Box<dyn Share>>> {
        let mut bookmark = lock(&self.shared.bookmark);
        let mut lines = Vec::new();
        let mut bytes = 0;
        while self.left > 0 && lines.len() < context.batch_rows && bytes < CHUNK_BYTES {
            let Some(slot) = self.shared.backlog.slots.read(&mut bookmark)? else { break };
            if slot.is_run && slot.input == self.shared.input {
                bytes += slot.text.len();
                lines.push(Line::restore(&slot.text).map_err(Error::spooling)?);
                self.left -= 1;
            }
        }
        if lines.is_empty() {
            return Ok(None);
        }
        Ok(Some(Box::new(Cut(Box::new(KeptLines { shared: self.shared.clone(), lines })))))
    }
}

struct KeptLines {
    shared: Arc<ReplaySupply>,
    lines: Vec<Line>,
}

impl CutRecords for KeptLines {
    fn count(&self) -> usize {
        self.lines.len()
    }

    fn decode(self: Box<Self>, first: Origin) -> Decoded {
        let columns = &self.shared.columns;
        let mut builders = Vec::from_iter(columns.schema.types().map(|to| Builder::new(to).unchecked()));
        let mut origins = Vec::new();
        let mut refusals = Vec::new();
        for (line, record) in self.lines.iter().zip(first.record..) {
            let origin = Origin { record, line: line.line(), ..first };
            match columns.push_row(line, &mut builders) {
                Ok(()) => origins.push(origin),
                Err(error) => {
                    for builder in &mut builders {
                        builder.truncate(origins.len());
                    }
                    refusals.push(Refusal { origin, error, row: line.row_text().to_owned() });
                }
            }
        }
        Decoded::new(origins, builders.iter_mut().map(Builder::finish).collect(), refusals)
    }
}
