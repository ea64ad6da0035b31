//! A store plugin, for the paths that start with its name and `://`.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use jsonmill_sdk::connector::calls::{Call, Connect};
use jsonmill_sdk::connector::{Listing, Object};
use jsonmill_sdk::driver::{Peer, Plugin};

use super::names::{GLOB_OPTIONS, compare_names, is_unfinished};
use super::{Address, Content, Draft, Entry, Found, Opener, Ranges, Showing, Store, Transaction};
use crate::connector::retry::DEFAULT_RETRIES;
use crate::connector::{Connector, OURS, Secrets, how_to_install};
use crate::parallel::lock;
use crate::{Error, Result};

/// Libraries stay loaded for the life of the process, and so do the schemes that they bring.
static OFFERED: Mutex<BTreeMap<String, Arc<Remote>>> = Mutex::new(BTreeMap::new());

const BLOCK_BYTES: u64 = 8 << 20;

/// One letter is a drive.
pub fn scheme(spelled: &str) -> Option<&str> {
    let (scheme, _) = spelled.split_once("://")?;
    (scheme.len() > 1 && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-".contains(c)))
        .then_some(scheme)
}

/// The error says why the scheme can't be used.
pub fn offer(scheme: &str, plugin: Result<Plugin, String>) {
    lock(&OFFERED).insert(
        scheme.to_owned(),
        Arc::new(Remote { scheme: scheme.to_owned(), plugin, link: OnceLock::new() }),
    );
}

pub fn named(scheme: &str) -> Arc<Remote> {
    let problem = match scheme {
        "http" | "https" => "a path can't be a web address; read an API with `use = \"http\"`".to_owned(),
        "postgres" | "postgresql" => {
            "a path can't be a database; write `use = \"postgres\"` and `url`".to_owned()
        }
        _ if OURS.contains(&scheme) => how_to_install(scheme),
        _ => format!("no plugin holds the paths that start with {scheme}://"),
    };
    let absent =
        || Arc::new(Remote { scheme: scheme.to_owned(), plugin: Err(problem), link: OnceLock::new() });
    lock(&OFFERED).get(scheme).cloned().unwrap_or_else(absent)
}

pub fn check_scheme(spelled: &str) -> Result<(), String> {
    scheme(spelled).map_or(Ok(()), |scheme| named(scheme).plugin.clone().map(drop))
}

pub struct Remote {
    scheme: String,
    plugin: Result<Plugin, String>,
    link: OnceLock<Result<Arc<Link>>>,
}

struct Link {
    connector: Connector,
    peer: Peer,
}

impl Link {
    fn ask<T: serde::de::DeserializeOwned>(&self, call: &Call) -> Result<T> {
        self.connector.retrying(|| self.peer.ask(call))
    }

    fn fetch(&self, object: &Object, bytes: Range<u64>) -> io::Result<Vec<u8>> {
        let length = bytes.end - bytes.start;
        let call = Call::Fetch { object: object.clone(), bytes };
        let fetched = self
            .connector
            .retrying(|| self.peer.call(&call, None, &[]))
            .map_err(io::Error::other)?
            .into_bytes();
        if fetched.len() as u64 == length {
            Ok(fetched)
        } else {
            Err(io::Error::other("the store gave other bytes than were asked for"))
        }
    }
}

impl Remote {
    fn link(&self) -> Result<Arc<Link>> {
        let open = || {
            let connector = Connector {
                plugin: self.plugin.clone().map_err(Error::job)?,
                options: serde_json::json!({}),
                secrets: Secrets::default(),
                retries: DEFAULT_RETRIES,
                outputs: Default::default(),
                control: Arc::default(),
            };
            let answer = connector.connect(Connect::default(), |failure| Error::job(failure.message))?;
            Ok(Arc::new(Link { peer: answer.into_peer().map_err(Error::run)?, connector }))
        };
        self.link.get_or_init(open).clone()
    }

    fn inner<'a>(&self, name: &'a str) -> &'a str {
        name.split_once("://").map_or(name, |(_, inner)| inner)
    }

    fn find(&self, name: &str) -> Result<Option<Object>> {
        let call = Call::Find { name: self.inner(name).to_owned() };
        self.link()?.ask(&call).map_err(|error| Error::reading(name, error))
    }

    fn entry(&self, object: Object) -> Result<Entry> {
        let changed = crate::digits::hash(&object.version).into();
        let found = Some(Found { inode: None, bytes: object.bytes, changed, touched: None });
        let link = self.link()?;
        let name = format!("{}://{}", self.scheme, object.name);
        let opener: Opener = Arc::new(move || content(link.clone(), object.clone()));
        Ok(Entry {
            address: Address { name, path: None, store: named(&self.scheme), member: Some(opener) },
            found,
        })
    }
}

fn content(link: Arc<Link>, object: Object) -> io::Result<Content> {
    let name = object.name.to_lowercase();
    if [".parquet", ".arrow", ".feather", ".zip"].iter().any(|extension| name.ends_with(extension)) {
        let blocks = (0..object.bytes.div_ceil(Cached::BLOCK_BYTES)).map(|_| Mutex::new(false)).collect();
        return Ok(Content::Ranges(Arc::new(Cached {
            link,
            object,
            copy: Mutex::new(tempfile::tempfile()?),
            blocks,
        })));
    }
    Ok(Content::Packed(Box::new(Download { link, object, fetched: 0, block: io::Cursor::default() })))
}

impl Store for Remote {
    fn local_path(&self, _name: &str, _folder: &Path) -> Option<PathBuf> {
        None
    }

    fn list(&self, pattern: &str, _folder: &Path) -> Result<Vec<Entry>> {
        let link = self.link()?;
        let inner = self.inner(pattern);
        let Some(wild) = inner.find(['*', '?', '[']) else {
            let object =
                self.find(pattern)?.ok_or_else(|| Error::reading(pattern, "there is no such file"))?;
            return Ok(vec![self.entry(object)?]);
        };
        let glob =
            glob::Pattern::new(inner).map_err(|error| Error::job(format!("invalid glob: {}", error.msg)))?;
        let mut objects = Vec::new();
        let mut page = None;
        loop {
            let call = Call::List { prefix: inner[..wild].to_owned(), page };
            let listing: Listing = link.ask(&call).map_err(|error| Error::reading(pattern, error))?;
            let is_match = |object: &Object| {
                object.name == inner
                    || (glob.matches_with(&object.name, GLOB_OPTIONS) && !is_unfinished(&object.name, inner))
            };
            objects.extend(listing.objects.into_iter().filter(is_match));
            page = listing.next_page;
            if page.is_none() {
                objects.sort_by(|left, right| compare_names(&left.name, &right.name));
                return objects.into_iter().map(|object| self.entry(object)).collect();
            }
        }
    }

    fn has(&self, address: &Address) -> Result<bool> {
        Ok(self.find(&address.name)?.is_some())
    }

    fn remove(&self, address: &Address) -> Result<()> {
        self.link()?.ask(&Call::Remove { name: self.inner(&address.name).to_owned() })
    }

    fn open(&self, address: &Address) -> io::Result<Content> {
        let object = self.find(&address.name).map_err(io::Error::other)?.ok_or(io::ErrorKind::NotFound)?;
        content(self.link().map_err(io::Error::other)?, object)
    }

    fn put(&self, address: &Address, showing: Showing) -> Result<Draft> {
        if showing != Showing::AtCommit {
            return Err(Error::writing(
                &address.name,
                "a file there appears only whole, so it can't be written as the job runs",
            ));
        }
        let spool = tempfile::tempfile().map_err(Error::spooling)?;
        let stream = Box::new(spool.try_clone().map_err(Error::spooling)?);
        let name = address.name.clone();
        let inner = self.inner(&address.name).to_owned();
        let upload = Upload { link: self.link()?, name, inner, spool: Some(spool), peer: None };
        Ok(Draft { stream, room: None, transaction: Some(Box::new(upload)) })
    }
}

/// Reads forwards. The blocks grow, so that a look at the start is cheap.
struct Download {
    link: Arc<Link>,
    object: Object,
    fetched: u64,
    block: io::Cursor<Vec<u8>>,
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.block.position() == self.block.get_ref().len() as u64 && self.fetched < self.object.bytes {
            let end = self.object.bytes.min(self.fetched + (self.fetched * 4).clamp(512 << 10, BLOCK_BYTES));
            self.block = io::Cursor::new(self.link.fetch(&self.object, self.fetched..end)?);
            self.fetched = end;
        }
        self.block.read(buffer)
    }
}

/// For the formats that jump about: each block is fetched once, into a sparse temporary file.
struct Cached {
    link: Arc<Link>,
    object: Object,
    copy: Mutex<File>,
    /// Whether each has been fetched.
    blocks: Vec<Mutex<bool>>,
}

impl Cached {
    const BLOCK_BYTES: u64 = 2 << 20;
}

impl Ranges for Cached {
    fn length(&self) -> io::Result<u64> {
        Ok(self.object.bytes)
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(block) = self.blocks.get((offset / Cached::BLOCK_BYTES) as usize) else { return Ok(0) };
        let start = offset - offset % Cached::BLOCK_BYTES;
        let end = self.object.bytes.min(start + Cached::BLOCK_BYTES);
        let mut is_fetched = lock(block);
        if !*is_fetched {
            let bytes = self.link.fetch(&self.object, start..end)?;
            let mut copy = lock(&self.copy);
            copy.seek(io::SeekFrom::Start(start))?;
            io::Write::write_all(&mut *copy, &bytes)?;
            *is_fetched = true;
        }
        let length = buffer.len().min(end.saturating_sub(offset) as usize);
        lock(&self.copy).read_at(offset, &mut buffer[..length])
    }
}

/// The bytes wait on disk, which bounds the memory of many files and lets a part be sent again.
struct Upload {
    link: Arc<Link>,
    name: String,
    inner: String,
    spool: Option<File>,
    peer: Option<Peer>,
}

impl Upload {
    fn send(&self, spool: &File) -> Result<Peer> {
        const MOST_PARTS: u64 = 10_000;
        let (Link { connector, peer }, create) = (&*self.link, Call::Create { name: self.inner.clone() });
        let upload = connector.retrying(|| peer.call(&create, None, &[])?.into_peer())?;
        let bytes = spool.length().map_err(Error::spooling)?;
        let part_bytes = BLOCK_BYTES.max(bytes.div_ceil(MOST_PARTS));
        for start in (0..bytes.max(1)).step_by(part_bytes as usize) {
            let mut part = vec![0; part_bytes.min(bytes - start) as usize];
            spool.read_exact_at(start, &mut part).map_err(Error::spooling)?;
            connector.retrying(|| upload.call(&Call::Write, None, &part))?;
        }
        Ok(upload)
    }
}

impl Transaction for Upload {
    fn rest(&mut self) -> Result<()> {
        if let Some(spool) = self.spool.take() {
            self.peer = Some(self.send(&spool).map_err(|error| Error::writing(&self.name, error))?);
        }
        Ok(())
    }

    fn prepare(&mut self) -> Result<()> {
        self.rest()
    }

    fn is_contended(&self) -> bool {
        true
    }

    fn commit(self: Box<Self>) -> Result<()> {
        let commit = |peer: &Peer| self.link.connector.retrying(|| peer.ask::<()>(&Call::Commit));
        self.peer.as_ref().map_or(Ok(()), commit).map_err(|error| Error::writing(&self.name, error))
    }
}
