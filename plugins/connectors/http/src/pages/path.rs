//! A JSONPath from the options, applied to a page of any size.

use std::ops::ControlFlow;

use jsonmill_sdk::json::{Kind, Segment};
use jsonmill_sdk::{Document, Result, parse_path};

#[derive(Clone)]
pub struct PagePath {
    /// As the job spells it.
    pub spelled: String,
    pub segments: Vec<Segment>,
}

/// Shows each match to `take`. In a large page, a match lasts only for that call.
pub fn for_each_match(
    segments: &[Segment],
    root: Document,
    mut take: impl FnMut(Document) -> Result<()>,
) -> Result<()> {
    root.visit(segments, root, &mut |found| take(found).map(ControlFlow::Continue)).map(drop)
}

impl PagePath {
    pub fn plan(spelled: &str) -> Result<PagePath> {
        Ok(PagePath { spelled: spelled.to_owned(), segments: parse_path(spelled)?.segments().to_vec() })
    }

    /// What `read` makes of the last match.
    pub fn last<T>(&self, root: Document, read: impl Fn(Document) -> Result<T>) -> Result<Option<T>> {
        let mut last = None;
        for_each_match(&self.segments, root, |found| {
            last = Some(read(found));
            Ok(())
        })?;
        last.transpose()
    }

    /// Whether a path that has no match is right as far as the page goes: it runs into a null or an empty array.
    pub fn leads_into_nothing(&self, root: Document) -> Result<bool> {
        let mut has_met_nothing = false;
        for length in 0..self.segments.len() {
            for_each_match(&self.segments[..length], root, |found| {
                let is_empty_array = found.kind() == Kind::Array && found.length() == Some(0);
                has_met_nothing |= is_empty_array || found.kind() == Kind::Null;
                Ok(())
            })?;
        }
        Ok(has_met_nothing)
    }
}
