//! JSON values of any size, behind one interface.

mod extract;
mod file;
mod for_each;
mod large;

use std::cell::Cell;
use std::ops::ControlFlow;

pub use extract::{Extracted, Extractor, Slot};
pub use file::DocumentFile;
use jsonmill_json::{Key, Kind, Node, Path, Scanner, Segment};
pub(crate) use large::{Large, Loaded, read_whole};

use crate::Result;

/// Lends this thread's scanner. A nested call gets a fresh one.
pub fn with_scanner<T>(depth: usize, work: impl FnOnce(&mut Scanner) -> T) -> T {
    thread_local!(static SCANNER: Cell<Option<Scanner>> = const { Cell::new(None) });
    let mut scanner = SCANNER.take().unwrap_or_default().with_depth(depth);
    let result = work(&mut scanner);
    SCANNER.set(Some(scanner));
    result
}

/// A valid JSON value that may be far larger than memory.
///
/// Names, indexes, wildcards, forward slices and filters without `$` work through any size in
/// bounded memory. Anything else loads the value that it applies to, up to `record_bytes`.
#[derive(Clone, Copy)]
pub struct Document<'a>(pub(crate) Size<'a>);

#[derive(Clone, Copy)]
pub(crate) enum Size<'a> {
    Small(Node<'a>),
    Large(&'a Large),
}

impl<'a> From<Node<'a>> for Document<'a> {
    #[inline]
    fn from(node: Node<'a>) -> Self {
        Document(Size::Small(node))
    }
}

impl<'a> From<&'a Large> for Document<'a> {
    fn from(large: &'a Large) -> Self {
        Document(Size::Large(large))
    }
}

type Visitor<'v> = &'v mut dyn FnMut(Document<'_>) -> Result<ControlFlow<()>>;

impl<'a> Document<'a> {
    /// What kind of value it is.
    #[inline]
    pub fn kind(self) -> Kind {
        match self.0 {
            Size::Small(node) => node.kind(),
            Size::Large(large) if large.extent.is_object => Kind::Object,
            Size::Large(_) => Kind::Array,
        }
    }

    /// Where it stands in its parent. The root has no key.
    #[inline]
    pub fn key(self) -> Option<Key<'a>> {
        match self.0 {
            Size::Small(node) => node.key(),
            Size::Large(large) => large.key(),
        }
    }

    /// The normalized path from the root, such as `$['items'][1]`.
    pub fn location(self) -> String {
        match self.0 {
            Size::Small(node) => node.location(),
            Size::Large(large) => large.location.clone(),
        }
    }

    /// How many lines below the start of its document the value starts.
    pub(crate) fn lines_down(self) -> u64 {
        match self.0 {
            Size::Small(node) => node.lines_down(),
            Size::Large(large) => large.handle.lines_down(None.into()),
        }
    }

    /// A container's children or a string's characters.
    pub fn length(self) -> Option<usize> {
        match self.0 {
            Size::Small(node) => node.length(),
            Size::Large(large) => Some(large.extent.children as usize),
        }
    }

    /// The value, if it is in memory already. A scalar always is.
    #[inline]
    pub fn in_memory(self) -> Option<Node<'a>> {
        if let Size::Small(node) = self.0 { Some(node) } else { None }
    }

    /// The whole value in memory. Past `record_bytes`, the error rejects the row as `limit`.
    #[inline]
    pub fn node(self) -> Result<Node<'a>> {
        match self.0 {
            Size::Small(node) => Ok(node),
            Size::Large(large) => large.whole(),
        }
    }

    /// The member of that name; of several, the last.
    pub fn get(self, name: &str) -> Result<Option<Document<'a>>> {
        match self.0 {
            Size::Small(node) => Ok(node.get(name).map(Document::from)),
            Size::Large(large) => large.get(name),
        }
    }

    /// The element at that position. A negative one counts from the end.
    pub fn at(self, index: i64) -> Result<Option<Document<'a>>> {
        match self.0 {
            Size::Small(node) => Ok(node.at(index).map(Document::from)),
            Size::Large(large) => large.at(index),
        }
    }

    /// A copy of an element. Unlike [`at`](Self::at), it can go through all of a large array in bounded memory.
    pub fn copy_at(self, index: u64) -> Result<Option<jsonmill_json::Scanned>> {
        match self.0 {
            Size::Small(node) => {
                node.at(index as i64).map(|element| large::scan(element.source().to_owned())).transpose()
            }
            Size::Large(large) => large.copy_at(index),
        }
    }

    /// Follows names and indexes. A segment of any other kind finds nothing.
    pub fn follow(self, segments: &[Segment]) -> Result<Option<Document<'a>>> {
        segments.iter().try_fold(Some(self), |found, segment| {
            match (found, segment.as_name(), segment.as_index()) {
                (Some(found), Some(name), _) => found.get(name),
                (Some(found), _, Some(index)) => found.at(index),
                _ => Ok(None),
            }
        })
    }

    /// Folds the matches of `path` into one value, in order and on this thread.
    pub fn fold<T>(
        self,
        path: &Path,
        initial: T,
        mut each: impl FnMut(T, Document<'_>) -> Result<T>,
    ) -> Result<T> {
        let mut total = Some(initial);
        let _: ControlFlow<()> = self.visit(path.segments(), self, &mut |found| {
            total = total.take().map(|total| each(total, found)).transpose()?;
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(total.expect("each call puts a total back, or fails"))
    }

    /// Shows each match of `segments` to `each`, in order and on this thread, until that breaks.
    /// In filters, `$` is `root`.
    pub fn visit(
        self,
        segments: &[Segment],
        root: Document<'_>,
        each: Visitor<'_>,
    ) -> Result<ControlFlow<()>> {
        match (self.0, segments) {
            (_, []) => each(self),
            (Size::Large(_), [first, rest @ ..]) if first.is_singular() => self
                .follow(&segments[..1])?
                .map_or(Ok(ControlFlow::Continue(())), |child| child.visit(rest, root, each)),
            (Size::Large(large), [first, rest @ ..]) if first.is_streamable() => {
                for part in 0..large.extent.parts {
                    let loaded = large.load(part)?;
                    for child in loaded.children() {
                        if child.is_kept(first, large, root)? && child.visit(rest, root, each)?.is_break() {
                            return Ok(ControlFlow::Break(()));
                        }
                    }
                    loaded.recycle();
                }
                Ok(ControlFlow::Continue(()))
            }
            _ => {
                let node = self.node()?;
                let mut result = Ok(ControlFlow::Continue(()));
                let _ = Segment::visit_all(
                    segments,
                    node,
                    root.if_needed(segments)?.unwrap_or(node),
                    &mut |found| {
                        result = each(found.into());
                        *result.as_ref().unwrap_or(&ControlFlow::Break(()))
                    },
                );
                result
            }
        }
    }

    /// A large root is loaded only for a filter that mentions it.
    fn if_needed(self, segments: &[Segment]) -> Result<Option<Node<'a>>> {
        match self.0 {
            Size::Large(_) if !segments.iter().any(Segment::needs_root) => Ok(None),
            _ => self.node().map(Some),
        }
    }

    #[inline]
    fn is_kept(self, segment: &Segment, parent: &Large, root: Document<'_>) -> Result<bool> {
        if !segment.is_filter() {
            return Ok(segment.is_wildcard() || segment.keeps_key(self.key(), parent.extent.children));
        }
        let node = self.node()?;
        let root = root.if_needed(std::slice::from_ref(segment))?;
        Ok(segment.keeps(node, parent.extent.children, root.unwrap_or(node)))
    }
}

/// Shows the document behind a handle to `work`.
pub fn open_document<T>(
    handle: &jsonmill_abi::DocumentRef,
    settings: &std::sync::Arc<crate::Settings>,
    work: impl FnOnce(Document<'_>) -> Result<T>,
) -> Result<T> {
    work((&Large::open(handle, settings)?).into())
}
