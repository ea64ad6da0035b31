//! Tries a format on its examples: whole, in small pieces, empty and cut. The test kit and `plugin check` share this.

use std::sync::{Arc, Mutex};

use serde_json::{Value as Json, json};

use super::Plugin;
use super::formats::{ConfiguredFormat, LentBytes, RecordStream};
use super::sample::{Sample, write_rows};
use crate::batch::Schema;
use crate::format::OutputTable;
use crate::format::calls::ReaderDescription;
use crate::{Error, Result, Settings, lock};

/// A longer example is cut only at every so many bytes.
const MOST_CUTS: usize = 1000;

/// What a reader has made of a file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct FileRead {
    /// Compact JSON: each document, or each row as an object.
    pub rows: Vec<String>,
    /// The message of each rejected record.
    pub rejects: Vec<String>,
    /// What it has said by [`FileLayout::note`](crate::format::FileLayout::note).
    pub notes: Vec<String>,
    /// What it has said by [`FileRecords::warn`](crate::format::FileRecords::warn).
    pub warnings: Vec<String>,
    /// What could be read of each rejected record.
    rejected_rows: Vec<String>,
}

/// How much crosses the boundary at a time.
#[derive(Clone, Copy)]
pub struct Portions {
    bytes: usize,
    rows: usize,
}

impl Portions {
    pub const LARGE: Portions = Portions { bytes: 64 << 10, rows: 1024 };
    /// Finds a reader that takes a short read for the end, or loses its place between two calls.
    const SMALLEST: Portions = Portions { bytes: 1, rows: 1 };
}

struct InMemory {
    bytes: Vec<u8>,
    block_bytes: usize,
}

impl LentBytes for InMemory {
    fn block_at(&self, offset: u64) -> Result<Vec<u8>> {
        let rest = self.bytes.get(offset as usize..).unwrap_or_default();
        Ok(rest[..rest.len().min(self.block_bytes)].to_vec())
    }

    fn length(&self) -> Result<u64> {
        Ok(self.bytes.len() as u64)
    }
}

fn reader_of(plugin: &Plugin) -> Option<&ReaderDescription> {
    plugin.description.format.as_ref()?.reader.as_ref()
}

/// Reads one file as a job would.
pub fn read(plugin: &Plugin, options: &Json, bytes: &[u8], portions: Portions) -> Result<FileRead> {
    let reader = reader_of(plugin).ok_or_else(|| Error::fail("this format can't be read"))?;
    let format = ConfiguredFormat::new(plugin, options.clone(), &Settings::default())?;
    format.check_reading()?;
    let file = InMemory { bytes: bytes.to_vec(), block_bytes: portions.bytes };
    let opened = format.open(Arc::new(file), "json")?;
    let mut collector = Collector {
        schema: opened.schema,
        has_columns: reader.has_columns,
        most_rows: portions.rows,
        given: FileRead { notes: opened.notes, ..FileRead::default() },
        no_match: None,
    };
    collector.collect(&opened.records)?;
    let Collector { mut given, no_match, .. } = collector;
    if let Some(message) = no_match {
        if given.rows.is_empty() && given.rejects.is_empty() {
            return Err(Error::fail(message));
        }
        given.warnings.push(message);
    }
    Ok(given)
}

struct Collector {
    schema: Schema,
    has_columns: bool,
    most_rows: usize,
    given: FileRead,
    no_match: Option<String>,
}

impl Collector {
    fn collect(&mut self, stream: &RecordStream) -> Result<()> {
        loop {
            let records = stream.read(self.most_rows)?;
            if self.has_columns {
                self.given.rows.extend(write_rows(&self.schema, &records.rows));
            } else {
                let mut flaw = None;
                let documents = records.rows.columns[0].clone().checked(&Settings::default(), |_, error| {
                    flaw.get_or_insert(error);
                });
                if let Some(error) = flaw {
                    return Err(error.context("the reader gave a broken document"));
                }
                for row in 0..records.rows.rows() {
                    let mut json = String::new();
                    documents.get(row).write_json(&mut json);
                    self.given.rows.push(json);
                }
            }
            for refusal in records.read.refusals {
                self.given.rejects.push(refusal.failure.message);
                self.given.rejected_rows.push(refusal.row);
            }
            self.given.warnings.extend(records.read.warnings);
            self.given.warnings.extend(records.read.lacking.into_values());
            if records.read.no_match.is_some() {
                self.no_match = records.read.no_match;
            }
            if let Some(block) = records.block {
                self.collect(&block)?;
            }
            if !records.read.has_more {
                return Ok(());
            }
        }
    }
}

/// Writes a sample's input rows as one table.
pub fn write(plugin: &Plugin, sample: &Sample) -> Result<Vec<u8>> {
    let (_, schema, rows) = &sample.inputs[0];
    let table = OutputTable {
        name: "output".to_owned(),
        columns: schema.fields.clone(),
        narrowest_types: schema.types().collect(),
        rows: rows.rows() as u64,
        is_one_of_many: false,
    };
    let format = ConfiguredFormat::new(plugin, sample.options.clone(), &Settings::default())?;
    format.check_table(OutputTable { rows: 0, ..table.clone() })?;
    format.check_size(table.rows, table.columns.len())?;
    let written = Arc::new(Mutex::new(Vec::new()));
    let file = written.clone();
    let writer = format.create(table, move |bytes| {
        lock(&file).extend_from_slice(bytes);
        Ok(())
    })?;
    writer.write(rows)?;
    writer.finish()?;
    Ok(std::mem::take(&mut *lock(&written)))
}

/// The file that an example gives to the reader.
struct ExampleFile {
    options: Json,
    bytes: Vec<u8>,
}

impl ExampleFile {
    /// `None` if the example is only written, as the format has no reader.
    fn of(plugin: &Plugin, sample: &Sample) -> Result<Option<ExampleFile>> {
        if let Some(bytes) = &sample.content {
            return Ok(Some(ExampleFile { options: sample.options.clone(), bytes: bytes.clone() }));
        }
        let bytes = write(plugin, sample)?;
        if reader_of(plugin).is_none() {
            return Ok(None);
        }
        // The example's options are the writer's.
        Ok(Some(ExampleFile { options: json!({}), bytes }))
    }

    /// Reads its first bytes. `None` if the reader fails on them, as it may. A panic is an error.
    fn read_start(&self, plugin: &Plugin, length: usize) -> Result<Option<FileRead>> {
        match read(plugin, &self.options, &self.bytes[..length], Portions::LARGE) {
            Ok(given) => Ok(Some(given)),
            Err(error) if error.0.is_panic => Err(error.context(format!("cut after {length} bytes"))),
            Err(_) => Ok(None),
        }
    }
}

pub(super) fn gives_its_records(plugin: &Plugin, sample: &Sample) -> Result<()> {
    let Some(file) = ExampleFile::of(plugin, sample)? else { return Ok(()) };
    let whole = read(plugin, &file.options, &file.bytes, Portions::LARGE)?;
    sample.compare(&[
        ("output".to_owned(), whole.rows.clone()),
        ("rejected".to_owned(), whole.rejected_rows.clone()),
    ])?;
    let piecemeal = read(plugin, &file.options, &file.bytes, Portions::SMALLEST);
    if piecemeal.map_err(|error| error.context("a byte and a record at a time"))? != whole {
        return Err(Error::fail("it gives other records when it gets a byte and gives a record at a time"));
    }
    Ok(())
}

pub(super) fn invents_nothing_when_empty(plugin: &Plugin, sample: &Sample) -> Result<()> {
    let Some(file) = ExampleFile::of(plugin, sample)? else { return Ok(()) };
    match file.read_start(plugin, 0)?.unwrap_or_default().rows.first() {
        Some(row) => Err(Error::fail(format!("an empty file gave {row}"))),
        None => Ok(()),
    }
}

/// Many formats can't show a cut that falls between two records. Any other must fail, reject or warn.
pub(super) fn notices_a_cut(plugin: &Plugin, sample: &Sample) -> Result<()> {
    let Some(file) = ExampleFile::of(plugin, sample)? else { return Ok(()) };
    let whole = read(plugin, &file.options, &file.bytes, Portions::LARGE)?;
    let step = file.bytes.len().div_ceil(MOST_CUTS).max(1);
    // The last cut that passed in silence, and the number of records before it.
    let mut last_silent: Option<(usize, usize)> = None;
    for length in (1..file.bytes.len()).step_by(step).chain([file.bytes.len()]) {
        let Some(cut) = file.read_start(plugin, length)? else { continue };
        if !whole.rows.starts_with(&cut.rows) {
            let row = cut.rows.last().cloned().unwrap_or_default();
            return Err(Error::fail(format!(
                "cut after {length} bytes, it gave {row}, which the whole file doesn't"
            )));
        }
        if !whole.rejects.starts_with(&cut.rejects) || !whole.warnings.starts_with(&cut.warnings) {
            continue;
        }
        let records = cut.rows.len() + cut.rejects.len();
        // Before the first record there may be a header of any length.
        if let Some((earlier, same)) = last_silent
            && same == records
            && records > 0
            && !file.bytes[earlier..length].trim_ascii().is_empty()
        {
            return Err(Error::fail(format!(
                "cut after {earlier} bytes and after {length}, it gave the same records and no error, so a file that is cut there passes for a whole one"
            )));
        }
        last_silent = Some((length, records));
    }
    Ok(())
}
