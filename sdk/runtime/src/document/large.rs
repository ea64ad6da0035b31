//! A container that the host keeps on disk, read part by part.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, OnceLock};

use jsonmill_abi::{DocumentRef, Extent, Text};
use jsonmill_json::{Key, Node, Scanned};

use super::{Document, with_scanner};
use crate::failure::Failure;
use crate::{Error, Result, Settings, lock};

pub struct Large {
    pub handle: DocumentRef,
    pub extent: Extent,
    pub location: String,
    key: Option<String>,
    settings: Arc<Settings>,
    /// The parts in which a name or an index was found: what was found borrows from them.
    kept: Vec<OnceLock<Box<Loaded>>>,
    whole: OnceLock<Result<Box<Scanned>>>,
    /// The parts from which elements were last copied.
    recent: Mutex<VecDeque<Elements>>,
}

struct Elements {
    part: u64,
    texts: Vec<Box<str>>,
}

pub enum Loaded {
    Run(Scanned<Text>, Text),
    Nested(Large),
}

/// The source text of a document, if it is valid and small enough to hold.
pub fn read_whole(handle: &DocumentRef, settings: &Settings) -> Result<String> {
    Failure::check(&handle.failure())?;
    settings.check_size(handle.extent().bytes)?;
    let mut bytes = vec![0; handle.extent().bytes as usize];
    handle.read_at(0, bytes.as_mut_slice().into()).into_result().map_err(Error::fail)?;
    String::from_utf8(bytes).map_err(|_| changed())
}

fn changed() -> Error {
    Error::fail("the input file changed while it was being read")
}

/// The host has checked the depth already.
pub(super) fn scan<T: AsRef<str>>(text: T) -> Result<Scanned<T>> {
    with_scanner(usize::MAX, |scanner| scanner.scan_owned(text)).map_err(|_| changed())
}

impl Large {
    pub fn open(handle: &DocumentRef, settings: &Arc<Settings>) -> Result<Large> {
        Failure::check(&handle.failure())?;
        Ok(Large::new(handle.clone(), "$".to_owned(), None, settings))
    }

    fn new(handle: DocumentRef, location: String, key: Option<String>, settings: &Arc<Settings>) -> Large {
        let extent = handle.extent();
        let kept = (0..extent.parts).map(|_| OnceLock::new()).collect();
        Large {
            handle,
            extent,
            location,
            key,
            settings: settings.clone(),
            kept,
            whole: OnceLock::new(),
            recent: Mutex::default(),
        }
    }

    pub fn key(&self) -> Option<Key<'_>> {
        self.key.as_deref().map(Key::from_json)
    }

    pub fn load(&self, index: u64) -> Result<Loaded> {
        let part = self.handle.part(index);
        if let Some(nested) = part.nested.into_option() {
            let key = if self.extent.is_object { Key::Name(&part.key) } else { Key::Index(part.first) };
            let location = format!("{}{key}", self.location);
            return Ok(Loaded::Nested(Large::new(nested, location, Some(key.to_json()), &self.settings)));
        }
        let text = self.handle.read_part(index).into_result().map_err(Error::fail)?;
        let mut scanned = scan(text.clone())?;
        scanned.place(&self.location, part.first);
        scanned.place_down(self.handle.lines_down(Some(index).into()));
        Ok(Loaded::Run(scanned, text))
    }

    pub fn whole(&self) -> Result<Node<'_>> {
        let whole = self.whole.get_or_init(|| {
            let text =
                read_whole(&self.handle, &self.settings).map_err(|error| error.context(&self.location))?;
            let mut scanned = jsonmill_json::Scanner::new()
                .with_depth(usize::MAX)
                .scan_owned(text)
                .map_err(|_| changed())?;
            scanned.place(&self.location, 0);
            scanned.place_down(self.handle.lines_down(None.into()));
            if let Some(key) = self.key() {
                scanned.place_under(key);
            }
            Ok(Box::new(scanned))
        });
        whole.as_ref().map(|scanned| scanned.root()).map_err(Error::clone)
    }

    pub fn get(&self, name: &str) -> Result<Option<Document<'_>>> {
        if !self.extent.is_object {
            return Ok(None);
        }
        // From the end, since of several members with one name the last counts.
        for (index, kept) in self.kept.iter().enumerate().rev() {
            if kept.get().is_none() {
                let loaded = self.load(index as u64)?;
                if loaded.get(name).is_none() {
                    loaded.recycle();
                    continue;
                }
                kept.get_or_init(|| Box::new(loaded));
            }
            if let Some(found) = kept.get().and_then(|loaded| loaded.get(name)) {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// The part that holds an array's element.
    fn part_of(&self, position: u64) -> Option<u64> {
        if self.extent.is_object || position >= self.extent.children {
            return None;
        }
        let mut low = 0;
        let mut high = self.extent.parts;
        while high - low > 1 {
            let middle = low.midpoint(high);
            if self.handle.part(middle).first <= position { low = middle } else { high = middle }
        }
        Some(low)
    }

    pub fn copy_at(&self, position: u64) -> Result<Option<Scanned>> {
        // Enough for each thread to be in a part of its own.
        const RECENT_PARTS: usize = 16;
        let Some(part) = self.part_of(position) else { return Ok(None) };
        let mut recent = lock(&self.recent);
        if recent.iter().all(|known| known.part != part) {
            let texts = self
                .load(part)?
                .children()
                .map(|child| Ok(child.node()?.source().into()))
                .collect::<Result<_>>()?;
            recent.truncate(RECENT_PARTS);
            recent.push_front(Elements { part, texts });
        }
        let texts = recent.iter().find(|known| known.part == part).map(|known| &known.texts);
        let text = texts.and_then(|texts| texts.get((position - self.handle.part(part).first) as usize));
        text.map(|text| scan(text.to_string())).transpose()
    }

    pub fn at(&self, index: i64) -> Result<Option<Document<'_>>> {
        let position = if index < 0 { index + self.extent.children as i64 } else { index } as u64;
        let Some(low) = self.part_of(position) else { return Ok(None) };
        let kept = &self.kept[low as usize];
        if kept.get().is_none() {
            let loaded = Box::new(self.load(low)?);
            kept.get_or_init(|| loaded);
        }
        Ok(kept
            .get()
            .and_then(|loaded| loaded.children().nth((position - self.handle.part(low).first) as usize)))
    }
}

impl Loaded {
    pub fn children(&self) -> impl Iterator<Item = Document<'_>> {
        let (run, nested) = match self {
            Loaded::Run(scanned, _) => (Some(scanned.root().children()), None),
            Loaded::Nested(large) => (None, Some(large.into())),
        };
        run.into_iter().flatten().map(Document::from).chain(nested)
    }

    fn get(&self, name: &str) -> Option<Document<'_>> {
        match self {
            Loaded::Run(scanned, _) => scanned.root().get(name).map(Document::from),
            Loaded::Nested(large) => large
                .key
                .as_ref()
                .filter(|key| jsonmill_json::text::unquote(key) == name)
                .map(|_| large.into()),
        }
    }

    /// Hands the spans' buffer to this thread's next part.
    pub fn recycle(self) {
        if let Loaded::Run(scanned, _) = self {
            with_scanner(usize::MAX, |scanner| scanner.recycle(scanned));
        }
    }
}
