//! The plugin's end of a folder that the host has lent it.

use std::ops::Range;
use std::sync::Arc;

use jsonmill_abi::Message;

use crate::Result;
use crate::connector::calls::{Call, FolderCall};
use crate::connector::{Folder, FolderAccess, FolderFile, FolderPage, UncommittedFile};
use crate::kept_peer::KeptPeer;
use crate::protocol::decode;

/// Keeps the folder that the host has lent with this message.
pub fn keep_folder(message: &Message) -> Result<Folder> {
    let host = HostFolder(KeptPeer::keep(message)?);
    let location = decode(&host.call(FolderCall::Location)?.json)?;
    Ok(Folder::new(location, Arc::new(host)))
}

struct HostFolder(KeptPeer);

impl HostFolder {
    fn call(&self, call: FolderCall) -> Result<Message> {
        self.0.call(&Call::Folder(call), Vec::new())
    }
}

impl FolderAccess for HostFolder {
    fn list(&self, prefix: &str, after: Option<&str>, page: Option<&str>) -> Result<FolderPage> {
        let call = FolderCall::List {
            prefix: prefix.to_owned(),
            after: after.map(str::to_owned),
            page: page.map(str::to_owned),
        };
        decode(&self.call(call)?.json)
    }

    fn find(&self, name: &str) -> Result<Option<FolderFile>> {
        decode(&self.call(FolderCall::Find { name: name.to_owned() })?.json)
    }

    fn read(&self, name: &str, bytes: Range<u64>) -> Result<Option<Vec<u8>>> {
        let answer = self.call(FolderCall::Read { name: name.to_owned(), bytes })?;
        let is_found = decode(&answer.json)?;
        Ok(if is_found { Some(answer.bytes.into_vec()) } else { None })
    }

    fn create(&self, name: &str) -> Result<Box<dyn UncommittedFile>> {
        let answer = self.call(FolderCall::Create { name: name.to_owned() })?;
        Ok(Box::new(FileAtHost(KeptPeer::of_answer(answer)?)))
    }

    fn put_new(&self, name: &str, bytes: &[u8]) -> Result<bool> {
        let call = Call::Folder(FolderCall::PutNew { name: name.to_owned() });
        decode(&self.0.call(&call, bytes.to_vec())?.json)
    }

    fn remove(&self, name: &str) -> Result<()> {
        self.call(FolderCall::Remove { name: name.to_owned() }).map(drop)
    }
}

struct FileAtHost(KeptPeer);

impl UncommittedFile for FileAtHost {
    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.0.call(&Call::Write, bytes.to_vec()).map(drop)
    }

    fn commit(self: Box<Self>) -> Result<()> {
        self.0.call(&Call::Commit, Vec::new()).map(drop)
    }
}
