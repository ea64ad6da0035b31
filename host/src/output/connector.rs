//! A sink plugin, and what a plugin's database asks of rows.

use std::sync::Arc;

use jsonmill_abi::Origin;
use jsonmill_sdk::batch::{Array, Batch, Raw};
use jsonmill_sdk::connector::calls::Call;
use jsonmill_sdk::driver::Peer;
use jsonmill_sdk::{Code, Type};

use super::sink::{Receiver, Rows, Written};
use super::{Commit, Encoded, Piece, Sink, Writing};
use crate::connector::Connector;
use crate::store::Transaction;
use crate::{Error, Result};

pub struct Link {
    pub connector: Connector,
    pub peer: Peer,
}

/// Without a link it only counts the rows, so that a rehearsal leaves no trace on a server.
pub struct PluginSink(pub Option<Arc<Link>>);

impl Sink for PluginSink {
    fn encode(&self, rows: &Rows, receive: Receiver) -> Result<()> {
        let texts = rows.batch.columns.iter().flat_map(Array::texts).map(|text| text.as_ref().len());
        receive(Encoded::Piece(Piece::new(texts.sum(), rows.batch.clone())))
    }

    fn write(&self, piece: Piece, until: Option<Origin>, _writing: &Writing) -> Result<Written> {
        let batch: Batch = piece.open()?;
        if let (Some(link), None) = (&self.0, until) {
            let failed =
                |error| Error::writing(link.connector.name(), link.connector.without_secrets(error).message);
            link.peer.call(&Call::Write, Some(&batch), &[]).map_err(failed)?;
        }
        Ok(Written { rows: if until.is_none() { batch.rows() as u64 } else { 0 }, is_closed: false })
    }

    fn prepare(&self, commit: &mut Commit, _writing: &Writing) -> Result<()> {
        self.0.iter().for_each(|link| commit.enlist(Box::new(link.clone())));
        Ok(())
    }
}

impl Link {
    fn tell(&self, call: &Call) -> Result<()> {
        self.connector
            .retrying(|| self.peer.ask(call))
            .map_err(|error| Error::writing(self.connector.name(), error))
    }
}

impl Transaction for Arc<Link> {
    fn prepare(&mut self) -> Result<()> {
        self.tell(&Call::Prepare)
    }

    fn is_contended(&self) -> bool {
        true
    }

    fn commit(self: Box<Self>) -> Result<()> {
        self.tell(&Call::Commit)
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
