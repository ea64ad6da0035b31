//! The handles that stand for values too large to hold, and for text that is no value at all.

use std::ops::Range;
use std::sync::Arc;

use abi_stable::sabi_trait::TD_Opaque;
use abi_stable::std_types::{RArc, ROption, RResult, RSliceMut, RStr, RString};
use jsonmill_abi::{Document, DocumentRef, Extent, Part, Text};
use jsonmill_runtime::protocol::encode;

use super::window::Backing;

/// Where the large containers of one value lie, and how each divides into parts.
pub struct Index {
    pub name: String,
    pub backing: Backing,
    /// The value itself comes first.
    pub containers: Vec<Container>,
}

pub struct Container {
    pub is_object: bool,
    pub bytes: Range<u64>,
    pub children: u64,
    /// How many lines below the start of the value it starts.
    pub lines_down: u64,
    pub parts: Vec<IndexedPart>,
}

/// While a value is being indexed, the two counts are those of the part itself.
pub struct IndexedPart {
    pub children_before: u64,
    /// Line breaks in the value. For a nested container, its own are not among those of the part itself.
    pub breaks_before: u64,
    pub content: Content,
}

pub enum Content {
    /// Small children, with the bracket or comma on each side of them.
    Run(Range<u64>),
    Nested {
        container: usize,
        key: String,
    },
}

pub fn brackets(is_object: bool) -> [u8; 2] {
    if is_object { *b"{}" } else { *b"[]" }
}

#[derive(Clone)]
struct Indexed {
    index: Arc<Index>,
    container: usize,
}

impl Index {
    pub fn into_document(self) -> DocumentRef {
        DocumentRef::from_ptr(RArc::new(Indexed { index: Arc::new(self), container: 0 }), TD_Opaque)
    }
}

impl Indexed {
    fn container(&self) -> &Container {
        &self.index.containers[self.container]
    }

    fn failed(&self, cause: impl std::fmt::Display) -> RString {
        format!("can't read {} again: {cause}", self.index.name).into()
    }
}

impl Document for Indexed {
    fn failure(&self) -> RStr<'_> {
        RStr::empty()
    }

    fn extent(&self) -> Extent {
        let Container { is_object, bytes, children, parts, .. } = self.container();
        Extent {
            is_object: *is_object,
            bytes: bytes.end - bytes.start,
            children: *children,
            parts: parts.len() as u64,
        }
    }

    fn part(&self, index: u64) -> Part {
        match self.container().parts.get(index as usize) {
            Some(IndexedPart {
                children_before: first, content: Content::Nested { container, key }, ..
            }) => {
                let nested = RArc::new(Indexed { index: self.index.clone(), container: *container });
                Part {
                    first: *first,
                    nested: Some(DocumentRef::from_ptr(nested, TD_Opaque)).into(),
                    key: key.as_str().into(),
                }
            }
            run => Part {
                first: run.map_or(0, |run| run.children_before),
                nested: None.into(),
                key: RString::new(),
            },
        }
    }

    fn read_part(&self, index: u64) -> RResult<Text, RString> {
        let Some(IndexedPart { content: Content::Run(bytes), .. }) =
            self.container().parts.get(index as usize)
        else {
            return RResult::RErr("there is no such run of children".into());
        };
        let length = (bytes.end - bytes.start) as usize;
        let run = self.index.backing.read(bytes.start, length).map_err(|error| self.failed(error)).and_then(
            |mut run| {
                [run[0], run[length - 1]] = brackets(self.container().is_object);
                run.into_text().map_err(|_| self.failed("it has changed"))
            },
        );
        run.into()
    }

    fn read_at(&self, offset: u64, mut buffer: RSliceMut<'_, u8>) -> RResult<(), RString> {
        let Backing { file, start } = &self.index.backing;
        let bytes = &self.container().bytes;
        if offset.saturating_add(buffer.len() as u64) > bytes.end - bytes.start {
            return RResult::RErr("the read passes the end of the document".into());
        }
        file.read_exact_at(start + bytes.start + offset, &mut buffer)
            .map_err(|error| self.failed(error))
            .into()
    }

    fn lines_down(&self, part: ROption<u64>) -> u64 {
        let part = part.into_option().and_then(|index| self.container().parts.get(index as usize));
        part.map_or(self.container().lines_down, |part| part.breaks_before)
    }
}

#[derive(Clone)]
struct Broken {
    failure: RString,
    text: BrokenText,
}

#[derive(Clone)]
enum BrokenText {
    Head(String),
    Whole { backing: Backing, bytes: u64 },
}

/// A document that every reader rejects with `error`. It keeps the start of the text, to show.
pub fn broken(error: jsonmill_sdk::Error, text: &[u8]) -> DocumentRef {
    let failure = encode(&jsonmill_runtime::driver::failure(error));
    let text = BrokenText::Head(super::show_bytes(text));
    DocumentRef::from_ptr(RArc::new(Broken { failure, text }), TD_Opaque)
}

/// The same [`broken`] document with all of its text, which the rejects or a replay may have no other copy of.
pub fn with_whole_text(broken: &DocumentRef, backing: Backing, bytes: u64) -> DocumentRef {
    let whole = Broken { failure: broken.failure().into(), text: BrokenText::Whole { backing, bytes } };
    DocumentRef::from_ptr(RArc::new(whole), TD_Opaque)
}

impl Document for Broken {
    fn failure(&self) -> RStr<'_> {
        self.failure.as_rstr()
    }

    fn extent(&self) -> Extent {
        let bytes = match &self.text {
            BrokenText::Head(head) => head.len() as u64,
            BrokenText::Whole { bytes, .. } => *bytes,
        };
        Extent { is_object: false, bytes, children: 0, parts: 0 }
    }

    fn part(&self, _index: u64) -> Part {
        Part { first: 0, nested: None.into(), key: RString::new() }
    }

    fn read_part(&self, _index: u64) -> RResult<Text, RString> {
        RResult::RErr("the document is broken".into())
    }

    fn read_at(&self, offset: u64, mut buffer: RSliceMut<'_, u8>) -> RResult<(), RString> {
        if offset.saturating_add(buffer.len() as u64) > self.extent().bytes {
            return RResult::RErr("the read passes the end of the document".into());
        }
        match &self.text {
            BrokenText::Head(head) => {
                let length = buffer.len();
                buffer.copy_from_slice(&head.as_bytes()[offset as usize..][..length]);
                RResult::ROk(())
            }
            BrokenText::Whole { backing, .. } => {
                let outcome = backing.file.read_exact_at(backing.start + offset, &mut buffer);
                outcome.map_err(|error| format!("can't read the broken text again: {error}").into()).into()
            }
        }
    }
}
