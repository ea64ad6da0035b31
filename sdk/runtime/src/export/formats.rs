//! Puts an author's format behind the boundary.

use std::any::TypeId;
use std::io::Write;
use std::sync::{Arc, Mutex};

use abi_stable::std_types::ROption;
use jsonmill_abi::Message;

use super::connectors::{answer, unknown, with_peer};
use super::{EntryPoint, Registration};
use crate::batch::Array;
use crate::connector::SourcePlan;
use crate::connector::calls::{Call, Connect, Kind};
use crate::format::calls::{
    FormatCall, FormatDescription, OpenedLayout, ReaderDescription, WriterDescription,
};
use crate::format::{
    Block, FileLayout, FileRecords, Format, FormatReader, FormatWriter, HostFile, InputFile, NoReader,
    NoWriter, OutputFile, OutputTable,
};
use crate::protocol::Description;
use crate::{Conversion, Error, Example, Field, Result, Settings, lock, read_options};

impl Registration {
    /// Not for direct use.
    pub const fn format<F: Format>(
        name: &'static str,
        version: &'static str,
        examples: fn() -> Vec<Example>,
    ) -> Self {
        Registration {
            name,
            version,
            examples,
            describe: describe::<F>,
            entry: EntryPoint::Connector(Kind::Format, connect::<F>),
        }
    }
}

fn describe<F: Format>() -> Description {
    let extensions = F::EXTENSIONS.iter().map(|extension| extension.to_lowercase()).collect();
    let mut format = FormatDescription { extensions, reader: None, writer: None };
    // The plugin's summary is that of its reader, if it has one.
    let mut options = serde_json::Value::Null;
    if TypeId::of::<F::Writer>() != TypeId::of::<NoWriter>() {
        options = schemars::schema_for!(<F::Writer as FormatWriter>::Options).to_value();
        format.writer = Some(WriterDescription {
            options: options.clone(),
            has_tables: F::Writer::HAS_TABLES,
            longest_table_name: F::Writer::LONGEST_TABLE_NAME,
        });
    }
    if TypeId::of::<F::Reader>() != TypeId::of::<NoReader>() {
        options = schemars::schema_for!(<F::Reader as FormatReader>::Options).to_value();
        format.reader = Some(ReaderDescription {
            options: options.clone(),
            has_columns: F::Reader::HAS_COLUMNS,
            seeks: F::Reader::SEEKS,
            one_or_many: F::Reader::ONE_OR_MANY,
            unit: F::Reader::UNIT.to_owned(),
        });
    }
    Description { options, format: Some(format), ..Description::default() }
}

/// The calls that follow say whether the options are a reader's or a writer's.
fn connect<F: Format>(request: Connect) -> Result<Message> {
    let Connect { options, settings, .. } = request;
    with_peer((), move |call, message| {
        let Call::Format(call) = call else { return Err(unknown()) };
        match call {
            FormatCall::CheckReading => F::Reader::check(&read_options(options.clone())?).map(answer),
            FormatCall::Open { document_column } => {
                open::<F::Reader>(&read_options(options.clone())?, &document_column, message, &settings)
            }
            FormatCall::CheckTable { table } => {
                F::Writer::check(&read_options(options.clone())?, &table).map(answer)
            }
            FormatCall::CheckSize { rows, columns } => F::Writer::check_size(rows, columns).map(answer),
            FormatCall::Create { table } => {
                create::<F::Writer>(&read_options(options.clone())?, &table, message, &settings)
            }
            _ => Err(unknown()),
        }
    })
}

fn open<R: FormatReader>(
    options: &R::Options,
    document_column: &str,
    message: &Message,
    settings: &Settings,
) -> Result<Message> {
    let file = InputFile::new(HostFile::keep(message)?, R::SEEKS);
    let mut layout = FileLayout { settings: settings.clone(), columns: Vec::new(), notes: Vec::new() };
    let mut reader = R::open(options, file, &mut layout)?;
    let mut columns = Vec::new();
    if R::HAS_COLUMNS {
        columns.extend(layout.columns);
    } else if layout.columns.is_empty() {
        columns.push((document_column.to_owned(), Conversion::untyped()));
    } else {
        return Err(Error::fail("a reader that declares columns must set `HAS_COLUMNS`"));
    }
    if columns.len() > settings.columns {
        return Err(settings.too_wide());
    }
    let fields = columns.iter().map(|(name, conversion)| Field::converted(name, conversion)).collect();
    let shape = Arc::new(RecordShape { columns, settings: layout.settings });
    let reading = Reading::new(Box::new(move |out| reader.read(out)), shape, true)?;
    reading.into_peer(OpenedLayout { columns: fields, notes: layout.notes })
}

/// What the records of one file look like, for the reader and for each block that it hands off.
struct RecordShape {
    columns: Vec<(String, Conversion)>,
    settings: Settings,
}

/// A reader, or a block, with the records that it has added.
struct Reading {
    read: Block,
    records: FileRecords,
    shape: Arc<RecordShape>,
    may_hand_off: bool,
    /// What the last call has failed with. The records before it cross first, as they would in smaller batches.
    failure: Option<Error>,
}

impl Reading {
    fn new(read: Block, shape: Arc<RecordShape>, may_hand_off: bool) -> Result<Reading> {
        let mut plan = SourcePlan::new(Connect { settings: shape.settings.clone(), ..Connect::default() });
        for (name, conversion) in &shape.columns {
            plan.column(name, conversion.clone());
        }
        let (_, records) = plan.finish()?;
        Ok(Reading { read, records: FileRecords::new(records), shape, may_hand_off, failure: None })
    }

    fn into_peer(self, json: impl serde::Serialize) -> Result<Message> {
        let reading = Mutex::new(self);
        with_peer(json, move |call, _| match call {
            Call::Read { rows } => lock(&reading).next(rows),
            _ => Err(unknown()),
        })
    }

    /// The answer has a peer if a block has been handed off.
    fn next(&mut self, most_rows: usize) -> Result<Message> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        self.records.records.most_rows = most_rows;
        let has_more = match (self.read)(&mut self.records) {
            Ok(has_more) => has_more,
            Err(error) => {
                self.failure = Some(error);
                true
            }
        };
        let (mut read, rows) = self.records.records.take(has_more);
        read.no_match = self.records.no_match.take();
        read.lacking = std::mem::take(&mut self.records.lacking);
        let message = match self.records.block.take() {
            Some(block) if self.may_hand_off => {
                Reading::new(block, self.shape.clone(), false)?.into_peer(read)?
            }
            Some(_) => return Err(Error::fail("a block can't hand off another")),
            None => answer(read),
        };
        Ok(Message { rows: ROption::RSome(rows), ..message })
    }
}

fn create<W: FormatWriter>(
    options: &W::Options,
    table: &OutputTable,
    message: &Message,
    settings: &Settings,
) -> Result<Message> {
    let file = OutputFile::new(HostFile::keep(message)?);
    // It is `None` once it has finished.
    let writer = Mutex::new(Some(W::create(options, table, file.share(), settings)?));
    with_peer((), move |call, message| {
        let mut writer = lock(&writer);
        match call {
            Call::Write => write_rows(writer.as_mut().ok_or_else(unknown)?, message).map(answer),
            Call::Format(FormatCall::NextTable { table }) => {
                writer.as_mut().ok_or_else(unknown)?.next_table(&table).map(answer)
            }
            Call::Format(FormatCall::Finish) => {
                writer.take().ok_or_else(unknown)?.finish()?;
                file.share().flush()?;
                Ok(answer(()))
            }
            _ => Err(unknown()),
        }
    })
}

fn write_rows(writer: &mut impl FormatWriter, message: &Message) -> Result<()> {
    let batch = message.rows.as_ref().into_option().ok_or_else(unknown)?;
    let columns: Vec<Array> = batch.columns.iter().cloned().map(Array).collect();
    let mut values = Vec::with_capacity(columns.len());
    for row in 0..batch.origins.len() {
        values.clear();
        values.extend(columns.iter().map(|column| column.get(row)));
        writer.row(&values)?;
    }
    Ok(())
}
