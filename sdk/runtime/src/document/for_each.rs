//! Writes rows for the matches in a document, on all cores if it is large.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicU64, Ordering};

use jsonmill_json::{Path, Segment};

use super::{Document, Size};
use crate::{Output, Result};

type Emitter<'e> = &'e (dyn Fn(Document<'_>, &mut Output<'_>) -> Result<()> + Sync);

impl Document<'_> {
    /// Calls `each` for every match of `path`, and gives their number.
    ///
    /// In a large document the calls run on all cores, and the host puts their rows in order.
    #[inline]
    pub fn for_each(
        self,
        path: &Path,
        out: &mut Output<'_>,
        each: impl Fn(Document<'_>, &mut Output<'_>) -> Result<()> + Sync,
    ) -> Result<u64> {
        self.for_each_from(path.segments(), self, out, each)
    }

    /// As [`for_each`](Self::for_each), for a part of a path. In its filters, `$` is `root`.
    #[inline(always)]
    pub fn for_each_from(
        self,
        segments: &[Segment],
        root: Document<'_>,
        out: &mut Output<'_>,
        each: impl Fn(Document<'_>, &mut Output<'_>) -> Result<()> + Sync,
    ) -> Result<u64> {
        match (self.0, segments) {
            (Size::Small(node), [segment]) if segment.is_wildcard() => {
                node.children().try_for_each(|child| each(child.into(), out))?;
                Ok(node.children().len() as u64)
            }
            _ => self.spread(segments, root, out, &each),
        }
    }

    fn spread(
        self,
        segments: &[Segment],
        root: Document<'_>,
        out: &mut Output<'_>,
        each: Emitter<'_>,
    ) -> Result<u64> {
        match (self.0, segments) {
            (Size::Large(_), [first, rest @ ..]) if first.is_singular() => {
                self.follow(&segments[..1])?.map_or(Ok(0), |child| child.spread(rest, root, out, each))
            }
            (Size::Large(large), [first, rest @ ..]) if first.is_streamable() => {
                let total = AtomicU64::new(0);
                let take = |part: u64, out: &mut Output<'_>| {
                    let loaded = large.load(part)?;
                    out.borrow_from(&loaded);
                    let mut count = 0;
                    for child in loaded.children() {
                        if child.is_kept(first, large, root)? {
                            count += child.spread(rest, root, out, each)?;
                        }
                    }
                    total.fetch_add(count, Ordering::Relaxed);
                    loaded.recycle();
                    Ok(())
                };
                // A child that is large itself is entered from here, so that it gets all cores in turn.
                let mut start = 0;
                while start < large.extent.parts {
                    let runs = (start..large.extent.parts)
                        .take_while(|&part| large.handle.part(part).nested.is_none());
                    let runs = runs.count() as u64;
                    if runs == 0 {
                        take(start, out)?;
                        start += 1;
                    } else {
                        out.in_parts(runs, |part, out| take(start + part, out))?;
                        start += runs;
                    }
                }
                Ok(total.into_inner())
            }
            (_, []) => each(self, out).map(|()| 1),
            _ => {
                let mut count = 0;
                let _ = self.visit(segments, root, &mut |found| {
                    count += 1;
                    each(found, out).map(ControlFlow::Continue)
                })?;
                Ok(count)
            }
        }
    }
}
