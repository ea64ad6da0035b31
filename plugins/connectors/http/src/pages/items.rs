//! Where a page has its records. An API may report a failure with status 200, so a page without them is no good one.

use jsonmill_sdk::json::{Key, Kind, Node, Segment, text};
use jsonmill_sdk::{Document, Result};

use super::path::{PagePath, for_each_match};

/// Each level is another pass over the page, and no API wraps its records in as many objects.
const MOST_SEARCHED_LEVELS: usize = 16;

/// A path to the records' array, or to each record.
#[derive(Clone)]
pub struct Items {
    /// As the job spells it.
    pub spelled: String,
    /// The path to each record.
    each: Vec<Segment>,
    /// How many of its segments lead to the holder: those before the first that can select several values.
    holder_length: usize,
    /// The job names the holder, which must then be an array. With `.*` it may be an object.
    names_holder: bool,
}

impl Items {
    pub fn plan(spelled: &str) -> Result<Items> {
        PagePath::plan(spelled).map(Items::at)
    }

    pub fn at(path: PagePath) -> Items {
        let mut each = path.segments;
        let holder_length = each.iter().take_while(|segment| segment.is_singular()).count();
        let names_holder = holder_length == each.len();
        if names_holder {
            each.push(Segment::wildcard());
        }
        Items { spelled: path.spelled, each, holder_length, names_holder }
    }

    pub fn path_to_holder(&self) -> &[Segment] {
        &self.each[..self.holder_length]
    }

    pub fn path_to_each(&self) -> &[Segment] {
        &self.each
    }

    /// What kind of value stands where the records should be.
    pub fn holder_kind(&self, root: Document) -> Result<Option<Kind>> {
        Ok(root.follow(self.path_to_holder())?.map(Document::kind))
    }

    /// Whether the page has their array, be it an empty one.
    pub fn is_in(&self, root: Document) -> Result<bool> {
        Ok(match self.holder_kind(root)? {
            Some(Kind::Array) => true,
            Some(Kind::Object) => !self.names_holder,
            _ => false,
        })
    }

    /// Whether the page has their array, and nothing in it.
    pub fn is_empty_in(&self, root: Document) -> Result<bool> {
        Ok(root.follow(self.path_to_holder())?.is_some_and(|holder| holder.length() == Some(0)))
    }

    pub fn for_each(&self, root: Document, mut take: impl FnMut(Node) -> Result<()>) -> Result<()> {
        if !self.is_in(root)? {
            return Ok(());
        }
        for_each_match(&self.each, root, |item| take(item.node()?))
    }

    pub fn count(&self, root: Document) -> Result<u64> {
        let mut count = 0;
        if self.is_in(root)? {
            for_each_match(&self.each, root, |_| {
                count += 1;
                Ok(())
            })?;
        }
        Ok(count)
    }

    /// The arrays that may hold the records of a page of which nothing more is known: those that lie least deep.
    /// Most pages are an array or have it as a member, but GraphQL's lie within several objects.
    pub fn outermost_arrays(root: Document) -> Result<Vec<Items>> {
        let mut arrays = Vec::new();
        for levels in 0..MOST_SEARCHED_LEVELS {
            collect_arrays(root, levels, &mut Vec::new(), &mut arrays)?;
            if !arrays.is_empty() {
                break;
            }
        }
        Ok(arrays)
    }
}

/// Adds the arrays that lie within so many levels of objects. `path` leads to `value`.
fn collect_arrays(
    value: Document,
    levels: usize,
    path: &mut Vec<Segment>,
    arrays: &mut Vec<Items>,
) -> Result<()> {
    match value.kind() {
        Kind::Array => arrays.push(Items::at(PagePath { spelled: value.location(), segments: path.clone() })),
        Kind::Object if levels > 0 => for_each_match(&[Segment::wildcard()], value, |member| {
            if let Some(Key::Name(quoted)) = member.key() {
                path.push(Segment::name(text::unquote(quoted)));
                collect_arrays(member, levels - 1, path, arrays)?;
                path.pop();
            }
            Ok(())
        })?,
        _ => {}
    }
    Ok(())
}
