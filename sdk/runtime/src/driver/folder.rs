//! Lends a folder of the host's to a plugin.

use std::sync::Mutex;

use jsonmill_abi::Message;

use super::peer::lendable;
use crate::connector::calls::{Call, FolderCall};
use crate::connector::{Folder, UncommittedFile};
use crate::export::connectors::{answer, answer_with_bytes, unknown, with_peer};
use crate::{Result, lock};

/// Makes the message for [`Peer::lend`](super::Peer::lend).
pub fn lend_folder(folder: &Folder) -> Result<Message> {
    let folder = folder.clone();
    lendable(move |call, message| {
        let Call::Folder(call) = call else { return Err(unknown()) };
        match call {
            FolderCall::Location => Ok(answer(folder.location())),
            FolderCall::List { prefix, after, page } => {
                folder.page(&prefix, after.as_deref(), page.as_deref()).map(answer)
            }
            FolderCall::Find { name } => folder.find(&name).map(answer),
            FolderCall::Read { name, bytes } => folder.read_up_to(&name, bytes).map(answer_with_bytes),
            FolderCall::Create { name } => serve_file(folder.create_unbuffered(&name)?),
            FolderCall::PutNew { name } => folder.put_new(&name, &message.bytes).map(answer),
            FolderCall::Remove { name } => folder.remove(&name).map(answer),
        }
    })
}

fn serve_file(file: Box<dyn UncommittedFile>) -> Result<Message> {
    let until_commit = Mutex::new(Some(file));
    with_peer((), move |call, message| {
        let mut file = lock(&until_commit);
        match call {
            Call::Write => file.as_mut().ok_or_else(unknown)?.append(&message.bytes).map(answer),
            Call::Commit => file.take().ok_or_else(unknown)?.commit().map(answer),
            _ => Err(unknown()),
        }
    })
}
