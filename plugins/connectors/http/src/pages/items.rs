//! Where a page has its records. An API may report a failure with status 200, so a page without them is no good one.

use jsonmill_sdk::json::{Ending, Kind, Node, Path, Segment};
use jsonmill_sdk::{Result, parse_path};

/// A path to the records' array, or to each record.
#[derive(Clone)]
pub struct Items {
    pub spelled: String,
    /// The path up to the first segment that can select several values.
    holder: Path,
    /// The whole path, if it goes on from there.
    each: Option<Path>,
}

impl Items {
    pub fn plan(spelled: &str) -> Result<Items> {
        let path = parse_path(spelled)?;
        let singular = path.segments().iter().take_while(|segment| segment.is_singular());
        let holder = Path::new(singular.cloned().collect(), Ending::Value);
        let each = if path.is_singular() { None } else { Some(path) };
        Ok(Items { spelled: spelled.to_owned(), holder, each })
    }

    /// `None` if the page lacks their array, which is not the same as an empty one.
    pub fn find<'a>(&self, root: Node<'a>) -> Option<Vec<Node<'a>>> {
        let holder = self.holder.matches(root).pop()?;
        match &self.each {
            Some(each) if holder.kind().is_container() => Some(each.matches(root)),
            None if holder.kind() == Kind::Array => Some(holder.children().collect()),
            _ => None,
        }
    }

    /// Whether the path leads to an object, whose members a person may have meant.
    pub fn is_object_in(&self, root: Node) -> bool {
        self.holder.matches(root).pop().is_some_and(|holder| holder.kind() == Kind::Object)
    }

    /// The arrays that may hold the records of a page of which nothing more is known: those that lie least deep.
    /// Most pages are an array or have it as a member, but GraphQL's lie within several objects.
    pub fn outermost_arrays(root: Node) -> Vec<Items> {
        let mut level = vec![root];
        while !level.is_empty() && level.iter().all(|node| node.kind() != Kind::Array) {
            level = level.into_iter().flat_map(Node::children).collect();
        }
        level.into_iter().filter(|node| node.kind() == Kind::Array).map(Items::at).collect()
    }

    /// For an array that lies within objects alone.
    fn at(array: Node) -> Items {
        let ancestry = std::iter::successors(Some(array), |node| node.parent());
        let mut segments = Vec::from_iter(ancestry.filter_map(Node::name).map(Segment::name));
        segments.reverse();
        Items { spelled: array.location(), holder: Path::new(segments, Ending::Value), each: None }
    }
}
