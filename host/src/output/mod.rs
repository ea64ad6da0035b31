//! Outputs: rows as files, tables and streams.
//!
//! Each output has a [`Recipient`], which `formats` makes for it. Most formats say only how a row, a batch or a
//! whole table is spelled, and leave the rest to `text`, `columnar` or `spooled`.

mod choice;
pub(crate) mod columnar;
mod commit;
mod compress;
mod connector;
mod destination;
pub(crate) mod encoders;
pub(crate) mod file;
mod file_names;
mod format;
mod id;
mod plan;
mod planned;
mod recipient;
mod refusals;
mod reserved;
pub(crate) mod shelf;
pub(crate) mod spooled;
mod strays;
pub(crate) mod table;
mod tap;
mod template;
pub(crate) mod text;
mod wanted;
mod writing;

use std::path::Path;

pub use choice::Choice;
pub use commit::Commit;
pub use destination::Destination;
pub use format::{OutputFormat, OutputFormats};
pub use id::OutputId;
use jsonmill_runtime::batch::{Array, Batch, Builder, Projection, Schema};
use jsonmill_sdk::{Type, Value};
pub use planned::Planned;
pub use recipient::{Encoded, Piece, Recipient};
use recipient::{Receiver, Rows};
pub use refusals::{Excess, MOST_IN_A_ROW, Refusal, RowPlace, Tolerance};
pub use reserved::Reserved;
pub use tap::Receive;
pub use wanted::{Sibling, Wanted};
pub use writing::Writing;

use crate::id::PortId;
use crate::load::{Screen, Screened};
use crate::{Error, Result};

/// One port's way out.
pub struct Output {
    pub port: PortId,
    /// The columns that are written.
    pub schema: Schema,
    pub min_rows: u64,
    /// Whether what earlier runs have written there is gone after this one.
    pub replaces_earlier_rows: bool,
    pub destination: Destination,
    /// Its `[[output]]` in the job, and the name of its format or else the empty one, unless it hands its rows to a caller.
    pub declared: Option<(usize, String)>,
    pub recipient: Box<dyn Recipient>,
    /// If it merges, its rows go through this, and then to [`encode_screened`](Self::encode_screened).
    pub screen: Option<Screen>,
    /// The written columns, then those that the path names.
    projection: Projection,
    fixes_timestamps: bool,
    refuses_nul: bool,
}

impl Output {
    pub fn label(&self) -> &str {
        &self.destination.label
    }

    pub fn warnings(&self) -> Vec<String> {
        self.projection.warnings().collect()
    }

    /// What an earlier run left where this output would write.
    pub fn existing_files(&self, folder: &Path) -> Vec<String> {
        const LISTED: usize = 20;
        if self.destination.is_remote {
            return Vec::new();
        }
        let pattern = self.destination.path.to_glob();
        let found = crate::store::of(&pattern).list(&pattern, folder).unwrap_or_default();
        let addresses = found.into_iter().map(|entry| entry.address);
        addresses.filter(|address| address.path.is_some()).take(LISTED).map(|address| address.name).collect()
    }

    fn project(&self, batch: &Batch) -> Batch {
        let mut batch = self.projection.apply(batch);
        for column in &mut batch.columns {
            if self.fixes_timestamps && column.column_type() == Type::Timestamp {
                *column = with_six_places(column);
            }
        }
        batch
    }

    /// Turns a batch of the port into pieces, on any thread.
    pub fn encode(&self, batch: &Batch, writing: &Writing, receive: Receiver) -> Result<()> {
        let batch = self.project(batch);
        let Some(runs) = batch.bounded_runs() else { return self.encode_run(batch, 0, writing, receive) };
        runs.iter().try_for_each(|rows| {
            self.encode_run(batch.take(rows), rows[0] as usize, writing, receive)?;
            receive(Encoded::Pause)
        })
    }

    pub fn screened(&self, screen: &Screen, batch: &Batch, writing: &Writing) -> Result<Screened> {
        screen.apply(batch, self.project(batch), |column, refuse| self.checked(column, writing, refuse))
    }

    /// With its JSON valid and compact.
    fn checked(
        &self,
        column: Array,
        writing: &Writing,
        refuse: &mut dyn FnMut(usize, jsonmill_sdk::Error),
    ) -> Array {
        let column = column.checked(&writing.settings, &mut *refuse);
        if self.refuses_nul {
            connector::refuse_nul(&column, refuse);
        }
        column
    }

    pub fn encode_screened(&self, batch: Batch, receive: Receiver) -> Result<()> {
        self.recipient.encode(&Rows { batch, files: template::Files::default() }, receive)
    }

    /// Refuses the rows that no recipient could take, and gives the others to this one.
    fn encode_run(&self, batch: Batch, first: usize, writing: &Writing, receive: Receiver) -> Result<()> {
        let Batch { origins, columns } = batch;
        let mut refused = Vec::new();
        let checked = columns
            .into_iter()
            .map(|column| self.checked(column, writing, &mut |row, error| refused.push((row, error))));
        let mut columns: Vec<_> = checked.collect();
        let in_path = columns.split_off(columns.len() - self.destination.path.columns.len());
        let mut files = self.destination.path.fill_all(&in_path, |row, error| refused.push((row, error)));
        let mut batch = Batch { origins, columns };
        // For each row that the recipient gets, its place in the run, unless it gets them all.
        let mut kept = None;
        if !refused.is_empty() {
            refused.sort_by_key(|(row, _)| *row);
            refused.dedup_by_key(|(row, _)| *row);
            let is_kept =
                |&row: &u32| refused.binary_search_by_key(&(row as usize), |(row, _)| *row).is_err();
            let rows = kept.insert(Vec::from_iter((0..batch.rows() as u32).filter(is_kept)));
            batch = batch.take(rows);
            files = files.take(rows);
        }
        let mut forward = |encoded| match encoded {
            Encoded::Refused(_, error) if error.code().is_none() => Err(Error::run(error)),
            Encoded::Refused(row, error) => receive(Encoded::Refused(first + row, error)),
            other => receive(other),
        };
        // A pause commits what has been refused so far, and that must stay in the order of the rows.
        let mut refused = refused.into_iter().peekable();
        if batch.rows() > 0 {
            self.recipient.encode(&Rows { batch, files }, &mut |encoded| {
                let Encoded::Refused(row, error) = encoded else { return forward(encoded) };
                let row = kept.as_ref().map_or(row, |kept| kept[row] as usize);
                while let Some((earlier, error)) = refused.next_if(|(earlier, _)| *earlier < row) {
                    forward(Encoded::Refused(earlier, error))?;
                }
                forward(Encoded::Refused(row, error))
            })?;
        }
        refused.try_for_each(|(row, error)| forward(Encoded::Refused(row, error)))
    }
}

/// Timestamps as text that sorts by time.
fn with_six_places(timestamps: &Array) -> Array {
    let mut builder = Builder::new(Type::String);
    let mut text = String::new();
    for row in 0..timestamps.0.rows {
        let Value::Timestamp(micros) = timestamps.get(row) else {
            builder.push(Value::Null);
            continue;
        };
        text.clear();
        write_six_places(micros, &mut text);
        builder.push(Value::String(&text));
    }
    builder.finish()
}

/// Into an empty text.
pub fn write_six_places(micros: i64, text: &mut String) {
    Value::Timestamp(micros).write_text(text);
    text.truncate("2026-01-31T12:00:00".len());
    *text += &format!(".{:06}Z", micros.rem_euclid(1_000_000));
}
