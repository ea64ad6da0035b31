//! A sink plugin, and what a plugin's database asks of rows.

use std::sync::{Arc, Mutex};

use jsonmill_abi::Origin;
use jsonmill_runtime::batch::{Array, Batch, Raw, RowWriter, Schema};
use jsonmill_runtime::connector::calls::{Call, RejectedRow, SinkLayout, TakenRows};
use jsonmill_runtime::driver::{Answer, Peer, error};
use jsonmill_sdk::{Code, Type};

use super::recipient::{Receiver, Rows, Written};
use super::refusals::{Refusal, RowPlace};
use super::{Commit, Encoded, OutputId, Piece, Recipient, Writing};
use crate::connector::Connector;
use crate::parallel::lock;
use crate::spool::Queue;
use crate::store::Transaction;
use crate::{Error, Result};

struct Link {
    connector: Connector,
    peer: Peer,
}

impl Link {
    fn failure(&self, cause: impl std::fmt::Display) -> Error {
        Error::writing(self.connector.name(), cause)
    }

    fn ask<T: serde::de::DeserializeOwned>(&self, call: &Call) -> Result<T> {
        self.connector.retrying(|| self.peer.ask(call)).map_err(|error| self.failure(error))
    }
}

pub struct PluginSink {
    link: Arc<Link>,
    output: OutputId,
    row_writer: RowWriter,
    /// A sink of release 1.1 has none, and knows neither `TakeRows` nor `Finish`.
    layout: Option<SinkLayout>,
    sent: Mutex<Sent>,
}

/// The rows that the plugin has been given since the last commit, numbered from 0.
#[derive(Default)]
struct Sent {
    count: u64,
    /// Those of earlier commits, which the plugin's positions count too.
    before: u64,
    /// All of them, if it may reject them late.
    all: Queue,
    /// The batch that was sent or looked up last, with the number of its first row.
    at_hand: Option<(Batch, u64)>,
}

impl Sent {
    /// The batch that has this row, and the row's index in it.
    fn find(&mut self, number: u64) -> Result<Option<(&Batch, usize)>> {
        let has_it = |(batch, first): &(Batch, u64)| (*first..first + batch.rows() as u64).contains(&number);
        if !self.at_hand.as_ref().is_some_and(has_it) {
            self.at_hand = self.all.find(number)?;
        }
        Ok(self.at_hand.as_ref().map(|(batch, first)| (batch, (number - first) as usize)))
    }
}

impl PluginSink {
    /// `answer` is the plugin's to `connect`.
    pub fn new(
        connector: &Connector,
        answer: Answer,
        output: OutputId,
        schema: &Schema,
    ) -> Result<PluginSink> {
        let layout: Option<SinkLayout> = answer.json().map_err(Error::run)?;
        let peer = answer.into_peer().map_err(Error::run)?;
        Ok(PluginSink {
            link: Arc::new(Link { connector: connector.clone(), peer }),
            output,
            row_writer: RowWriter::new(schema),
            layout,
            sent: Mutex::default(),
        })
    }

    fn refuse(&self, rejected: Option<Vec<RejectedRow>>, sent: &mut Sent, writing: &Writing) -> Result<()> {
        let mut rejected = rejected.unwrap_or_default();
        rejected.sort_by_key(|row| row.position);
        let keeps_data = lock(&writing.refusals).tolerance.keeps_data;
        for RejectedRow { position, failure } in rejected {
            let failure = self.link.connector.without_secrets(error(failure));
            let unknown = || {
                self.link.failure(format!(
                    "it rejected row {position}, which is none of this commit: {}",
                    failure.message
                ))
            };
            let number = position.checked_sub(sent.before).ok_or_else(unknown)?;
            let (batch, row) = sent.find(number)?.ok_or_else(unknown)?;
            let mut data = String::new();
            if keeps_data {
                self.row_writer.write(&mut data, &batch.columns, row);
            }
            let place = RowPlace { number, origin: batch.origins[row] };
            writing.refuse(Refusal::new(self.output, place, error(failure), data))?;
        }
        Ok(())
    }
}

impl Recipient for PluginSink {
    fn encode(&self, rows: &Rows, receive: Receiver) -> Result<()> {
        let texts = rows.batch.columns.iter().flat_map(Array::texts).map(|text| text.as_ref().len());
        receive(Encoded::Piece(Piece::new(texts.sum(), rows.batch.clone())))
    }

    fn write(&self, piece: Piece, until: Option<Origin>, writing: &Writing) -> Result<Written> {
        if until.is_some() {
            return Ok(Written { rows: 0, is_closed: false });
        }
        let batch: Batch = piece.open()?;
        let rows = batch.rows() as u64;
        let written = self.link.peer.call(&Call::Write, Some(&batch), &[]);
        written.map_err(|error| self.link.failure(self.link.connector.without_secrets(error).message))?;

        let sent = &mut *lock(&self.sent);
        if self.layout.as_ref().is_some_and(|layout| layout.rejects_late) {
            let keeps_data = lock(&writing.refusals).tolerance.keeps_data;
            let columns = if keeps_data { batch.columns.clone() } else { Vec::new() };
            sent.all.push(&Batch { origins: batch.origins.clone(), columns })?;
        }
        sent.at_hand = Some((batch, sent.count));
        sent.count += rows;
        let mut has_more = self.layout.is_some();
        while has_more {
            writing.control.check()?;
            let taken: TakenRows = self.link.ask(&Call::TakeRows)?;
            self.refuse(Some(taken.rejected), sent, writing)?;
            has_more = taken.has_more;
        }
        Ok(Written { rows, is_closed: false })
    }

    fn prepare(&self, commit: &mut Commit, writing: &Writing) -> Result<()> {
        let sent = &mut *lock(&self.sent);
        self.refuse(self.link.ask(&Call::Prepare)?, sent, writing)?;
        *sent = Sent { before: sent.before + sent.count, ..Sent::default() };
        if commit.is_last && self.layout.is_some() {
            self.link.ask::<()>(&Call::Finish)?;
        }
        commit.enlist(Box::new(self.link.clone()));
        Ok(())
    }
}

impl Transaction for Arc<Link> {
    /// The plugin has prepared already, in time for its rejects to be set aside.
    fn prepare(&mut self) -> Result<()> {
        Ok(())
    }

    fn is_contended(&self) -> bool {
        true
    }

    fn commit(self: Box<Self>) -> Result<()> {
        self.ask(&Call::Commit)
    }
}

/// Stands in for an output on a server and only counts the rows, so that a rehearsal leaves no trace there.
pub struct Rehearsed;

impl Recipient for Rehearsed {
    fn encode(&self, rows: &Rows, receive: Receiver) -> Result<()> {
        receive(Encoded::Piece(Piece::new(0, rows.batch.rows() as u64)))
    }

    fn write(&self, piece: Piece, until: Option<Origin>, _writing: &Writing) -> Result<Written> {
        Ok(Written { rows: if until.is_none() { piece.open()? } else { 0 }, is_closed: false })
    }

    fn prepare(&self, _commit: &mut Commit, _writing: &Writing) -> Result<()> {
        Ok(())
    }
}

fn has_escaped_nul(json: &str) -> bool {
    let is_escape = |at: usize| json[..at].bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 0;
    json.contains('\\') && json.match_indices("\\u0000").any(|(at, _)| is_escape(at))
}

pub fn refuse_nul(column: &Array, refuse: &mut dyn FnMut(usize, jsonmill_sdk::Error)) {
    let has_nul = match column.column_type() {
        Type::String => |text: &str| text.contains('\0'),
        Type::Json => has_escaped_nul,
        _ => return,
    };
    for row in (0..column.0.rows).filter(|&row| matches!(column.raw(row), Raw::Text(text) if has_nul(text))) {
        refuse(
            row,
            jsonmill_sdk::Error::reject(Code::BAD_VALUE, "the database can't hold the character U+0000"),
        );
    }
}
