//! A format in a library, as its host sees it.

use std::sync::Arc;

use jsonmill_abi::Message;

use super::peer::lendable;
use super::{Peer, Plugin};
use crate::batch::{Batch, Schema};
use crate::connector::calls::{Call, Connect, Read};
use crate::export::connectors::{answer, unknown};
use crate::format::OutputTable;
use crate::format::calls::{FormatCall, OpenedLayout};
use crate::{Result, Settings};

/// A file that the host lends to a reader.
pub trait LentBytes: Send + Sync + 'static {
    /// Some bytes from this offset on, and none only at the end. A reader that doesn't seek asks in order.
    fn block_at(&self, offset: u64) -> Result<Vec<u8>>;

    /// Only a reader that seeks asks.
    fn length(&self) -> Result<u64>;
}

/// Makes the message that lends a file to a format.
fn lend(serve: impl Fn(FormatCall, &Message) -> Result<Message> + Send + Sync + 'static) -> Result<Message> {
    lendable(move |call, message| match call {
        Call::Format(call) => serve(call, message),
        _ => Err(unknown()),
    })
}

/// A format with the options of one input, or of one output.
pub struct ConfiguredFormat(Peer);

pub struct OpenedFile {
    pub schema: Schema,
    pub notes: Vec<String>,
    pub records: RecordStream,
}

impl ConfiguredFormat {
    pub fn new(plugin: &Plugin, options: serde_json::Value, settings: &Settings) -> Result<ConfiguredFormat> {
        let request = Connect { options, settings: settings.clone(), ..Connect::default() };
        Ok(ConfiguredFormat(plugin.connect(&request)?.into_peer()?))
    }

    pub fn check_reading(&self) -> Result<()> {
        self.0.ask(&Call::Format(FormatCall::CheckReading))
    }

    /// A format of documents gives them in a column named `document_column`.
    pub fn open(&self, file: Arc<dyn LentBytes>, document_column: &str) -> Result<OpenedFile> {
        let lent = lend(move |call, _| match call {
            FormatCall::BytesAt { offset } => {
                Ok(Message { bytes: file.block_at(offset)?.into(), ..answer(()) })
            }
            FormatCall::Length => file.length().map(answer),
            _ => Err(unknown()),
        })?;
        let call = FormatCall::Open { document_column: document_column.to_owned() };
        let opened = self.0.lend(&Call::Format(call), lent)?;
        let OpenedLayout { columns, notes } = opened.json()?;
        let schema = Schema { fields: columns, open: false };
        let records = RecordStream { peer: opened.into_peer()?, schema: Arc::new(schema.clone()) };
        Ok(OpenedFile { schema, notes, records })
    }

    pub fn check_table(&self, table: OutputTable) -> Result<()> {
        self.0.ask(&Call::Format(FormatCall::CheckTable { table }))
    }

    pub fn check_size(&self, rows: u64, columns: usize) -> Result<()> {
        self.0.ask(&Call::Format(FormatCall::CheckSize { rows, columns }))
    }

    /// Begins a file with its first table. `append` gets the bytes.
    pub fn create(
        &self,
        table: OutputTable,
        append: impl Fn(&[u8]) -> Result<()> + Send + Sync + 'static,
    ) -> Result<FileWriter> {
        let lent = lend(move |call, message| match call {
            FormatCall::Append => append(&message.bytes).map(answer),
            _ => Err(unknown()),
        })?;
        Ok(FileWriter(self.0.lend(&Call::Format(FormatCall::Create { table }), lent)?.into_peer()?))
    }
}

/// The records of a file, or of a block that its reader has handed off.
pub struct RecordStream {
    peer: Peer,
    schema: Arc<Schema>,
}

/// The answer to one [`RecordStream::read`].
pub struct SomeRecords {
    /// The rejects, and whether more may follow.
    pub read: Read,
    /// An origin is as [`Read`] describes it. The file is its only part.
    pub rows: Batch,
    /// Its records come after these, and before those of the next answer.
    pub block: Option<RecordStream>,
}

impl RecordStream {
    pub fn read(&self, most_rows: usize) -> Result<SomeRecords> {
        let mut answer = self.peer.call(&Call::Read { rows: most_rows }, None, &[])?;
        let block = answer.take_peer().map(|peer| RecordStream { peer, schema: self.schema.clone() });
        Ok(SomeRecords { read: answer.json()?, rows: answer.into_rows(&self.schema)?, block })
    }
}

/// Dropped before it has finished, it writes no more.
pub struct FileWriter(Peer);

impl FileWriter {
    pub fn write(&self, rows: &Batch) -> Result<()> {
        self.0.call(&Call::Write, Some(rows), &[])?.json()
    }

    pub fn next_table(&self, table: OutputTable) -> Result<()> {
        self.0.ask(&Call::Format(FormatCall::NextTable { table }))
    }

    pub fn finish(self) -> Result<()> {
        self.0.ask(&Call::Format(FormatCall::Finish))
    }
}
