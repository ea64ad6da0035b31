//! A connector in a library, as its host sees it.

use std::sync::Arc;

use jsonmill_abi::{Message, PeerBox};
use serde::de::DeserializeOwned;

use super::Plugin;
use super::native::for_boundary;
use crate::batch::{Array, Batch, Schema};
use crate::connector::calls::{Call, Connect};
use crate::export::connectors::{unknown, with_peer};
use crate::protocol::{Failure, decode, encode};
use crate::{Error, Result};

pub struct Peer(PeerBox);

pub struct Answer(Message);

/// Makes the message that lends `serve` to a plugin, which may keep it beyond the call.
pub(super) fn lendable(
    serve: impl Fn(Call, &Message) -> Result<Message> + Send + Sync + 'static,
) -> Result<Message> {
    let serve = Arc::new(serve);
    with_peer((), move |call, _| {
        let Call::Keep = call else { return Err(unknown()) };
        let serve = serve.clone();
        with_peer((), move |call, message| serve(call, message))
    })
}

impl Plugin {
    pub fn connect(&self, request: &Connect) -> Result<Answer> {
        let request = Connect { name: self.description.name.clone(), kind: self.kind, ..request.clone() };
        if let Some(connecter) = &self.connecter {
            return connecter(request).map(Answer);
        }
        let connect = self.library.connect().ok_or_else(|| Error::fail("its library has no connectors"))?;
        connect(encode(&request).as_rstr())
            .into_result()
            .map(Answer)
            .map_err(|failure| Failure::error(&failure))
    }
}

impl Peer {
    pub fn call(&self, call: &Call, rows: Option<&Batch>, bytes: &[u8]) -> Result<Answer> {
        let rows = rows.cloned().map(for_boundary).into();
        let message = Message { json: encode(call), rows, bytes: bytes.into(), ..Message::default() };
        self.0.call(&message).into_result().map(Answer).map_err(|failure| Failure::error(&failure))
    }

    /// A call that lends the plugin a peer of the host's.
    pub fn lend(&self, call: &Call, lent: Message) -> Result<Answer> {
        let message = Message { json: encode(call), ..lent };
        self.0.call(&message).into_result().map(Answer).map_err(|failure| Failure::error(&failure))
    }

    pub fn ask<T: DeserializeOwned>(&self, call: &Call) -> Result<T> {
        self.call(call, None, &[])?.json()
    }
}

impl Answer {
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        decode(&self.0.json)
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.0.bytes.into_vec()
    }

    pub fn take_peer(&mut self) -> Option<Peer> {
        self.0.peer.take().into_option().map(Peer)
    }

    pub fn into_peer(self) -> Result<Peer> {
        self.0.peer.into_option().map(Peer).ok_or_else(|| Error::fail("the plugin's answer has no peer"))
    }

    pub fn into_rows(self, schema: &Schema) -> Result<Batch> {
        let broken = |problem: String| Error::fail(format!("the plugin gave broken rows: {problem}"));
        let rows = self.0.rows.into_option().filter(|rows| rows.columns.len() == schema.fields.len());
        let rows = rows.ok_or_else(|| broken("they don't have its columns".to_owned()))?;
        let batch = Batch { origins: rows.origins, columns: rows.columns.into_iter().map(Array).collect() };
        for (column, wanted) in batch.columns.iter().zip(schema.types()) {
            column.check_shape(wanted, batch.rows()).map_err(broken)?;
        }
        Ok(batch)
    }
}
