//! Shows a cursor the values at its path together with the items that they lie in, also in a page that is on disk.

use std::ops::ControlFlow;

use jsonmill_sdk::json::{Node, Segment};
use jsonmill_sdk::{Document, Result};

use crate::pages::Items;
use crate::pages::path::for_each_match;

/// A part of a page that is in memory. A value that lies in an item is in the same section as that item.
pub struct Section<'p> {
    pub values: Vec<Node<'p>>,
    pub items: Vec<Node<'p>>,
}

/// The matches of a path from `start`. In its filters, `$` is `start` too.
fn matches<'p>(segments: &[Segment], start: Node<'p>) -> Vec<Node<'p>> {
    let mut found = Vec::new();
    let _ = Segment::visit_all(segments, start, start, &mut |node| {
        found.push(node);
        ControlFlow::Continue(())
    });
    found
}

/// `path` is the cursor's. The items come in their order.
pub fn for_each_section(
    root: Document,
    path: &[Segment],
    items: Option<&Items>,
    mut take: impl FnMut(Section) -> Result<()>,
) -> Result<()> {
    let items = match items {
        Some(items) if items.is_in(root)? => Some(items),
        _ => None,
    };
    if root.in_memory().is_none() {
        let Some(items) = items else { return for_each_value(root, path, take) };
        let holder = items.path_to_holder();
        let (to_child, child_to_items) = items.path_to_each().split_at(holder.len() + 1);

        // The usual case, as in `$.data[*].updated_at`: each child of the records' array is a section.
        if let Some(child_to_values) = path.strip_prefix(to_child)
            && !child_to_values.iter().chain(child_to_items).any(Segment::needs_root)
        {
            return for_each_match(to_child, root, |child| {
                let child = child.node()?;
                take(Section {
                    values: matches(child_to_values, child),
                    items: matches(child_to_items, child),
                })
            });
        }
        // One value beside the records, such as a token for the next run.
        if path.iter().all(Segment::is_singular) && !path.starts_with(holder) {
            for_each_value(root, path, &mut take)?;
            return items.for_each(root, |item| take(Section { values: Vec::new(), items: vec![item] }));
        }
    }
    // For any other pair of paths, a large page has to be loaded.
    let root = root.node()?;
    let items = items.map(|items| matches(items.path_to_each(), root));
    take(Section { values: matches(path, root), items: items.unwrap_or_default() })
}

fn for_each_value(
    root: Document,
    path: &[Segment],
    mut take: impl FnMut(Section) -> Result<()>,
) -> Result<()> {
    for_each_match(path, root, |value| take(Section { values: vec![value.node()?], items: Vec::new() }))
}
