//! The plugin's end of something that the host has lent it, such as a file or a folder.

use jsonmill_abi::{Message, PeerBox};

use crate::connector::calls::Call;
use crate::protocol::{Failure, encode};
use crate::{Error, Result};

pub(crate) struct KeptPeer(PeerBox);

fn call(peer: &PeerBox, call: &Call, bytes: Vec<u8>) -> Result<Message> {
    let message = Message { json: encode(call), bytes: bytes.into(), ..Message::default() };
    peer.call(&message).into_result().map_err(|failure| Failure::error(&failure))
}

fn nothing_lent() -> Error {
    Error::fail("the host has sent no file or folder")
}

impl KeptPeer {
    /// Keeps what the host has lent with this message, which would otherwise last for one call.
    pub(crate) fn keep(message: &Message) -> Result<KeptPeer> {
        let lent = message.peer.as_ref().into_option().ok_or_else(nothing_lent)?;
        KeptPeer::of_answer(call(lent, &Call::Keep, Vec::new())?)
    }

    pub(crate) fn of_answer(answer: Message) -> Result<KeptPeer> {
        answer.peer.into_option().map(KeptPeer).ok_or_else(nothing_lent)
    }

    pub(crate) fn call(&self, request: &Call, bytes: Vec<u8>) -> Result<Message> {
        call(&self.0, request, bytes)
    }
}
