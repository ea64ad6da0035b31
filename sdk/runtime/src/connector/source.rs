//! Plugins that give rows.

use std::fmt::Display;
use std::mem::take;

use indexmap::IndexSet;
use jsonmill_abi::{self as abi, Origin};
use jsonmill_json::text::quote;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::Positions;
use super::calls::{Connect, Mark, Read, Refusal, SourceLayout};
use crate::batch::Builder;
use crate::{Code, Conversion, DocumentFile, Error, Field, Result, Settings, Type, Value};

/// Gives the rows of an `[[input]]`. One thread at a time calls it.
pub trait Source: Sized + Send + 'static {
    /// The keys of its `[[input]]`. The doc comments are its manual.
    type Options: DeserializeOwned + JsonSchema;

    /// Checks the options and declares the columns. It should reach for its server only if they depend on that.
    fn plan(options: Self::Options, plan: &mut SourcePlan) -> Result<Self>;

    /// Adds the next records, until `out` is full at the latest, and says whether more may follow. With nothing
    /// to add, it should wait a tenth of a second or so and return `true`, so that the job can commit or stop.
    ///
    /// After a transient error it is called again, and the records that it has added stay. The count of retries
    /// starts afresh with a record, a position or [`Error::after_progress`], and for an endless source also after a
    /// minute without a fault.
    fn read(&mut self, out: &mut Records) -> Result<bool>;

    /// The records up to these positions are in the outputs for good. A crash may leave this call out.
    fn committed(&mut self, positions: &Positions) -> Result<()> {
        let _ = positions;
        Ok(())
    }
}

/// What a source learns of its job, and declares.
pub struct SourcePlan {
    request: Connect,
    layout: SourceLayout,
    conversions: Vec<Conversion>,
}

impl SourcePlan {
    pub(crate) fn new(request: Connect) -> SourcePlan {
        SourcePlan { request, layout: SourceLayout::default(), conversions: Vec::new() }
    }

    /// Adds a column of a [`Type`], or with [`Conversion::untyped`] one for documents.
    pub fn column(&mut self, name: &str, conversion: impl Into<Conversion>) {
        let conversion = conversion.into();
        self.layout.schema.fields.push(Field::converted(name, &conversion));
        self.conversions.push(conversion);
    }

    /// Says that it will call [`Records::reached`], so that the job commits nowhere else. Gives the positions of
    /// the last commit, or `None` if the job has no `[state]`.
    pub fn resume(&mut self) -> Option<Positions> {
        self.layout.has_positions = true;
        self.request.positions.clone()
    }

    /// Whether the positions are empty because of `jsonmill state reset`. The source should then start from its
    /// beginning, even if its server remembers how far it has read.
    pub fn is_reset(&self) -> bool {
        self.request.is_reset
    }

    /// Whether every output merges, so that a record which is given again does no harm.
    pub fn all_outputs_merge(&self) -> bool {
        self.request.outputs.all_merge
    }

    /// Whether an output appends to a table, where a record which is given again would stand twice.
    pub fn appends_to_table(&self) -> bool {
        self.request.outputs.any_appends_to_table
    }

    /// The input's `retries`. The host counts the faults since the last record or position, so a source that can give
    /// others between two attempts at the same thing must count those itself.
    pub fn retries(&self) -> u32 {
        self.request.retries
    }

    /// Says that it never ends. The job then needs `[commit]`, and commits when it is told to stop.
    pub fn endless(&mut self) {
        self.layout.is_endless = true;
    }

    /// Names what the numbers of [`Records::at`] count, such as `offset` or `page`.
    pub fn unit(&mut self, name: &str) {
        self.layout.unit = name.to_owned();
    }

    /// Whether the job is only being checked or looked at. The source should then leave no trace on its server.
    pub fn is_rehearsal(&self) -> bool {
        self.request.is_rehearsal
    }

    /// The job's folder and limits.
    pub fn settings(&self) -> &Settings {
        &self.request.settings
    }

    pub(crate) fn finish(self) -> Result<(SourceLayout, Records)> {
        let fields = &self.layout.schema.fields;
        let mut names = IndexSet::new();
        if let Some(twice) = fields.iter().map(Field::name).find(|name| !names.insert(*name)) {
            return Err(Error::fail(format!("two columns are named `{twice}`")).about(twice));
        }
        let column = |(field, conversion): (&Field, _)| Filling {
            field: field.clone(),
            conversion,
            values: builder(field),
        };
        let columns = fields.iter().zip(self.conversions).map(column).collect();
        Ok((self.layout, Records { columns, settings: self.request.settings, ..Records::default() }))
    }
}

fn builder(field: &Field) -> Builder {
    let builder = Builder::new(field.column_type());
    if field.column_type() == Type::Json { builder.unchecked() } else { builder }
}

struct Filling {
    field: Field,
    conversion: Conversion,
    values: Builder,
}

/// Takes a source's records.
#[derive(Default)]
pub struct Records {
    columns: Vec<Filling>,
    settings: Settings,
    origins: Vec<Origin>,
    /// Of the next record.
    next: Origin,
    parts: IndexSet<String>,
    read: Read,
    bytes: usize,
    scratch: String,
    pub(crate) most_rows: usize,
}

impl Records {
    /// Whether `read` should return.
    pub fn is_full(&self) -> bool {
        self.next.record as usize >= self.most_rows || self.bytes >= 256 << 10
    }

    /// Says where the next record comes from, for messages and the rejects file.
    pub fn at(&mut self, part: &str, number: u64) {
        let place =
            self.parts.get_index_of(part).unwrap_or_else(|| self.parts.insert_full(part.to_owned()).0);
        self.next.file = place as u32;
        self.next.line = number.wrapping_add(1);
    }

    /// Adds a row, with a value for each column. A string for a JSON column is that column's JSON text, which
    /// need not be valid. A value that doesn't convert to its column's type rejects the row.
    pub fn row(&mut self, values: &[Value]) -> Result<()> {
        if values.len() != self.columns.len() {
            return Err(Error::fail(format!(
                "a row has {} values for {} columns",
                values.len(),
                self.columns.len()
            )));
        }
        match self.push(values) {
            Ok(()) => {
                let origin = self.advance();
                self.origins.push(origin);
            }
            Err(error) => {
                self.columns.iter_mut().for_each(|column| column.values.truncate(self.origins.len()));
                self.reject(error, values)?;
            }
        }
        Ok(())
    }

    /// Adds a row of a source whose only column is for JSON. Steps read it as they do a large document in a file.
    pub fn document_row(&mut self, document: &DocumentFile) -> Result<()> {
        let column = match &mut self.columns[..] {
            [column] if column.field.column_type() == Type::Json => column,
            _ => return Err(Error::fail("`document_row` needs a source with one column, of JSON")),
        };
        self.bytes += column.values.push_document(document.0.handle.clone());
        let origin = self.advance();
        self.origins.push(origin);
        Ok(())
    }

    fn push(&mut self, values: &[Value]) -> Result<()> {
        for (column, &value) in self.columns.iter_mut().zip(values) {
            if let Value::String(text) = value {
                self.settings.check_size(text.len() as u64)?;
            }
            let converted = match value {
                Value::String(_) if column.field.column_type() == Type::Json => Ok(value),
                _ => column.conversion.apply(value, &mut self.scratch),
            };
            let converted =
                converted.map_err(|error| error.context(format_args!("`{}`", column.field.name())))?;
            self.bytes += column.values.push(converted);
        }
        Ok(())
    }

    /// Adds a record that gives no row, with what could be read of its columns. An error that isn't from
    /// [`Error::reject`] is given back.
    pub fn reject(&mut self, error: Error, values: &[Value]) -> Result<()> {
        /// Enough to recognise a value that is too large to hold.
        const SHOWN_BYTES: usize = 64 << 10;
        let Some(code) = error.code() else { return Err(error) };
        // Any other record must stay whole: a replay loads it from this, and a pipe has no other copy.
        let is_past_a_limit = code == Code::LIMIT;
        let member = |(column, &value): (&Filling, &Value)| {
            let mut member = quote(column.field.name()) + ":";
            match value {
                Value::String(text) if is_past_a_limit => {
                    member += &quote(&text[..text.floor_char_boundary(SHOWN_BYTES)])
                }
                _ => value.write_json(&mut member),
            }
            member
        };
        let row = format!("{{{}}}", Vec::from_iter(self.columns.iter().zip(values).map(member)).join(","));
        self.bytes += row.len();
        let origin = self.advance().into();
        self.read.refusals.push(Refusal { origin, failure: *error.0, row });
        Ok(())
    }

    fn advance(&mut self) -> Origin {
        let following = Origin { record: self.next.record + 1, ..Origin::default() };
        std::mem::replace(&mut self.next, following)
    }

    /// Says that a later run, if given this position, would go on after the records so far. Positions that come
    /// before the source's first record are committed at once.
    pub fn reached(&mut self, part: &str, position: impl Display) {
        let records = self.next.record as usize;
        self.read.marks.push(Mark { records, part: part.to_owned(), position: position.to_string() });
    }

    /// Adds a warning, which the host gets when `read` returns, and shows once.
    pub fn warn(&mut self, message: impl Display) {
        self.read.warnings.push(message.to_string());
    }

    /// Says how many records wait behind those that it has added so far. The figure stands until the next.
    pub fn lag(&mut self, records: u64) {
        self.read.lag = Some(records);
    }

    pub(crate) fn take(&mut self, has_more: bool) -> (Read, abi::Batch) {
        (self.next, self.bytes) = Default::default();
        let columns = self.columns.iter_mut().map(|column| column.values.finish().0).collect();
        let read = Read { has_more, parts: self.parts.drain(..).collect(), ..take(&mut self.read) };
        (read, abi::Batch { origins: take(&mut self.origins).into(), columns })
    }
}
